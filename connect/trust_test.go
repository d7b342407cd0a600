package connect

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/legate-mesh/legate/internal/pki"
)

func TestVerify(t *testing.T) {
	root, stranger, next := newRoot(t, 48*time.Hour), newRoot(t, 48*time.Hour), newRoot(t, 48*time.Hour)
	crossPEM, err := root.CrossSign(next, time.Now())
	check(t, err)
	cross, err := pki.ParseCert(crossPEM)
	check(t, err)
	web, rotated := issue(t, root, identity("web")).Leaf, issue(t, next, identity("web")).Leaf
	elsewhere := Identity{TrustDomain: "other.consul", Datacenter: "dc1", Service: "web"}

	for name, tt := range map[string]struct {
		chain   []*x509.Certificate
		later   time.Duration
		refusal string
	}{
		"a leaf of the root":                 {chain: []*x509.Certificate{web}},
		"a newer root's, with its bridge":    {chain: []*x509.Certificate{rotated, cross}},
		"a newer root's, without its bridge": {chain: []*x509.Certificate{rotated}, refusal: "unknown authority"},
		"no certificate":                     {refusal: "no certificate"},
		"a foreign CA that brings itself":    {chain: []*x509.Certificate{issue(t, stranger, identity("web")).Leaf, stranger.Cert}, refusal: "unknown authority"},
		"another trust domain":               {chain: []*x509.Certificate{issue(t, root, elsewhere).Leaf}, refusal: "trust domain"},
		"the root as a leaf":                 {chain: []*x509.Certificate{root.Cert}, refusal: "a CA's"},
		"expired":                            {chain: []*x509.Certificate{web}, later: 2 * time.Hour, refusal: "expired"},
	} {
		t.Run(name, func(t *testing.T) {
			id, err := trustIn(t, root).verify(tt.chain, x509.ExtKeyUsageClientAuth, time.Now().Add(tt.later))
			switch {
			case tt.refusal == "" && (err != nil || id != identity("web")):
				t.Errorf("got %v, %v; want web", id, err)
			case tt.refusal != "" && (err == nil || !strings.Contains(err.Error(), tt.refusal)):
				t.Errorf("got %v, %v; want an error with %q", id, err, tt.refusal)
			}
		})
	}
}

func TestARememberedCertificateStillExpires(t *testing.T) {
	root := newRoot(t, 48*time.Hour)
	trusted, chain := trustIn(t, root), []*x509.Certificate{issue(t, root, identity("web")).Leaf}
	_, err := trusted.verify(chain, x509.ExtKeyUsageClientAuth, time.Now())
	check(t, err)
	if _, err := trusted.verify(chain, x509.ExtKeyUsageClientAuth, chain[0].NotAfter.Add(time.Second)); err == nil {
		t.Error("it was accepted after its expiry")
	}
}
