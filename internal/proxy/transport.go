package proxy

import (
	"context"
	"net"
	"net/http"

	"github.com/legate-mesh/legate/internal/splice"
)

const (
	maxIdleConns        = 1024
	maxIdleConnsPerHost = 256
)

// A dialError is the failure of a request that was never sent.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

// A dialer opens a connection for the request whose context it is given. protocols are for ALPN.
type dialer func(ctx context.Context, protocols []string) (splice.Side, error)

// transports keep connections open between requests, in a pool for each URL host.
type transports struct{ http1, http2 *http.Transport }

// newTransports returns transports whose connections are cut when owner ends.
func newTransports(owner context.Context, dial dialer) transports {
	over := func(protocols []string) *http.Transport {
		t := &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				conn, err := dial(ctx, protocols)
				if err != nil {
					return nil, dialError{err}
				}
				return hold(owner, conn, func() {}), nil
			},
			Protocols:              new(http.Protocols),
			DisableCompression:     true,
			MaxIdleConns:           maxIdleConns,
			MaxIdleConnsPerHost:    maxIdleConnsPerHost,
			IdleConnTimeout:        pooledIdleTimeout,
			MaxResponseHeaderBytes: maxHeaderBytes,
		}
		t.Protocols.SetHTTP1(protocols == nil)
		t.Protocols.SetUnencryptedHTTP2(protocols != nil)
		return t
	}
	return transports{http1: over(nil), http2: over(alpn("http2"))}
}

// send speaks what the service has declared, except that only HTTP/1.1 can upgrade.
func (t transports) send(r *http.Request, protocol string) (*http.Response, error) {
	if speaksHTTP2(protocol) && r.Header["Upgrade"] == nil {
		return t.http2.RoundTrip(r)
	}
	return t.http1.RoundTrip(r)
}

func (t transports) closeIdle() {
	t.http1.CloseIdleConnections()
	t.http2.CloseIdleConnections()
}
