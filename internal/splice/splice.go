// Package splice joins two connections, for the proxy and for tunnels.
package splice

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/bulk"
)

// A direction waits for data with a small buffer of its own, and borrows a large
// one only while data comes in bulk. So an idle connection holds little memory.
const (
	idleBufferSize = 2 << 10
	bulkReadSize   = 8 << 10 // a shorter read ends the loan
)

// flushTimeout is how long one side has to take what the other sent before it went away.
const flushTimeout = 5 * time.Second

// A Side is one of the two connections that a splice joins.
type Side interface {
	net.Conn
	CloseWrite() error
	// Reset closes it so that its peer sees an error, not the end of the data.
	Reset()
}

// Plain is a TCP or Unix connection as a Side.
type Plain struct{ net.Conn }

// CloseWrite half-closes the connection, or closes one that cannot do that.
func (p Plain) CloseWrite() error {
	if conn, ok := p.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return p.Close()
}

// Reset implements Side.
func (p Plain) Reset() {
	if tcp, ok := p.Conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
	_ = p.Close()
}

// Both copies both ways, and passes on a half-close as one and a failure as one.
func Both(a, b Side) {
	var back sync.WaitGroup
	back.Go(func() { forward(a, b) })
	forward(b, a)
	back.Wait()
}

func forward(to, from Side) {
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
		loan := bulk.Borrow()
		for n = bulkReadSize; n >= bulkReadSize && readErr == nil && writeErr == nil; {
			n, readErr, writeErr = move(to, from, loan[:bulk.Size])
		}
		bulk.Return(loan)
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
