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

// maxSessions bounds the instances with which a TLS session can be resumed.
const maxSessions = 1024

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
	sessions  tls.ClientSessionCache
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
	next := &credentials{leaf: l, trust: t, sessions: tls.NewLRUClientSessionCache(maxSessions)}
	_, _ = rand.Read(next.ticketKey[:]) // it never fails
	k.current.Store(next)
}

// instanceSessions files sessions under an instance's address. crypto/tls would
// use the server name, which all the instances of a service share.
type instanceSessions struct {
	all     tls.ClientSessionCache
	address string
}

func (s instanceSessions) Get(name string) (*tls.ClientSessionState, bool) {
	return s.all.Get(s.address + " " + name)
}

func (s instanceSessions) Put(name string, session *tls.ClientSessionState) {
	s.all.Put(s.address+" "+name, session)
}
