package link

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/flow"
	"github.com/legate-mesh/legate/internal/model"
)

// MaxStreams bounds the open streams of one link. Each parked query may hold one.
const MaxStreams = 32768

// writeTimeout bounds one write's wait for a peer that has stopped reading.
const writeTimeout = 10 * time.Second

// ErrClosed is the error of a stream whose link has ended.
var ErrClosed = errors.New("the link was lost")

var (
	errSilent    = fmt.Errorf("nothing was heard for %s", MaxSilence)
	errUnread    = fmt.Errorf("the other end took nothing in for %s", writeTimeout)
	errFlooded   = fmt.Errorf("the other end holds more than %d streams open", MaxStreams)
	errMalformed = errors.New("the other end sent a malformed packet")
)

// Session is a link: streams in both directions over one Conn.
type Session struct {
	peer Peer
	conn *Conn
	out  outbox
	done chan struct{}

	running sync.WaitGroup // added to only under mu while the link lasts, or by Run itself

	mu      sync.Mutex
	streams map[uint32]*Stream // until this end closes each
	lastID  uint32             // the dialler's streams have odd numbers, and the other's even ones
	watch   *time.Timer
	cause   error
}

// NewSession starts a link to peer on conn. The caller must Run it.
func NewSession(conn *Conn, peer Peer) *Session {
	s := &Session{peer: peer, conn: conn, out: outbox{conn: conn}, done: make(chan struct{}), streams: make(map[uint32]*Stream)}
	if conn.dialled {
		s.lastID = 1
	}
	return s
}

// Peer returns who is at the other end.
func (s *Session) Peer() Peer { return s.peer }

// Key returns the key that the other end has proved.
func (s *Session) Key() model.PublicKey { return s.conn.Remote.Key }

// LastHeard returns when the other end last sent anything.
func (s *Session) LastHeard() time.Time { return s.conn.wire.lastRead() }

// Done is closed when the link has ended.
func (s *Session) Done() <-chan struct{} { return s.done }

// Close ends the link and all its streams. Run returns the first cause.
func (s *Session) Close(cause error) {
	s.mu.Lock()
	if s.cause != nil {
		s.mu.Unlock()
		return
	}
	streams := s.streams
	s.cause, s.streams = cmp.Or(cause, ErrClosed), nil
	if s.watch != nil {
		s.watch.Stop()
	}
	s.out.fail()
	close(s.done)
	s.mu.Unlock()
	for _, stream := range streams {
		stream.stop(ErrClosed, ErrClosed)
	}
	_ = s.conn.Close()
}

// Run keeps the link alive, and calls serve on a goroutine of its own for each
// stream that the other end opens. serve must close the stream or pass it on.
// Run returns why the link ended, after every serve has returned.
func (s *Session) Run(ctx context.Context, serve func(ctx context.Context, kind Kind, stream *Stream)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer context.AfterFunc(ctx, func() { s.Close(ctx.Err()) })()
	s.mu.Lock()
	if s.cause == nil {
		s.watch = time.AfterFunc(pingInterval, s.look)
	}
	s.mu.Unlock()

	s.Close(bare(ctx, s.receive(func(kind Kind, stream *Stream) { s.running.Go(func() { serve(ctx, kind, stream) }) })))
	cancel()
	s.running.Wait()
	return s.cause
}

// receive hands each packet to its stream until the link fails. It waits for nothing but the carrier.
func (s *Session) receive(opened func(Kind, *Stream)) error {
	var header [packetHeader]byte
	for {
		if _, err := io.ReadFull(s.conn, header[:]); err != nil {
			return err
		}
		kind, size, id := packetType(header[0]), binary.BigEndian.Uint32(header[:])&(1<<24-1), binary.BigEndian.Uint32(header[4:])
		if size > maxBody || kind == packetOpen && size == 0 {
			return errMalformed
		}
		body := flow.Allocate(int(size))
		_, err := io.ReadFull(s.conn, body.Bytes)
		switch stream := s.find(id); {
		case err != nil:
		case kind == packetOpen:
			if stream, err = s.accept(id); err == nil {
				opened(Kind(body.Bytes[0]), stream)
			}
		case stream != nil:
			err = stream.take(kind, body)
		default:
			body.Release() // a ping, or it crossed this end's Close
		}
		if err != nil {
			return err
		}
	}
}

// look ends a link that is silent or stuck, and pings when this end has nothing
// else to say. Any traffic counts as life, so bulk data cannot delay the sign of it.
func (s *Session) look() {
	untilDead := MaxSilence - time.Since(s.LastHeard())
	untilPing := pingInterval - time.Since(s.conn.wire.lastWrite())
	stuck, busy := s.out.busyFor()
	switch {
	case untilDead <= 0:
		s.Close(errSilent)
	case stuck >= writeTimeout:
		s.Close(errUnread)
	}
	ping := untilPing <= 0
	if ping {
		untilPing = pingInterval
	}
	s.mu.Lock()
	if s.cause != nil {
		s.mu.Unlock()
		return
	}
	s.watch.Reset(min(untilDead, untilPing))
	s.running.Add(1)
	s.mu.Unlock()
	defer s.running.Done()
	if ping && !busy && s.out.post(packetPing, 0, nil) {
		s.flush()
	}
}

// post sends a control packet without waiting for the carrier.
func (s *Session) post(kind packetType, id uint32, body []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.postLocked(kind, id, body)
}

func (s *Session) postLocked(kind packetType, id uint32, body []byte) {
	if s.out.post(kind, id, body) {
		s.running.Go(s.flush)
	}
}

func (s *Session) flush() {
	if err := s.out.flush(); err != nil {
		s.Close(err)
	}
}

// Open starts a stream. Its error is passing, and nothing was sent.
func (s *Session) Open(kind Kind) (*Stream, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.cause != nil:
		return nil, model.NotApplied("opening a stream to %s: %w", s.peer.Name, ErrClosed)
	case len(s.streams) >= MaxStreams:
		return nil, model.NotApplied("the link to %s has %d streams open, which is its limit", s.peer.Name, MaxStreams)
	}
	for s.lastID += 2; s.streams[s.lastID] != nil; { // the numbers wrap around
		s.lastID += 2
	}
	stream := newStream(s, s.lastID)
	s.streams[stream.id] = stream
	s.postLocked(packetOpen, stream.id, []byte{byte(kind)})
	return stream, nil
}

func (s *Session) accept(id uint32) (*Stream, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.cause != nil:
		return nil, ErrClosed
	case id%2 == s.lastID%2 || s.streams[id] != nil:
		return nil, errMalformed
	case len(s.streams) >= 2*MaxStreams: // twice, for those that this end has yet to close
		return nil, errFlooded
	}
	s.streams[id] = newStream(s, id)
	return s.streams[id], nil
}

func (s *Session) find(id uint32) *Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.streams[id]
}

// forget reports whether the stream was open until now.
func (s *Session) forget(stream *Stream) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.streams[stream.id] != stream {
		return false
	}
	delete(s.streams, stream.id)
	return true
}
