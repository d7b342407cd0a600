package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/pki"
)

const proxyClusterID = "11111111-2222-3333-4444-555555555555"

var proxyDomain = pki.TrustDomain(proxyClusterID)

// ownRoot is a CA whose key the test has, so that it can sign what an agent never would.
type ownRoot struct {
	*pki.Root
	t *testing.T
}

func newOwnRoot(t *testing.T) ownRoot {
	t.Helper()
	key, err := pki.NewKey(pki.KeySpec{})
	harness.Check(t, err)
	root, err := pki.NewRoot(key, proxyDomain, time.Now().Add(-3*time.Hour), 87600*time.Hour)
	harness.Check(t, err)
	return ownRoot{root, t}
}

// agent starts an agent whose mesh has this root.
func (r ownRoot) agent() *harness.Agent {
	r.t.Helper()
	return harness.Dev(r.t, harness.Config{HCL: r.hcl()})
}

func (r ownRoot) hcl() string {
	r.t.Helper()
	key, err := pki.EncodeKey(r.Key)
	harness.Check(r.t, err)
	return fmt.Sprintf("connect {\nca_config {\ncluster_id = %q\nprivate_key = %q\nroot_cert = %q\n}\n}", proxyClusterID, key, r.PEM())
}

// leaf returns a certificate that was issued age ago, for an hour.
func (r ownRoot) leaf(domain, service string, age time.Duration) []tls.Certificate {
	r.t.Helper()
	key, err := pki.NewKey(pki.KeySpec{})
	harness.Check(r.t, err)
	signed, err := r.SignLeaf(pki.ServiceID{TrustDomain: domain, Datacenter: "dc1", Service: service}, key.Public(), time.Now().Add(-age), time.Hour)
	harness.Check(r.t, err)
	return []tls.Certificate{{Certificate: [][]byte{signed.DER}, PrivateKey: key}}
}

// badLeaves returns the certificates for a service that no peer may accept.
func (r ownRoot) badLeaves(service string) map[string][]tls.Certificate {
	return map[string][]tls.Certificate{
		"a foreign CA":         newOwnRoot(r.t).leaf(proxyDomain, service, 0),
		"an expired leaf":      r.leaf(proxyDomain, service, 2*time.Hour),
		"another trust domain": r.leaf("other.consul", service, 0),
	}
}

func callSidecar(address string, config *tls.Config) (tls.ConnectionState, error) {
	config.InsecureSkipVerify = true
	conn, err := tls.Dial("tcp", address, config)
	if err != nil {
		return tls.ConnectionState{}, err
	}
	defer func() { _ = conn.Close() }()
	_, err = harness.Greeted(conn)
	return conn.ConnectionState(), err
}

func TestProxyRefusesBadCallers(t *testing.T) {
	t.Parallel()
	root := newOwnRoot(t)
	db := root.agent().Sidecar(harness.Workload{Name: "db"})
	bad := root.badLeaves("web")
	bad["no certificate"] = nil
	for name, certificates := range bad {
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			if _, err := callSidecar(db.Address, &tls.Config{Certificates: certificates, MaxVersion: version}); err == nil {
				t.Errorf("%s got in over %s", name, tls.VersionName(version))
			}
		}
	}
	for i := range 50 {
		conn, err := net.Dial("tcp", db.Address)
		harness.Check(t, err)
		_ = conn.SetDeadline(time.Now().Add(harness.Patience))
		_, _ = io.WriteString(conn, []string{"GET / HTTP/1.0\r\n\r\n", "\x16\x03\x01\x00\x10" + rand.Text()}[i%2])
		if reply, _ := io.ReadAll(conn); strings.Contains(string(reply), "db\n") {
			t.Fatalf("garbage reached the service: %q", reply)
		}
		_ = conn.Close()
	}
	if lines := strings.Count(db.Log(), "refused a connection"); lines < 1 || lines > 4 {
		t.Errorf("58 refusals made %d lines:\n%s", lines, db.Log())
	}

	// As Traefik calls: a server name of its own, and an offer of h2.
	traefik := &tls.Config{Certificates: root.leaf(proxyDomain, "web", 0), ServerName: "default-dc1-db", NextProtos: []string{"h2", "http/1.1"}}
	if state, err := callSidecar(db.Address, traefik); err != nil || state.NegotiatedProtocol != "" {
		t.Errorf("a good caller got the protocol %q and %v", state.NegotiatedProtocol, err)
	}
}

func TestProxyRefusesBadUpstreams(t *testing.T) {
	t.Parallel()
	root := newOwnRoot(t)
	a := root.agent()
	var shown atomic.Pointer[tls.Certificate]
	port := harness.Port(t)
	listener, err := tls.Listen("tcp", harness.Loopback(port), &tls.Config{
		SessionTicketsDisabled: true,
		GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return shown.Load(), nil },
	})
	harness.Check(t, err)
	harness.ServeEcho(t, listener, "db")
	a.Put("/v1/agent/service/register", fmt.Sprintf(`{"Name": "db", "Address": "127.0.0.1", "Port": %d, "Connect": {"Native": true}}`, port)).Want(http.StatusOK)
	upstream := a.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"db"}}).Upstream["db"]

	shown.Store(&root.leaf(proxyDomain, "db", 0)[0])
	harness.Eventually(t, "a call to the real db", answeredBy(upstream, "db"))
	bad := root.badLeaves("db")
	bad["the wrong service"] = root.leaf(proxyDomain, "cache", 0)
	for name, certificates := range bad {
		shown.Store(&certificates[0])
		if err := callFails(upstream)(); err != nil {
			t.Errorf("with %s, %v", name, err)
		}
	}
}

// underTraffic makes new connections without a pause while during runs, and requires that none fails.
func underTraffic(t *testing.T, address string, during func()) {
	t.Helper()
	open := harness.OpenEcho(t, address)
	var stop atomic.Bool
	var calling sync.WaitGroup
	defer calling.Wait()
	defer stop.Store(true)
	calling.Go(func() {
		for calls := 1; !stop.Load(); calls++ {
			if _, err := harness.CallEcho(address); err != nil {
				t.Errorf("connection %d failed: %v", calls, err)
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
	during()
	harness.Check(t, open.Ping())
}

// awaitLeaves waits until a sidecar has shown that many certificates.
func awaitLeaves(t *testing.T, a *harness.Agent, sidecar *harness.Sidecar, seen map[string]bool, count int) {
	t.Helper()
	harness.Eventually(t, "the sidecar to show a new certificate", func() error {
		leaf, _, err := a.API().Agent().ConnectCALeaf("probe", nil)
		harness.Check(t, err)
		pair, err := tls.X509KeyPair([]byte(leaf.CertPEM), []byte(leaf.PrivateKeyPEM))
		harness.Check(t, err)
		state, err := callSidecar(sidecar.Address, &tls.Config{Certificates: []tls.Certificate{pair}})
		harness.Check(t, err)
		if seen[state.PeerCertificates[0].SerialNumber.String()] = true; len(seen) < count {
			return fmt.Errorf("it has shown %d of %d", len(seen), count)
		}
		return nil
	})
}

func TestProxyFailsNoConnectionThroughRootRotations(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	_, db, upstream := webAndDB(a)
	seen := map[string]bool{}
	awaitLeaves(t, a, db, seen, 1)
	underTraffic(t, upstream, func() {
		for range 2 {
			key, err := pki.EncodeKey(newOwnRoot(t).Key)
			harness.Check(t, err)
			_, err = a.API().Connect().CASetConfig(&api.CAConfig{Provider: "consul", Config: map[string]any{"PrivateKey": key}}, nil)
			harness.Check(t, err)
			awaitLeaves(t, a, db, seen, len(seen)+1)
		}
		countAnswers(t, upstream, 20)
	})
}

func TestProxyFailsNoConnectionThroughThreeLeafLifetimes(t *testing.T) {
	t.Parallel()
	const lifetime = 5 * time.Second
	a := harness.Dev(t, harness.Config{HCL: fmt.Sprintf(`connect { ca_config { leaf_cert_ttl = %q } }`, lifetime)})
	_, db, upstream := webAndDB(a)
	underTraffic(t, upstream, func() {
		start := time.Now()
		awaitLeaves(t, a, db, map[string]bool{}, 4)
		harness.Throughout(t, 3*lifetime-time.Since(start), "calls", answeredBy(upstream, "db"))
	})
}
