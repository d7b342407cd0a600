package connect

import (
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/legate-mesh/legate/internal/pki"
)

// maxVerified bounds the certificates whose signatures are remembered as good.
const maxVerified = 1024

// trust is one version of the mesh's roots, and what has been verified against it.
type trust struct {
	domain   string
	source   string // the domain and the PEM that it was made from
	roots    *x509.CertPool
	verified *lru.Cache[verifiedKey, verifiedPeer]
}

type verifiedKey struct {
	leaf  [sha256.Size]byte
	usage x509.ExtKeyUsage
}

type verifiedPeer struct {
	id    Identity
	until time.Time // when the first certificate of its chain expires
}

func newTrust(list *api.CARootList) (*trust, error) {
	if list.TrustDomain == "" || len(list.Roots) == 0 {
		return nil, errors.New("the cluster has no CA root yet")
	}
	t := &trust{domain: strings.ToLower(list.TrustDomain), roots: x509.NewCertPool()}
	t.source = t.domain
	for _, root := range list.Roots {
		if !t.roots.AppendCertsFromPEM([]byte(root.RootCertPEM)) {
			return nil, fmt.Errorf("the CA root %q is not a PEM certificate", root.ID)
		}
		t.source += root.RootCertPEM
	}
	var err error
	t.verified, err = lru.New[verifiedKey, verifiedPeer](maxVerified)
	return t, err
}

// verify checks a peer's chain and trust domain, and returns its identity. It is
// called for resumed sessions too, so a session ends with its certificate.
func (t *trust) verify(chain []*x509.Certificate, usage x509.ExtKeyUsage, now time.Time) (Identity, error) {
	if len(chain) == 0 {
		return Identity{}, errors.New("the peer showed no certificate")
	}
	key := verifiedKey{leaf: sha256.Sum256(chain[0].Raw), usage: usage}
	if peer, ok := t.verified.Get(key); ok && !now.After(peer.until) {
		return peer.id, nil
	}
	id, err := pki.ServiceIDOf(chain[0])
	if err != nil {
		return Identity{}, fmt.Errorf("the peer's certificate: %w", err)
	}
	if !id.InDomain(t.domain) {
		return Identity{}, fmt.Errorf("the peer is in the trust domain %.100q, and this mesh is %q", id.TrustDomain, t.domain)
	}
	intermediates := x509.NewCertPool()
	for _, cert := range chain[1:] {
		intermediates.AddCert(cert)
	}
	paths, err := chain[0].Verify(x509.VerifyOptions{
		Roots: t.roots, Intermediates: intermediates, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{usage},
	})
	if err != nil {
		return Identity{}, fmt.Errorf("the certificate of %.100q: %w", id.Service, err)
	}
	peer := verifiedPeer{id: Identity(id), until: chain[0].NotAfter}
	for _, cert := range paths[0] {
		if cert.NotAfter.Before(peer.until) {
			peer.until = cert.NotAfter
		}
	}
	t.verified.Add(key, peer)
	return peer.id, nil
}
