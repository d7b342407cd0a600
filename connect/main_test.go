package connect

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"go.uber.org/goleak"

	"github.com/legate-mesh/legate/internal/intention"
	"github.com/legate-mesh/legate/internal/pki"
	"github.com/legate-mesh/legate/internal/watch"
)

// These tests cover what needs no agent. The rest is in e2e/sdk_test.go.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testDomain = "11111111-2222-3333-4444-555555555555.consul"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRoot(t *testing.T, ttl time.Duration) *pki.Root {
	t.Helper()
	key, err := pki.NewKey(pki.KeySpec{})
	check(t, err)
	root, err := pki.NewRoot(key, testDomain, time.Now(), ttl)
	check(t, err)
	return root
}

func trustIn(t *testing.T, roots ...*pki.Root) *trust {
	t.Helper()
	list := &api.CARootList{TrustDomain: testDomain}
	for _, root := range roots {
		list.Roots = append(list.Roots, &api.CARoot{RootCertPEM: root.PEM()})
	}
	trusted, err := newTrust(list)
	check(t, err)
	return trusted
}

func identity(service string) Identity {
	return Identity{TrustDomain: testDomain, Datacenter: "dc1", Service: service}
}

// issue returns a leaf that lasts for an hour.
func issue(t *testing.T, root *pki.Root, id Identity) *leaf {
	t.Helper()
	key, err := pki.NewKey(pki.KeySpec{})
	check(t, err)
	signed, err := root.SignLeaf(pki.ServiceID(id), key.Public(), time.Now(), time.Hour)
	check(t, err)
	cert, err := x509.ParseCertificate(signed.DER)
	check(t, err)
	return &leaf{Certificate: tls.Certificate{Certificate: [][]byte{signed.DER}, PrivateKey: key, Leaf: cert}, id: id}
}

// offlineService is what NewService makes, without the watches. It allows every caller.
func offlineService(t *testing.T, root *pki.Root, name string) *Service {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	s := &Service{name: name, log: log, keys: newKeyring(), callers: newCallers(log), closeIdle: func() {}}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.targets = watch.NewGroup(s.discover)
	s.keys.setTrust(trustIn(t, root))
	s.keys.setLeaf(issue(t, root, identity(name)))
	s.callers.setPolicy(policy{service: name, defaultAllow: true})
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func denying(service string, sources ...string) policy {
	var intentions []*api.Intention
	for _, source := range sources {
		intentions = append(intentions, &api.Intention{SourceName: source, DestinationName: service, Action: api.IntentionActionDeny})
	}
	return policy{service: service, intentions: intention.NewSet(intentions), defaultAllow: true}
}
