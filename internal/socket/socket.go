// Package socket makes a WebSocket a carrier of bytes, so that links and tunnels
// pass through any ingress.
package socket

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/coder/websocket"

	"github.com/legate-mesh/legate/internal/bulk"
)

// IngressFix tells an operator how to make an ingress pass WebSockets.
const IngressFix = `let the ingress pass WebSockets; in nginx, set proxy_http_version 1.1, proxy_set_header Upgrade $http_upgrade and proxy_set_header Connection "upgrade"`

// Conn is a WebSocket as a net.Conn. A deadline that fires ends it for good.
type Conn struct {
	net.Conn
	ws            *websocket.Conn
	cancel        context.CancelFunc
	under         *bulk.Conn // nil if a foreign transport dialled it
	local, remote net.Addr
}

func newConn(ws *websocket.Conn, local, remote net.Addr) *Conn {
	// Not a request's context, which would end the connection with the request.
	ctx, cancel := context.WithCancel(context.Background())
	return &Conn{Conn: websocket.NetConn(ctx, ws, websocket.MessageBinary), ws: ws, cancel: cancel, local: local, remote: remote}
}

// Dial opens a WebSocket, which outlives ctx. It follows no redirect, since that
// would take a credential elsewhere. A response that comes with an error holds
// the start of its body, and needs no closing.
func Dial(ctx context.Context, via http.RoundTripper, url, protocol string, header http.Header) (*Conn, *http.Response, error) {
	var under atomic.Pointer[net.Conn]
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { under.Store(&got.Conn) }})
	if standard, ok := via.(*http.Transport); ok {
		own := inBulk(standard)
		defer own.CloseIdleConnections()
		via = own
	}
	client := &http.Client{
		Transport:     via,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	ws, response, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: client, HTTPHeader: header, Subprotocols: []string{protocol}})
	if err != nil {
		return nil, response, err
	}
	conn := newConn(ws, textAddr(""), textAddr(""))
	if got := under.Load(); got != nil {
		carrier := *got
		if secure, ok := carrier.(*tls.Conn); ok {
			carrier = secure.NetConn()
		}
		conn.local, conn.remote = carrier.LocalAddr(), carrier.RemoteAddr()
		conn.under, _ = carrier.(*bulk.Conn)
	}
	return conn, response, nil
}

// inBulk returns a copy of transport whose connections are bulk.Conns. The library
// masks a message through a buffer of 4 KiB, and would make a system call for each.
func inBulk(transport *http.Transport) *http.Transport {
	dial := transport.DialContext
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	own := transport.Clone()
	own.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &bulk.Conn{Conn: conn}, nil
	}
	return own
}

// Asked reports whether r asks for a WebSocket.
func Asked(r *http.Request) bool {
	return hasWord(r.Header, "Upgrade", "websocket") && hasWord(r.Header, "Connection", "upgrade") && r.ProtoAtLeast(1, 1)
}

func hasWord(header http.Header, name, word string) bool {
	for _, value := range header.Values(name) {
		for item := range strings.SplitSeq(value, ",") {
			if strings.EqualFold(strings.TrimSpace(item), word) {
				return true
			}
		}
	}
	return false
}

// Accept turns a request into a WebSocket. If it fails, it has answered.
func Accept(w http.ResponseWriter, r *http.Request, protocol string) (*Conn, error) {
	taken := &takeover{ResponseWriter: w}
	ws, err := websocket.Accept(taken, r, &websocket.AcceptOptions{Subprotocols: []string{protocol}})
	if err != nil {
		return nil, err
	}
	conn := newConn(ws, taken.conn.LocalAddr(), textAddr(r.RemoteAddr))
	conn.under = taken.conn
	return conn, nil
}

// takeover hands the library its connection as a bulk.Conn.
type takeover struct {
	http.ResponseWriter
	conn *bulk.Conn
}

func (t *takeover) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(t.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	t.conn = &bulk.Conn{Conn: conn}
	buffers.Writer.Reset(t.conn) // Hijack has sent the response
	return t.conn, buffers, nil
}

func (c *Conn) Write(p []byte) (int, error) {
	if c.under == nil {
		return c.Conn.Write(p)
	}
	return c.under.Through(c.Conn, p)
}

// Close skips the closing handshake, which waits for a peer that may be gone.
func (c *Conn) Close() error {
	c.cancel()
	err := c.ws.CloseNow()
	_ = c.Conn.Close() // stops its timers
	return err
}

// LocalAddr returns this end of the connection under the WebSocket.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr returns the other end, which may be an ingress.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// textAddr is an address that is known only by its text.
type textAddr string

func (textAddr) Network() string  { return "websocket" }
func (a textAddr) String() string { return string(a) }
