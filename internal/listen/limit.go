package listen

import (
	"log/slog"
	"net"
	"net/netip"
	"sync"

	"github.com/legate-mesh/legate/internal/telemetry"
)

// clientLimit counts the open connections of each address, across listeners.
type clientLimit struct {
	most int
	log  *slog.Logger

	mu   sync.Mutex
	open map[netip.Addr]int
}

func newClientLimit(most int, log *slog.Logger) *clientLimit {
	return &clientLimit{most: most, log: telemetry.Quiet(log, complaintInterval), open: map[netip.Addr]int{}}
}

// on applies the limit to a listener. answers says that it speaks plain HTTP,
// so that a refused caller can be told why.
func (l *clientLimit) on(inner net.Listener, answers bool) net.Listener {
	if l.most <= 0 {
		return inner
	}
	return limitedListener{Listener: inner, limit: l, answers: answers}
}

func (l *clientLimit) acquire(client netip.Addr) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[client] >= l.most {
		return false
	}
	l.open[client]++
	return true
}

func (l *clientLimit) release(client netip.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[client]--; l.open[client] == 0 {
		delete(l.open, client)
	}
}

type limitedListener struct {
	net.Listener
	limit   *clientLimit
	answers bool
}

func (l limitedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	remote, ok := conn.RemoteAddr().(*net.TCPAddr)
	if !ok {
		return conn, nil
	}
	client := remote.AddrPort().Addr().Unmap()
	if l.limit.acquire(client) {
		return &countedConn{Conn: conn, release: sync.OnceFunc(func() { l.limit.release(client) })}, nil
	}
	l.limit.log.Warn("refusing connections past limits.http_max_conns_per_client", "from", client, "limit", l.limit.most)
	if !l.answers {
		return &screenedConn{Conn: conn, refused: true}, nil
	}
	return &screenedConn{Conn: conn, admits: func(conn net.Conn, _ byte) bool {
		refuse(conn, "429 Too Many Requests", "Your IP is issuing too many concurrent connections: see limits.http_max_conns_per_client.")
		return false
	}}, nil
}

type countedConn struct {
	net.Conn
	release func()
}

func (c *countedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

func (c *countedConn) CloseWrite() error { return closeWrite(c.Conn) }
