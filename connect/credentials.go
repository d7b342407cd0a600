package connect

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/pki"
)

// leaf is the service's own certificate and key.
type leaf struct {
	tls.Certificate
	id Identity
}

func newLeaf(issued *api.LeafCert) (*leaf, error) {
	pair, err := tls.X509KeyPair([]byte(issued.CertPEM), []byte(issued.PrivateKeyPEM))
	if err != nil {
		return nil, fmt.Errorf("the leaf certificate from the agent: %w", err)
	}
	id, err := pki.ServiceIDOf(pair.Leaf)
	return &leaf{Certificate: pair, id: Identity(id)}, err
}

// credentials is one version of the leaf and the roots. TLS sessions belong to
// the version that made them, so none is resumed once either has changed.
type credentials struct {
	leaf      *leaf
	trust     *trust
	ticketKey [32]byte
	sessions  *sessionCache
}

// keyring holds the newest credentials.
type keyring struct {
	updating sync.Mutex
	current  atomic.Pointer[credentials]
}

func newKeyring() *keyring {
	k := new(keyring)
	k.current.Store(new(credentials))
	return k
}

func (k *keyring) get() *credentials { return k.current.Load() }

func (k *keyring) setLeaf(l *leaf) {
	k.updating.Lock()
	defer k.updating.Unlock()
	if old := k.get(); old.leaf == nil || !bytes.Equal(old.leaf.Leaf.Raw, l.Leaf.Raw) {
		k.replaceLocked(l, old.trust)
	}
}

func (k *keyring) setTrust(t *trust) {
	k.updating.Lock()
	defer k.updating.Unlock()
	if old := k.get(); old.trust == nil || old.trust.source != t.source {
		k.replaceLocked(old.leaf, t)
	}
}

func (k *keyring) replaceLocked(l *leaf, t *trust) {
	next := &credentials{leaf: l, trust: t, sessions: newSessionCache()}
	_, _ = rand.Read(next.ticketKey[:]) // it never fails
	k.current.Store(next)
}
