package link

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/socket"
)

func (d *Dialer) dialSocket(ctx context.Context, address Address) (net.Conn, error) {
	transport, err := d.transport(address)
	if err != nil {
		return nil, err
	}
	conn, response, err := socket.Dial(ctx, transport, address.Target+Route, protocol, nil) //nolint:bodyclose // Dial has closed it
	switch {
	case err == nil:
		return conn, nil
	case response != nil:
		return nil, diagnoseResponse(address, response)
	}
	return nil, diagnoseRequest(address, err)
}

// transport speaks HTTP/1.1 alone.
func (d *Dialer) transport(address Address) (*http.Transport, error) {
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
	return transport, nil
}

// Upgrader serves Route on a server. It hands each WebSocket to its Queue.
type Upgrader struct{ Queue *Queue }

func (u Upgrader) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(RouteHeader, string(model.RoleServer))
	if _, fromBrowser := r.Header["Origin"]; fromBrowser {
		http.Error(w, "The link is for agents: a request with an Origin header is refused", http.StatusForbidden)
		return
	}
	if !socket.Asked(r) {
		http.Error(w, "This route needs a WebSocket over HTTP/1.1: an ingress must pass the Upgrade and Connection headers", http.StatusUpgradeRequired)
		return
	}
	if conn, err := socket.Accept(w, r, protocol); err == nil {
		u.Queue.Offer(r.Context(), conn)
	}
}

// RefuseOnClient serves Route on a client agent, which takes no links.
func RefuseOnClient(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set(RouteHeader, string(model.RoleClient))
	http.Error(w, "This agent is a client: nodes link only to servers", http.StatusNotFound)
}

// textAddr is an address that is known only by its text.
type textAddr string

func (textAddr) Network() string  { return "link" }
func (a textAddr) String() string { return string(a) }
