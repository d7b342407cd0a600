package link

import (
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// maxWrite is the most that a stream sends before others get their turn. It
// has room for a tunnel's largest frame.
const maxWrite = 65 << 10

var longAgo = time.Unix(1, 0)

var errDeadline = &net.OpError{Op: "wait", Net: "link", Err: os.ErrDeadlineExceeded}

// Stream is one conversation on a link. It behaves as a TCP connection does,
// which yamux's own stream does not: that one's Close only stops writing.
type Stream struct {
	raw     *yamux.Stream
	session *Session

	closed    atomic.Bool
	reading   sync.Mutex // held for a Read, so that the drain starts after the last
	deadlines sync.Mutex // keeps a late SetReadDeadline from undoing Close
}

// Peer returns who is at the other end.
func (s *Stream) Peer() Peer { return s.session.peer }

func (s *Stream) Read(p []byte) (int, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	if s.closed.Load() {
		return 0, net.ErrClosed
	}
	n, err := s.raw.Read(p)
	return n, s.explain(err)
}

func (s *Stream) Write(p []byte) (int, error) {
	written := 0
	for written < len(p) {
		if s.closed.Load() {
			return written, net.ErrClosed
		}
		n, err := s.raw.Write(p[written:min(len(p), written+maxWrite)])
		if written += n; err != nil {
			return written, s.explain(err)
		}
	}
	return written, nil
}

func (s *Stream) explain(err error) error {
	if err != nil && s.closed.Load() {
		return net.ErrClosed
	}
	return s.session.explain(err)
}

// CloseWrite tells the other end that nothing more will come. Reading goes on.
func (s *Stream) CloseWrite() error {
	if s.session.ending.Load() {
		return ErrClosed // the other end must not take a lost link for a clean end
	}
	return s.raw.Close()
}

// Close ends the stream in both directions. It never blocks.
func (s *Stream) Close() error {
	s.deadlines.Lock()
	defer s.deadlines.Unlock()
	if !s.closed.Swap(true) {
		_ = s.raw.SetReadDeadline(longAgo)
		go s.drain() // it ends with the other end's Close, or with the link
	}
	return nil
}

// drain waits for the other end to close too. If that end goes on writing, it is told to stop.
func (s *Stream) drain() {
	defer s.session.forget(s.raw)
	if s.CloseWrite() != nil {
		return
	}
	s.reading.Lock()
	_ = s.raw.SetReadDeadline(time.Time{})
	s.reading.Unlock()
	if n, _ := s.raw.Read(make([]byte, 1)); n > 0 {
		s.session.abort(s.raw.StreamID())
		_, _ = io.Copy(io.Discard, s.raw)
	}
}

// LocalAddr returns this end of the link.
func (s *Stream) LocalAddr() net.Addr { return s.session.conn.LocalAddr() }

// RemoteAddr returns the other end of the link, which may be an ingress.
func (s *Stream) RemoteAddr() net.Addr { return s.session.conn.RemoteAddr() }

// SetDeadline sets both deadlines.
func (s *Stream) SetDeadline(t time.Time) error {
	if err := s.SetReadDeadline(t); err != nil {
		return err
	}
	return s.SetWriteDeadline(t)
}

// SetReadDeadline limits a Read's wait for data.
func (s *Stream) SetReadDeadline(t time.Time) error {
	s.deadlines.Lock()
	defer s.deadlines.Unlock()
	if s.closed.Load() {
		return net.ErrClosed
	}
	if s.session.ending.Load() {
		return ErrClosed
	}
	return s.raw.SetReadDeadline(t)
}

// SetWriteDeadline limits a Write's wait for the other end to read.
func (s *Stream) SetWriteDeadline(t time.Time) error { return s.raw.SetWriteDeadline(t) }
