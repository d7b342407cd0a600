package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/legate-mesh/legate/connect"
)

// A direction waits for data with a small buffer of its own, and borrows a large
// one only while data comes in bulk. So an idle connection holds little memory.
const (
	idleBufferSize = 2 << 10
	bulkBufferSize = 64 << 10
	bulkReadSize   = 8 << 10 // a shorter read ends the loan
)

// flushTimeout is how long one side has to take what the other sent before it went away.
const flushTimeout = 5 * time.Second

var bulkBuffers = sync.Pool{New: func() any { return new([bulkBufferSize]byte) }}

// A side is one of the two connections that a splice joins.
type side interface {
	net.Conn
	CloseWrite() error
	// Reset closes it so that its peer sees an error, not the end of the data.
	Reset()
}

// plainSide is a TCP or Unix connection to the local service.
type plainSide struct{ net.Conn }

func (p plainSide) CloseWrite() error {
	if conn, ok := p.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return p.Close()
}

func (p plainSide) Reset() {
	if tcp, ok := p.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = p.Close()
}

// meteredSide counts what passes. Each count belongs to the one direction that moves it.
type meteredSide struct {
	plainSide
	read, written int64
}

func (m *meteredSide) Read(data []byte) (int, error) {
	n, err := m.plainSide.Read(data)
	m.read += int64(n)
	return n, err
}

func (m *meteredSide) Write(data []byte) (int, error) {
	n, err := m.plainSide.Write(data)
	m.written += int64(n)
	return n, err
}

// join carries data between the mesh and the local service until both have
// finished, one fails, the mesh connection is cut or ctx ends. It closes both.
func join(ctx context.Context, mesh *connect.Conn, local net.Conn) (toLocal, toMesh int64) {
	plain := &meteredSide{plainSide: plainSide{local}}
	// A direction that is stuck writing to the local service would not notice a cut.
	stopCut := context.AfterFunc(mesh.Context(), plain.Reset)
	stopAbort := context.AfterFunc(ctx, mesh.Reset)
	splice(mesh, plain)
	stopAbort()
	if !stopCut() {
		plain.Reset()
	}
	_ = plain.Close()
	_ = mesh.Close()
	return plain.written, plain.read
}

// splice copies both ways, and passes on a half-close as one and a failure as one.
func splice(a, b side) {
	var back sync.WaitGroup
	back.Go(func() { forward(a, b) })
	forward(b, a)
	back.Wait()
}

func forward(to, from side) {
	readErr, writeErr := pump(to, from)
	if errors.Is(readErr, io.EOF) {
		readErr, writeErr = nil, to.CloseWrite()
	}
	switch {
	case readErr != nil:
		to.Reset()
		from.Reset()
	case writeErr != nil:
		// The other direction may still hold its last words, and ends after them.
		_ = from.SetWriteDeadline(time.Now().Add(flushTimeout))
	}
}

// pump copies until a read or a write fails.
func pump(to io.Writer, from io.Reader) (readErr, writeErr error) {
	idle := make([]byte, idleBufferSize)
	for readErr == nil && writeErr == nil {
		var n int
		if n, readErr, writeErr = move(to, from, idle); n < len(idle) {
			continue
		}
		bulk := bulkBuffers.Get().(*[bulkBufferSize]byte)
		for n = bulkReadSize; n >= bulkReadSize && readErr == nil && writeErr == nil; {
			n, readErr, writeErr = move(to, from, bulk[:])
		}
		bulkBuffers.Put(bulk)
	}
	if writeErr != nil {
		return nil, writeErr
	}
	return readErr, nil
}

func move(to io.Writer, from io.Reader, buffer []byte) (n int, readErr, writeErr error) {
	if n, readErr = from.Read(buffer); n > 0 {
		_, writeErr = to.Write(buffer[:n])
	}
	return n, readErr, writeErr
}
