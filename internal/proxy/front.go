package proxy

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/splice"
)

const (
	maxHeaderBytes = 96 << 10
	// A caller's connection outlasts one of ours, so that between two sidecars it is the caller that closes.
	callerIdleTimeout = 5 * time.Minute
	pooledIdleTimeout = 90 * time.Second
)

// A front serves HTTP/1.1 and HTTP/2 on the connections that a port hands it. It
// tells them apart by their first bytes, since a caller need not use ALPN.
type front struct {
	ctx     context.Context // its end cuts every connection
	running *sync.WaitGroup
	server  *http.Server
	queue   handover
}

type callerKey struct{}

// newFront returns a front that must be drained. running counts its goroutines and its connections.
func (p *Proxy) newFront(running *sync.WaitGroup) *front {
	f := &front{ctx: p.ctx, running: running, queue: handover{conns: make(chan net.Conn), closed: make(chan struct{}), once: new(sync.Once)}}
	f.server = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Context().Value(callerKey{}).(*callerConn).serve(p.ctx, w, r)
		}),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, callerKey{}, conn)
		},
		BaseContext:                  func(net.Listener) context.Context { return p.ctx },
		Protocols:                    new(http.Protocols),
		DisableGeneralOptionsHandler: true,
		ReadHeaderTimeout:            model.HandshakeTimeout,
		IdleTimeout:                  callerIdleTimeout,
		MaxHeaderBytes:               maxHeaderBytes,
		ErrorLog:                     p.httpLog,
	}
	f.server.Protocols.SetHTTP1(true)
	f.server.Protocols.SetUnencryptedHTTP2(true)
	running.Go(func() { _ = f.server.Serve(f.queue) })
	return f
}

// serve takes conn over, and returns at once.
func (f *front) serve(conn splice.Side, handler http.HandlerFunc) {
	f.running.Add(1)
	held := hold(f.ctx, conn, f.running.Done)
	select {
	case f.queue.conns <- &callerConn{heldConn: held, handler: handler}:
	case <-f.queue.closed:
		_ = held.Close()
	}
}

// drain closes each connection once its requests have ended. It does not wait.
func (f *front) drain() {
	f.running.Go(func() { _ = f.server.Shutdown(f.ctx) })
}

// handover is the listener through which a front's server gets its connections.
type handover struct {
	conns  chan net.Conn
	closed chan struct{}
	once   *sync.Once
}

func (h handover) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h handover) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (handover) Addr() net.Addr { return new(net.TCPAddr) }

// A heldConn is a connection that net/http owns, and that is cut when a context
// ends. It hides any TLS, or net/http would want to choose the protocol by ALPN.
type heldConn struct {
	splice.Side
	release func()
}

// hold calls closed once, when the result is closed.
func hold(ctx context.Context, conn splice.Side, closed func()) *heldConn {
	stop := context.AfterFunc(ctx, conn.Reset)
	return &heldConn{Side: conn, release: sync.OnceFunc(func() {
		stop()
		closed()
	})}
}

func (c *heldConn) Close() error {
	defer c.release()
	return c.Side.Close()
}
