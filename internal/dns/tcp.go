package dns

import (
	"bufio"
	"container/list"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
)

const (
	maxStreams = 1024
	// streamTimeout is the time to send the next query, and to take its answer.
	streamTimeout = model.HandshakeTimeout
)

// streams bounds the open connections. Past the bound the one that has been
// silent for longest is closed, so idle ones cannot keep a client out.
type streams struct {
	mu   sync.Mutex
	open list.List // of net.Conn, longest silent first
}

func (s *streams) add(conn net.Conn) *list.Element {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open.Len() >= maxStreams {
		_ = s.open.Remove(s.open.Front()).(net.Conn).Close()
	}
	return s.open.PushBack(conn)
}

func (s *streams) heard(stream *list.Element) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open.MoveToBack(stream)
}

func (s *streams) close(stream *list.Element) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.open.Remove(stream).(net.Conn).Close()
}

func (s *Server) serveTCP(ctx context.Context, listener *net.TCPListener) {
	var backoff retry.Backoff
	for {
		conn, err := listener.Accept()
		if err != nil {
			if errors.Is(err, net.ErrClosed) || !backoff.Wait(ctx) {
				return
			}
			continue
		}
		backoff.Reset()
		stream := s.streams.add(conn)
		s.running.Go(func() {
			defer s.streams.close(stream)
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			s.serveStream(ctx, conn, stream)
		})
	}
}

// serveStream answers one connection's queries in order, however many it sends.
func (s *Server) serveStream(ctx context.Context, conn net.Conn, stream *list.Element) {
	from := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	in := bufio.NewReaderSize(conn, 512)
	for {
		_ = conn.SetReadDeadline(time.Now().Add(streamTimeout))
		var length [2]byte
		if _, err := io.ReadFull(in, length[:]); err != nil {
			return
		}
		size := binary.BigEndian.Uint16(length[:])
		packet, err := io.ReadAll(io.LimitReader(in, int64(size))) // it grows only as bytes arrive
		if err != nil || len(packet) < int(size) {
			return
		}
		s.streams.heard(stream)
		reply := s.respondInTime(ctx, query{packet: packet, from: from, tcp: true})
		if reply == nil {
			return
		}
		binary.BigEndian.PutUint16(length[:], uint16(len(reply)))
		_ = conn.SetWriteDeadline(time.Now().Add(streamTimeout))
		if _, err := (&net.Buffers{length[:], reply}).WriteTo(conn); err != nil {
			return
		}
	}
}
