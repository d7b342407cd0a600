package link

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/legate-mesh/legate/internal/model"
)

// Kind is the first byte of a stream, and says what the stream is for.
type Kind byte

// The kinds of stream. Their numbers are part of the protocol.
const (
	kindAbort   Kind = 0 // names a stream whose reader has gone
	KindRequest Kind = 1 // HTTP: relayed requests, subscriptions and node calls
	KindNotices Kind = 2 // a server's news of its leader and its peers
	KindTunnel  Kind = 3 // a forwarded connection, opened by a server toward a node
)

// MaxStreams bounds the open streams of one link. Each parked query may hold one.
const MaxStreams = 32768

// writeTimeout bounds one frame's wait for a peer that has stopped reading.
const writeTimeout = 10 * time.Second

// ErrClosed is the error of a stream whose link has ended.
var ErrClosed = errors.New("the link was lost")

var (
	errSilent  = fmt.Errorf("nothing was heard for %s", MaxSilence)
	errFlooded = fmt.Errorf("the other end holds more than %d streams open", MaxStreams)
)

// Session is a link: streams in both directions over one Conn.
type Session struct {
	peer   Peer
	conn   *Conn
	mux    *yamux.Session
	ending atomic.Bool

	mu      sync.Mutex
	streams map[uint32]*yamux.Stream // until each is closed at both ends
	cause   error
}

// NewSession starts a link to peer on conn. The caller must Run it.
func NewSession(conn *Conn, peer Peer) *Session {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive = false // too slow; see watch
	config.StreamOpenTimeout = 0   // it costs a goroutine a stream, and silence ends the link anyway
	config.StreamCloseTimeout = 0  // it would cut a stream that is only half closed
	config.ConnectionWriteTimeout = writeTimeout
	config.LogOutput = io.Discard
	start := yamux.Server
	if conn.dialled {
		start = yamux.Client
	}
	s := &Session{peer: peer, conn: conn, streams: make(map[uint32]*yamux.Stream)}
	var err error
	if s.mux, err = start(&muxConn{Conn: conn, ending: s.expireStreams}, config); err != nil {
		panic(err) // only an invalid config fails
	}
	return s
}

// expireStreams ends every wait on a stream, and must come before yamux shuts
// down. In v0.1.2 those waits spin from the start of a shutdown to its end, and
// thousands of them keep it from ending.
func (s *Session) expireStreams() {
	s.ending.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, raw := range s.streams {
		_ = raw.SetDeadline(longAgo)
	}
}

// Peer returns who is at the other end.
func (s *Session) Peer() Peer { return s.peer }

// Key returns the key that the other end has proved.
func (s *Session) Key() model.PublicKey { return s.conn.Remote.Key }

// LastHeard returns when the other end last sent anything.
func (s *Session) LastHeard() time.Time { return s.conn.wire.lastRead() }

// Done is closed when the link has ended.
func (s *Session) Done() <-chan struct{} { return s.mux.CloseChan() }

// Close ends the link and all its streams. Run returns the first cause.
func (s *Session) Close(cause error) {
	s.mu.Lock()
	if s.cause == nil {
		s.cause = cause
	}
	s.mu.Unlock()
	s.expireStreams()
	_ = s.mux.Close()
}

// Run keeps the link alive, and calls serve on a goroutine of its own for each
// stream that the other end opens. serve must close the stream or pass it on.
// Run returns why the link ended, after every serve has returned.
func (s *Session) Run(ctx context.Context, serve func(ctx context.Context, kind Kind, stream *Stream)) error {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { s.watch(ctx, &wg) })
	for {
		raw, err := s.mux.AcceptStream()
		if err != nil {
			s.Close(bare(ctx, err))
			break
		}
		if s.mux.NumStreams() > 2*MaxStreams { // twice, for those that are closing
			s.Close(errFlooded)
			break
		}
		stream := s.track(raw)
		wg.Go(func() { s.dispatch(ctx, stream, serve) })
	}
	cancel()
	wg.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cause
}

// watch pings when this end has nothing else to say, and ends a silent link.
// Any traffic counts as life, so a ping that queues behind bulk data harms nothing.
func (s *Session) watch(ctx context.Context, wg *sync.WaitGroup) {
	timer := time.NewTimer(pingInterval)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			s.Close(ctx.Err())
			return
		case <-timer.C:
		}
		untilDead := MaxSilence - time.Since(s.LastHeard())
		if untilDead <= 0 {
			s.Close(errSilent)
			return
		}
		untilPing := pingInterval - time.Since(s.conn.wire.lastWrite())
		if untilPing <= 0 {
			wg.Go(func() { _, _ = s.mux.Ping() }) // it waits for the answer, for writeTimeout at most
			untilPing = pingInterval
		}
		timer.Reset(min(untilDead, untilPing))
	}
}

func (s *Session) dispatch(ctx context.Context, stream *Stream, serve func(context.Context, Kind, *Stream)) {
	var head [5]byte
	_ = stream.SetReadDeadline(time.Now().Add(model.HandshakeTimeout))
	_, err := io.ReadFull(stream, head[:1])
	if err == nil && Kind(head[0]) != kindAbort {
		_ = stream.SetReadDeadline(time.Time{})
		serve(ctx, Kind(head[0]), stream)
		return
	}
	defer func() { _ = stream.Close() }()
	if _, err := io.ReadFull(stream, head[1:]); err == nil {
		s.mu.Lock()
		unread := s.streams[binary.BigEndian.Uint32(head[1:])]
		s.mu.Unlock()
		if unread != nil {
			_ = unread.Close() // fails its writes, and lets the other end's drain finish
		}
	}
}

// Open starts a stream. Its error is passing, and nothing was sent.
func (s *Session) Open(kind Kind) (*Stream, error) {
	if s.mux.NumStreams() >= MaxStreams {
		return nil, model.NotApplied("the link to %s has %d streams open, which is its limit", s.peer.Name, MaxStreams)
	}
	stream, err := s.open([]byte{byte(kind)})
	if err != nil {
		return nil, model.NotApplied("opening a stream to %s: %w", s.peer.Name, err)
	}
	return stream, nil
}

func (s *Session) open(head []byte) (*Stream, error) {
	raw, err := s.mux.OpenStream()
	if err != nil {
		return nil, s.explain(err)
	}
	stream := s.track(raw)
	if _, err := stream.Write(head); err != nil {
		_ = stream.Close()
		return nil, err
	}
	return stream, nil
}

// abort tells the other end to stop writing to a stream, as TCP's reset would.
func (s *Session) abort(id uint32) {
	if notice, err := s.open(binary.BigEndian.AppendUint32([]byte{byte(kindAbort)}, id)); err == nil {
		_ = notice.Close()
	}
}

func (s *Session) track(raw *yamux.Stream) *Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams[raw.StreamID()] = raw
	return &Stream{raw: raw, session: s}
}

func (s *Session) forget(raw *yamux.Stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.streams, raw.StreamID())
}

// explain turns yamux's errors into those that users of a net.Conn expect. When
// a link dies, yamux reports a clean end on its streams.
func (s *Session) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case s.ending.Load() || s.mux.IsClosed():
		return ErrClosed
	case errors.Is(err, yamux.ErrTimeout):
		return errDeadline
	case errors.Is(err, yamux.ErrConnectionWriteTimeout):
		s.Close(err) // the frame may still be sent, so the stream's position is unknown
		return ErrClosed
	}
	return err
}
