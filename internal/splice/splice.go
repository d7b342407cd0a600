// Package splice joins two connections, for the proxy and for tunnels.
package splice

import (
	"io"
	"net"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/bulk"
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

// WriteTo copies to w until the end of the data.
func (p Plain) WriteTo(w io.Writer) (int64, error) { return bulk.Copy(w, p.Conn) }

// Both copies both ways, and passes on a half-close as one and a failure as one.
// It returns how much each side was sent. An idle splice holds no buffer.
func Both(a, b Side) (toA, toB int64) {
	var back sync.WaitGroup
	back.Go(func() { toA = forward(a, b) })
	toB = forward(b, a)
	back.Wait()
	return toA, toB
}

func forward(to, from Side) (written int64) {
	out := &watchedWriter{to: to}
	var err error
	if own, ok := from.(io.WriterTo); ok {
		written, err = own.WriteTo(out)
	} else {
		written, err = bulk.Copy(out, from)
	}
	if err == nil {
		out.err = to.CloseWrite()
	}
	switch {
	case out.err != nil:
		// The other direction may still hold its last words, and ends after them.
		_ = from.SetWriteDeadline(time.Now().Add(flushTimeout))
	case err != nil:
		to.Reset()
		from.Reset()
	}
	return written
}

// watchedWriter tells a copy's failed write from its failed read.
type watchedWriter struct {
	to  io.Writer
	err error
}

func (w *watchedWriter) Write(p []byte) (n int, _ error) {
	n, w.err = w.to.Write(p)
	return n, w.err
}
