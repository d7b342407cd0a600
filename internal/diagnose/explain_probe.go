package diagnose

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/pki"
)

const (
	maxProbes    = 3 // instances that are tried for one step
	probeTimeout = 2 * time.Second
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

// probe is what came of calling one instance.
type probe struct {
	dialErr error
	tlsErr  error
	chain   []*x509.Certificate // what it showed
	hungUp  bool                // it took the source's certificate, and then closed the connection
}

// probe calls an instance as the source would, once, and sends no data.
func (w *walk) probe(ctx context.Context, e *api.ServiceEntry) (p probe) {
	if known, ok := w.probes[e]; ok {
		return known
	}
	defer func() { w.probes[e] = p }()
	raw, err := meshAddress(e).dial(ctx)
	if err != nil {
		return probe{dialErr: err}
	}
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
	if err := conn.HandshakeContext(ctx); err != nil && len(p.chain) == 0 {
		return probe{tlsErr: err}
	}
	if w.leaf != nil {
		_ = conn.SetDeadline(time.Now().Add(settleTime))
		_, err := conn.Read(make([]byte, 1))
		p.hungUp = err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
	}
	return p
}

func (w *walk) certificates(ctx context.Context) (Finding, error) {
	pool := x509.NewCertPool()
	for _, root := range w.roots.Roots {
		cert, err := pki.ParseCert(root.RootCertPEM)
		if err != nil {
			return Finding{}, err
		}
		if pool.AddCert(cert); root.Active && time.Now().After(cert.NotAfter) {
			return found(Failed, "the mesh's root expired at %s", cert.NotAfter.Format(time.RFC3339)).cure("legate connect ca rotate"), nil
		}
	}
	own, err := w.fetchLeaf(ctx)
	if err != nil || own.Status == Failed {
		return own, err
	}
	shown, err := w.onLegs(func(l *leg) (Finding, error) {
		return w.anyInstance(l, func(e *api.ServiceEntry) Finding { return checkShown(w.probe(ctx, e), e, l.chosen.Service, pool) }), nil
	})
	if shown.Status == Failed {
		return shown, err
	}
	return merge([]Finding{own, shown}), err
}

func (w *walk) fetchLeaf(ctx context.Context) (Finding, error) {
	leaf, _, err := apiclient.Get[api.LeafCert](ctx, w.API, "/v1/agent/connect/ca/leaf/"+w.source, "")
	switch apiclient.Status(err) {
	case http.StatusForbidden:
		return found(OK, "the root is valid (this token may not fetch the certificate of %s)", w.source), nil
	case http.StatusBadRequest:
		return found(Failed, "%s cannot have a certificate: %s", w.source, textOf(err)).cure("register it under another name"), nil
	}
	if err != nil {
		return Finding{}, err
	}
	pair, err := tls.X509KeyPair([]byte(leaf.CertPEM), []byte(leaf.PrivateKeyPEM))
	w.leaf = &pair
	return found(OK, "%s has a certificate until %s", w.source, leaf.ValidBefore.Format(time.RFC3339)), err
}

// checkShown judges the certificate that an instance of service showed.
func checkShown(p probe, e *api.ServiceEntry, service string, roots *x509.CertPool) Finding {
	at := meshAddress(e).address
	if len(p.chain) == 0 {
		return found(OK, "%s showed none yet", service) // the last step says why
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	for _, cert := range p.chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	if _, err := p.chain[0].Verify(options); err != nil {
		return found(Failed, "%s at %s shows a certificate that this mesh does not trust: %v", service, at, err).cure("%s", restart(e))
	}
	id, err := pki.ServiceIDOf(p.chain[0])
	if err != nil || id.Service != service {
		return found(Failed, "what listens at %s has the certificate of another service, not of %s", at, service).
			cure("give %s a port of its own; %s", e.Service.ID, restart(e))
	}
	return found(OK, "%s shows a valid certificate for %s", service, p.chain[0].URIs[0])
}

func restart(e *api.ServiceEntry) string {
	if isSidecar(e) {
		return startSidecar(e)
	}
	return fmt.Sprintf("on %s: restart %s against that node's agent", e.Node.Node, e.Service.ID)
}

// anyInstance passes if one of the first few instances does, since a proxy tries another when one fails.
func (w *walk) anyInstance(l *leg, check func(*api.ServiceEntry) Finding) Finding {
	var failure Finding
	for _, e := range l.instances[:min(len(l.instances), maxProbes)] {
		switch finding := check(e); {
		case finding.Status == Failed:
			failure = cmp.Or(failure, finding)
		case failure.Status == "":
			return finding
		default:
			failure.Status = Warning
			return merge([]Finding{finding, failure})
		}
	}
	return failure
}

func (w *walk) ports(ctx context.Context) (Finding, error) {
	return w.onLegs(func(l *leg) (Finding, error) {
		return w.anyInstance(l, func(e *api.ServiceEntry) Finding { return w.checkPort(ctx, e, l.chosen.Service) }), nil
	})
}

func (w *walk) checkPort(ctx context.Context, e *api.ServiceEntry, service string) Finding {
	p, at, node := w.probe(ctx, e), meshAddress(e).address, e.Node.Node
	switch {
	case isRefused(p.dialErr):
		return found(Failed, "nothing listens at %s, the mesh port of %s on %s", at, service, node).cure("%s", restart(e))
	case p.dialErr != nil:
		return found(Failed, "the mesh port of %s does not answer from %s: %v", service, w.Node, p.dialErr).
			cure("open %s in the firewall, or register %s with an address that can be reached", at, e.Service.ID)
	case p.tlsErr != nil:
		return found(Failed, "what listens at %s does not speak the mesh's TLS: %v", at, p.tlsErr).cure("free that port; %s", restart(e))
	case !isSidecar(e):
		return found(OK, "%s answers at %s", service, at)
	}
	proxy := e.Service.Proxy
	behind := localAddress(proxy.LocalServiceAddress, proxy.LocalServicePort, proxy.LocalServiceSocketPath)
	// On its own node the service can be asked. Elsewhere, only its sidecar can tell.
	if node == w.Node && behind.knock(ctx) != nil || node != w.Node && p.hungUp {
		return found(Failed, "the sidecar on %s answers, but %s does not listen behind it, on its port %s", node, service, behind.address).
			cure("on %s: start %s there, or register it with its real port: legate services register FILE", node, service)
	}
	return found(OK, "the sidecar of %s answers at %s on %s", service, at, node)
}
