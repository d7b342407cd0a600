package consensus

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/retry"
)

// Network connects this server to the others. Its connections are
// authenticated: whatever arrives on them is trusted as a server's word.
type Network interface {
	// DialRaft connects to the server with the given node ID. If that server's
	// port is closed, the error matches syscall.ECONNREFUSED.
	DialRaft(ctx context.Context, serverID string) (net.Conn, error)
	// RaftListener yields the connections that other servers dialled. The Node
	// closes it.
	RaftListener() net.Listener
}

const dialTimeout = 2 * time.Second

// streams adapts a Network to Raft. It also connects a server to itself, and
// closes every connection when it is closed, which Raft's transport does not.
type streams struct {
	self     string
	network  Network // nil for a server that is alone
	accepted chan net.Conn
	hungUp   signal // an accepted connection has ended

	ctx       context.Context
	cancel    context.CancelFunc
	accepting sync.WaitGroup
}

func newStreams(self string, network Network) *streams {
	s := &streams{self: self, network: network, accepted: make(chan net.Conn), hungUp: newSignal()}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if network != nil {
		s.accepting.Go(func() { s.accept(network.RaftListener()) })
	}
	return s
}

func (s *streams) accept(listener net.Listener) {
	context.AfterFunc(s.ctx, func() { _ = listener.Close() })
	var backoff retry.Backoff
	for {
		conn, err := listener.Accept()
		if err == nil {
			backoff.Reset()
			s.offer(s.track(conn, s.hungUp))
		} else if errors.Is(err, net.ErrClosed) || !backoff.Wait(s.ctx) {
			return
		}
	}
}

func (s *streams) offer(conn net.Conn) {
	select {
	case s.accepted <- conn:
	case <-s.ctx.Done():
	}
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s *streams) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	if string(address) == s.self {
		near, far := net.Pipe()
		s.offer(s.track(far, nil))
		return s.track(near, nil), nil
	}
	if s.network == nil {
		return nil, errors.New("this server has no cluster port")
	}
	ctx, cancel := context.WithTimeout(s.ctx, min(timeout, dialTimeout))
	defer cancel()
	conn, err := s.network.DialRaft(ctx, string(address))
	if err != nil {
		return nil, err
	}
	return s.track(conn, nil), nil
}

func (s *streams) Addr() net.Addr { return serverAddr(s.self) }

func (s *streams) Close() error {
	s.cancel()
	s.accepting.Wait()
	return nil
}

// track ties conn to the life of s. Closing it raises closed, if there is one.
func (s *streams) track(conn net.Conn, closed signal) net.Conn {
	return &trackedConn{conn, context.AfterFunc(s.ctx, func() { _ = conn.Close() }), closed}
}

type trackedConn struct {
	net.Conn
	untrack func() bool
	closed  signal
}

func (c *trackedConn) Close() error {
	c.untrack()
	c.closed.raise()
	return c.Conn.Close()
}

// serverAddr is Raft's address for a server: its node ID, which outlives any
// change of its network address.
type serverAddr string

func (serverAddr) Network() string  { return "raft" }
func (a serverAddr) String() string { return string(a) }

// signal wakes one goroutine. Raising it never blocks, and raises that it has
// not yet seen count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
