package connect

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/legate-mesh/legate/internal/bulk"
	"github.com/legate-mesh/legate/internal/tunnel"
)

// A Conn is a mutual TLS connection whose peer has been verified.
type Conn struct {
	*tls.Conn
	carrier *carrier
	reading sync.Mutex // WriteTo uses the carrier outside the lock of crypto/tls
}

// Peer returns who is at the other end.
func (c *Conn) Peer() Identity { return c.carrier.peer }

// Context ends when this side closes the connection or cuts it. After a cut, its
// cause is an [ErrDenied], or what ended the Service.
func (c *Conn) Context() context.Context { return c.carrier.ctx }

// Read is tls.Conn's.
func (c *Conn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	return c.Conn.Read(p)
}

// WriteTo copies to w until the end of the data. It holds no buffer while the peer is silent.
func (c *Conn) WriteTo(w io.Writer) (int64, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	return c.carrier.CopyThrough(w, c.Conn)
}

// Write is tls.Conn's, but the records of a large one leave together.
func (c *Conn) Write(p []byte) (int, error) { return c.carrier.Through(c.Conn, p) }

// CloseWrite tells the peer that no more data will come. Like a Write, it waits
// for a slow reader; crypto/tls alone would give up after five seconds.
func (c *Conn) CloseWrite() error {
	c.carrier.holdDeadline.Store(true)
	defer c.carrier.holdDeadline.Store(false)
	return c.Conn.CloseWrite()
}

// Reset closes the connection so that the peer sees an error, not the end of the data.
func (c *Conn) Reset() { c.carrier.cut(net.ErrClosed) }

// carrier is the connection under the TLS. What this package adds lives here, so
// that a Listener can hand net/http the bare *tls.Conn that it looks for.
type carrier struct {
	bulk.Conn
	peer       Identity // set by the handshake, before the connection is shared
	admitted   *callers // nil unless it is held there
	perRequest bool     // see ListenOptions.PerRequest

	holdDeadline atomic.Bool // SetWriteDeadline does nothing

	ctx    context.Context
	cancel context.CancelCauseFunc
}

func newCarrier(raw net.Conn) *carrier {
	c := &carrier{Conn: bulk.Conn{Conn: raw}}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c
}

// Read gives up nothing that was read ahead of a cut.
func (c *carrier) Read(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, net.ErrClosed
	}
	return c.Conn.Read(p)
}

func (c *carrier) RemoteAddr() net.Addr { return Addr{Addr: c.Conn.RemoteAddr(), Identity: c.peer} }

func (c *carrier) SetWriteDeadline(t time.Time) error {
	if c.holdDeadline.Load() {
		return nil
	}
	return c.Conn.SetWriteDeadline(t)
}

func (c *carrier) Close() error {
	c.cancel(net.ErrClosed)
	if c.admitted != nil {
		c.admitted.release(c)
	}
	return c.Conn.Close()
}

// cut drops what is still queued, too: a caller that is denied gets no more of it.
func (c *carrier) cut(reason error) {
	c.cancel(reason)
	switch under := c.Conn.Conn.(type) {
	case *net.TCPConn:
		_ = under.SetLinger(0)
	case *tunnel.Conn:
		under.Reset()
	}
	_ = c.Close()
}
