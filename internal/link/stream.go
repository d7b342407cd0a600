package link

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/flow"
)

// Kind says what a stream is for.
type Kind byte

// The kinds of stream. Their numbers are part of the protocol.
const (
	KindRequest Kind = 1 // HTTP: relayed requests, subscriptions and node calls
	KindNotices Kind = 2 // a server's news of its leader and its peers
	KindTunnel  Kind = 3 // a forwarded connection, opened by a server toward a node
)

// window is the most that a stream has under way, and so what one transfer can put
// ahead of the others in the network's buffers. It is part of the protocol too.
const window = 256 << 10

// Stream is one conversation on a link. It behaves as a TCP connection does.
type Stream struct {
	session *Session
	id      uint32
	end     *flow.End

	writing sync.Mutex // held for a Write, so that CloseWrite comes after its data
}

func newStream(session *Session, id uint32) *Stream {
	s := &Stream{session: session, id: id}
	s.end = flow.New(window, s.grant)
	return s
}

func (s *Stream) grant() {
	if owed := s.end.TakeOwed(); owed > 0 {
		s.session.post(packetCredit, s.id, binary.BigEndian.AppendUint32(nil, owed))
	}
}

// take acts on a packet for this stream, and takes over its body.
func (s *Stream) take(kind packetType, body flow.Chunk) error {
	switch {
	case kind == packetData:
		return s.end.Deliver(body)
	case kind == packetCredit && len(body.Bytes) == 4:
		s.end.Grant(binary.BigEndian.Uint32(body.Bytes))
	case kind == packetFinish:
		s.end.EndReads(io.EOF)
	case kind == packetClose:
		s.stop(io.EOF, io.ErrClosedPipe)
	}
	body.Release()
	return nil
}

func (s *Stream) stop(readErr, writeErr error) {
	s.end.EndReads(readErr)
	_ = s.end.EndWrites(writeErr)
}

// Peer returns who is at the other end.
func (s *Stream) Peer() Peer { return s.session.peer }

func (s *Stream) Read(p []byte) (int, error) { return s.end.Read(p) }

func (s *Stream) Write(p []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	written := 0
	for written < len(p) {
		body := p[written:min(len(p), written+maxBody)]
		if err := s.end.Reserve(len(body)); err != nil {
			return written, err
		}
		if err := s.session.out.sendData(s.id, body); err != nil {
			s.session.Close(err)
			// It may have arrived. net/http would send again a request of which nothing was written.
			return written + len(body), ErrClosed
		}
		written += len(body)
	}
	return written, nil
}

// CloseWrite tells the other end that nothing more will come. Reading goes on.
func (s *Stream) CloseWrite() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	err := s.end.EndWrites(io.ErrClosedPipe)
	if err == nil {
		s.session.post(packetFinish, s.id, nil)
	} else if !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	return nil
}

// Close ends the stream in both directions. It never blocks.
func (s *Stream) Close() error {
	s.end.Shut()
	if s.session.forget(s) {
		s.session.post(packetClose, s.id, nil)
	}
	return nil
}

// LocalAddr returns this end of the link.
func (s *Stream) LocalAddr() net.Addr { return s.session.conn.LocalAddr() }

// RemoteAddr returns the other end of the link, which may be an ingress.
func (s *Stream) RemoteAddr() net.Addr { return s.session.conn.RemoteAddr() }

// SetDeadline sets both deadlines.
func (s *Stream) SetDeadline(t time.Time) error { return s.end.SetDeadline(t) }

// SetReadDeadline limits a Read's wait for data.
func (s *Stream) SetReadDeadline(t time.Time) error { return s.end.SetReadDeadline(t) }

// SetWriteDeadline limits a Write's wait for the other end to read.
func (s *Stream) SetWriteDeadline(t time.Time) error { return s.end.SetWriteDeadline(t) }
