package link

import (
	"context"
	"net"
	"sync"
)

// Queue is a net.Listener whose connections come from elsewhere in the process.
// It holds none: each is handed straight to a caller of Accept.
type Queue struct {
	name   textAddr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// NewQueue returns a queue whose Addr is name.
func NewQueue(name string) *Queue {
	return &Queue{name: textAddr(name), conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Offer waits until conn is accepted. It closes conn if ctx or the queue ends first.
func (q *Queue) Offer(ctx context.Context, conn net.Conn) {
	select {
	case q.conns <- conn:
		return
	case <-q.closed:
	case <-ctx.Done():
	}
	_ = conn.Close()
}

// Accept returns the next connection that is offered.
func (q *Queue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

// Close ends every Accept and Offer.
func (q *Queue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

// Addr returns the queue's name.
func (q *Queue) Addr() net.Addr { return q.name }
