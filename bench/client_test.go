//go:build bench

package bench

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// The generator shares the products' cores, and http.Client would cost it about
// as much as a request costs Legate. So a request is written and its answer read
// on the caller's goroutine. No answer is compressed: the figures are not of gzip.

// maxIdleTime is less than either product lets a connection idle.
const maxIdleTime = 10 * time.Second

// keptConn is a connection that is kept alive between requests.
type keptConn struct {
	net.Conn
	reader *bufio.Reader
	used   time.Time
}

// connPool holds the idle connections, by address.
type connPool struct {
	mu   sync.Mutex
	idle map[string][]*keptConn
}

var (
	conns   = connPool{idle: map[string][]*keptConn{}}
	buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

func (p *connPool) get(ctx context.Context, address string) (*keptConn, error) {
	if conn := p.take(address); conn != nil {
		return conn, nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return &keptConn{Conn: conn, reader: bufio.NewReader(conn)}, nil
}

func (p *connPool) take(address string) *keptConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle[address]) > 0 {
		last := len(p.idle[address]) - 1
		conn := p.idle[address][last]
		if p.idle[address] = p.idle[address][:last]; time.Since(conn.used) < maxIdleTime {
			return conn
		}
		_ = conn.Close()
	}
	return nil
}

func (p *connPool) put(address string, conn *keptConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	conn.used, p.idle[address] = time.Now(), append(p.idle[address], conn)
}

// closeIdle must be called when the agents that the connections lead to have ended.
func (p *connPool) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, idle := range p.idle {
		for _, conn := range idle {
			_ = conn.Close()
		}
	}
	clear(p.idle)
}

// request sends one request, and hands the body of a 200 to check, which must not keep it.
func request(ctx context.Context, a interface{ HTTPAddr() string }, method, path, token, body string, check func([]byte) error) (index uint64, err error) {
	address := a.HTTPAddr()
	conn, err := conns.get(ctx, address)
	if err != nil {
		return 0, err
	}
	stop, reusable := context.AfterFunc(ctx, func() { _ = conn.Close() }), false
	defer func() {
		if stop() && reusable {
			conns.put(address, conn)
		} else {
			_ = conn.Close()
		}
	}()
	if _, err := fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: %s\r\nX-Consul-Token: %s\r\nContent-Length: %d\r\n\r\n%s", method, path, address, token, len(body), body); err != nil {
		return 0, err
	}
	response, err := http.ReadResponse(conn.reader, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	answer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(answer)
	answer.Reset()
	if _, err := answer.ReadFrom(response.Body); err != nil {
		return 0, err
	}
	if reusable = !response.Close; response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("%s %s: %s: %.300s", method, path, response.Status, answer)
	}
	index, _ = strconv.ParseUint(response.Header.Get("X-Consul-Index"), 10, 64)
	return index, check(answer.Bytes())
}
