package link

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/coder/websocket"

	"github.com/legate-mesh/legate/internal/model"
)

// socket is a WebSocket as a carrier of bytes.
type socket struct {
	net.Conn
	ws            *websocket.Conn
	cancel        context.CancelFunc
	local, remote net.Addr
}

func newSocket(ws *websocket.Conn, local, remote net.Addr) *socket {
	// Not a request's context, which would end the connection with the request.
	ctx, cancel := context.WithCancel(context.Background())
	return &socket{Conn: websocket.NetConn(ctx, ws, websocket.MessageBinary), ws: ws, cancel: cancel, local: local, remote: remote}
}

// Close skips the closing handshake, which waits for a peer that may be gone.
func (s *socket) Close() error {
	s.cancel()
	err := s.ws.CloseNow()
	_ = s.Conn.Close() // stops its timers
	return err
}

func (s *socket) LocalAddr() net.Addr  { return s.local }
func (s *socket) RemoteAddr() net.Addr { return s.remote }

func (d *Dialer) dialSocket(ctx context.Context, address Address) (net.Conn, error) {
	client, err := d.httpClient(address)
	if err != nil {
		return nil, err
	}
	defer client.CloseIdleConnections()
	var tcp atomic.Pointer[net.Conn]
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { tcp.Store(&got.Conn) }})
	//nolint:bodyclose // Dial has closed it
	ws, response, err := websocket.Dial(ctx, address.Target+Route, &websocket.DialOptions{HTTPClient: client, Subprotocols: []string{protocol}})
	switch {
	case err == nil:
		under := *tcp.Load()
		return newSocket(ws, under.LocalAddr(), under.RemoteAddr()), nil
	case response != nil:
		return nil, diagnoseResponse(address, response)
	}
	return nil, diagnoseRequest(address, err)
}

// httpClient speaks HTTP/1.1 alone, and follows no redirect: a token's address
// is the only place that a node may be sent to.
func (d *Dialer) httpClient(address Address) (*http.Client, error) {
	transport := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		TLSClientConfig:        &tls.Config{MinVersion: tls.VersionTLS12},
		MaxResponseHeaderBytes: 64 << 10,
		OnProxyConnectResponse: func(_ context.Context, proxy *url.URL, _ *http.Request, response *http.Response) error {
			return diagnoseProxy(proxy, response)
		},
	}
	if cert, _ := d.Secrets.operator(); cert != nil {
		transport.TLSClientConfig.Certificates = []tls.Certificate{*cert}
	}
	roots, err := address.Roots()
	if err != nil {
		return nil, err
	}
	if len(roots) > 0 {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		for _, root := range roots {
			transport.TLSClientConfig.RootCAs.AddCert(root)
		}
	}
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

// Upgrader serves Route on a server. It hands each WebSocket to its Queue.
type Upgrader struct{ Queue *Queue }

func (u Upgrader) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(RouteHeader, string(model.RoleServer))
	if _, fromBrowser := r.Header["Origin"]; fromBrowser {
		http.Error(w, "The link is for agents: a request with an Origin header is refused", http.StatusForbidden)
		return
	}
	if !hasWord(r.Header, "Upgrade", "websocket") || !hasWord(r.Header, "Connection", "upgrade") || !r.ProtoAtLeast(1, 1) {
		http.Error(w, "This route needs a WebSocket over HTTP/1.1: an ingress must pass the Upgrade and Connection headers", http.StatusUpgradeRequired)
		return
	}
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{protocol}})
	if err != nil {
		return // Accept has answered
	}
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	if local == nil {
		local = textAddr("")
	}
	u.Queue.Offer(r.Context(), newSocket(ws, local, textAddr(r.RemoteAddr)))
}

// RefuseOnClient serves Route on a client agent, which takes no links.
func RefuseOnClient(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set(RouteHeader, string(model.RoleClient))
	http.Error(w, "This agent is a client: nodes link only to servers", http.StatusNotFound)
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

// textAddr is an address that is known only by its text.
type textAddr string

func (textAddr) Network() string  { return "link" }
func (a textAddr) String() string { return string(a) }
