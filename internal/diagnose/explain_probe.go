package diagnose

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/tunnel"
)

const (
	maxProbes    = 3 // instances that are tried for one step
	probeTimeout = 2 * time.Second
	maxAnswer    = 64 << 10 // what is read of a sidecar's answer
	// settleTime is how long a sidecar gets to hang up, as it does if it cannot reach its service.
	settleTime = 300 * time.Millisecond
)

// endpoint is somewhere to dial.
type endpoint struct{ network, address string }

func localAddress(host string, port int, socket string) endpoint {
	if socket != "" {
		return endpoint{"unix", socket}
	}
	return endpoint{"tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), strconv.Itoa(port))}
}

func meshAddress(e *api.ServiceEntry) endpoint {
	return localAddress(cmp.Or(e.Service.Address, e.Node.Address), e.Service.DefaultPort(), "")
}

func (e endpoint) dial(ctx context.Context) (net.Conn, error) {
	return (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, e.network, e.address)
}

// knock reports whether anything listens there. It sends nothing.
func (e endpoint) knock(ctx context.Context) error {
	conn, err := e.dial(ctx)
	switch {
	case errors.Is(err, syscall.ECONNRESET): // it accepted, and hung up before Dial had returned
		return nil
	case err != nil:
		return err
	}
	return conn.Close()
}

func isRefused(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) }

// sequel is what an instance did once it had the source's certificate.
type sequel int

const (
	unseen   sequel = iota // the probe could not tell
	served                 // it reached its service, or is that service
	hungUp                 // as a sidecar does that cannot reach its service
	rejected               // it refused the certificate, or the caller that it names
)

// probe is what came of calling one instance.
type probe struct {
	dialErr  error
	tlsErr   error
	chain    []*x509.Certificate // what it showed
	sequel   sequel
	relayed  bool  // all of this came through the relay
	relayErr error // why the relay did not open, if it was tried
}

// probe calls an instance of service as the source would, once: directly, and
// if the service does not answer there, through the agents' links.
func (w *walk) probe(ctx context.Context, e *api.ServiceEntry, service string) (p probe) {
	if known, ok := w.probes[e]; ok {
		return known
	}
	defer func() { w.probes[e] = p }()
	raw, err := meshAddress(e).dial(ctx)
	if p.dialErr = err; err == nil {
		p = w.greet(ctx, raw, e)
	}
	if len(p.chain) > 0 && w.checkShown(p, e, service).passed() {
		return p
	}
	if raw, p.relayErr = w.openRelay(ctx, e); p.relayErr == nil {
		p = w.greet(ctx, raw, e)
		p.relayed = true
	}
	return p
}

func (w *walk) openRelay(ctx context.Context, e *api.ServiceEntry) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*probeTimeout)
	defer cancel()
	conn, err := apiclient.OpenTunnelAt(ctx, w.API, tunnel.Request{Source: w.source, Node: e.Node.Node, Instance: e.Service.ID})
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// greet shakes hands on raw, which it closes. It sends the service nothing.
func (w *walk) greet(ctx context.Context, raw net.Conn, e *api.ServiceEntry) (p probe) {
	defer func() { _ = raw.Close() }()
	// The chain is checked afterwards, so that the fault in it can be named.
	config := &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		p.chain = state.PeerCertificates
		return nil
	}}
	if w.leaf != nil {
		config.Certificates = []tls.Certificate{*w.leaf}
	}
	conn := tls.Client(raw, config)
	_ = conn.SetDeadline(time.Now().Add(probeTimeout))
	switch err := conn.HandshakeContext(ctx); {
	case err != nil && len(p.chain) == 0:
		return probe{tlsErr: err}
	case w.leaf == nil:
	case isSidecar(e) && e.Node.Node != w.Node && w.servesHTTP(e):
		p.sequel = askSidecar(conn)
	default:
		_ = conn.SetDeadline(time.Now().Add(settleTime))
		if _, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			p.sequel = served
		} else {
			p.sequel = sequelOf(err)
		}
	}
	return p
}

func (w *walk) servesHTTP(sidecar *api.ServiceEntry) bool {
	own, _ := sidecar.Service.Proxy.Config["protocol"].(string)
	return chain.IsHTTP(cmp.Or(own, w.chain.Protocol))
}

// askSidecar is for an HTTP sidecar, which dials its service only for a request, and so never hangs up.
func askSidecar(conn *tls.Conn) sequel {
	// A failed write shows in the read too, and there with its reason.
	_, _ = fmt.Fprintf(conn, "OPTIONS * HTTP/1.1\r\nHost: sidecar\r\n%s: 1\r\n\r\n", chain.ProbeHeader)
	answer, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxAnswer)), nil)
	if err != nil {
		if sequelOf(err) == rejected {
			return rejected
		}
		return unseen
	}
	defer func() { _ = answer.Body.Close() }()
	switch answer.Header.Get(chain.ProbeHeader) {
	case chain.ProbeListening:
		return served
	case chain.ProbeNotListening:
		return hungUp
	}
	return unseen // another make of sidecar
}

// sequelOf tells a TLS alert from a connection's plain end.
func sequelOf(err error) sequel {
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "remote error" {
		return rejected
	}
	return hungUp
}
