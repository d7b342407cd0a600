package link

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// Fingerprint is the SHA-256 hash of a cluster CA's certificate, and so names a cluster.
type Fingerprint [sha256.Size]byte

// FingerprintOf returns the fingerprint of a cluster CA.
func FingerprintOf(ca *model.ClusterCA) Fingerprint { return sha256.Sum256(ca.Certificate) }

// IsZero reports whether there is no fingerprint.
func (f Fingerprint) IsZero() bool { return f == Fingerprint{} }

func (f Fingerprint) String() string { return hex.EncodeToString(f[:]) }

// Short returns enough of the fingerprint for a person to compare.
func (f Fingerprint) Short() string { return f.String()[:12] }

// MarshalText writes the fingerprint in hexadecimal.
func (f Fingerprint) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (f *Fingerprint) UnmarshalText(text []byte) error {
	raw, err := hex.DecodeString(string(text))
	if err != nil || len(raw) != len(f) {
		return fmt.Errorf("%.80q is not a SHA-256 hash", text)
	}
	*f = Fingerprint(raw)
	return nil
}

// NewSeed returns the seed of a new Ed25519 key.
func NewSeed() []byte {
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // it never fails
	return seed
}

func keyFromSeed(seed []byte) (ed25519.PrivateKey, error) {
	if len(seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("a key's seed has %d bytes, not %d", len(seed), ed25519.SeedSize)
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

func publicHalf(key ed25519.PrivateKey) model.PublicKey {
	return model.PublicKey(key[ed25519.SeedSize:])
}

// template describes a certificate that is always valid: a node must be able
// to come back after any time away, and with any clock.
func template(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC), // RFC 5280, 4.1.2.5
		KeyUsage:  x509.KeyUsageDigitalSignature,
	}
}

// NewClusterCA makes the CA of a new cluster.
func NewClusterCA() (*model.ClusterCA, error) {
	seed := NewSeed()
	key := ed25519.NewKeyFromSeed(seed)
	ca := template("Legate cluster CA")
	ca.IsCA, ca.BasicConstraintsValid, ca.MaxPathLenZero, ca.KeyUsage = true, true, true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("making the cluster CA: %w", err)
	}
	return &model.ClusterCA{Certificate: der, Seed: seed}, nil
}

// Identity is an agent's own key, with the certificate that it shows. It is
// safe for concurrent use.
type Identity struct {
	key   ed25519.PrivateKey
	shown atomic.Pointer[tls.Certificate]
}

// NewIdentity returns the identity with this seed. Its certificate signs itself.
func NewIdentity(seed []byte) (*Identity, error) {
	key, err := keyFromSeed(seed)
	if err != nil {
		return nil, err
	}
	self := template("Legate node")
	der, err := x509.CreateCertificate(rand.Reader, self, self, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("making the node's certificate: %w", err)
	}
	id := &Identity{key: key}
	id.show([][]byte{der})
	return id, nil
}

func (id *Identity) show(chain [][]byte) {
	id.shown.Store(&tls.Certificate{Certificate: chain, PrivateKey: id.key})
}

// Key returns the public half of the identity's key.
func (id *Identity) Key() model.PublicKey { return publicHalf(id.key) }

// Cluster returns the cluster whose server this is, or zero if it has no certificate from one.
func (id *Identity) Cluster() Fingerprint {
	if chain := id.shown.Load().Certificate; len(chain) == 2 {
		return sha256.Sum256(chain[1])
	}
	return Fingerprint{}
}

// ServerChain returns a certificate chain that makes the identity a server of ca's cluster.
func (id *Identity) ServerChain(ca *model.ClusterCA) ([][]byte, error) {
	signer, err := keyFromSeed(ca.Seed)
	if err != nil {
		return nil, err
	}
	parent, err := x509.ParseCertificate(ca.Certificate)
	if err != nil {
		return nil, fmt.Errorf("reading the cluster CA: %w", err)
	}
	der, err := x509.CreateCertificate(rand.Reader, template("Legate server"), parent, id.key.Public(), signer)
	if err != nil {
		return nil, fmt.Errorf("making the server's certificate: %w", err)
	}
	return [][]byte{der, ca.Certificate}, nil
}

// ShowChain makes later connections show a chain from ServerChain.
func (id *Identity) ShowChain(chain [][]byte) error {
	certs := make([]*x509.Certificate, len(chain))
	for i, der := range chain {
		var err error
		if certs[i], err = x509.ParseCertificate(der); err != nil {
			return err
		}
	}
	key, cluster, err := identify(certs)
	if err != nil {
		return err
	}
	if key != id.Key() || cluster.IsZero() {
		return errors.New("the server's certificate is not for this node's key")
	}
	id.show(chain)
	return nil
}

// identify returns the key in a chain and, for a server's chain, its cluster.
func identify(chain []*x509.Certificate) (model.PublicKey, Fingerprint, error) {
	if len(chain) == 0 || len(chain) > 2 {
		return model.PublicKey{}, Fingerprint{}, errNotAnAgent
	}
	key, ok := chain[0].PublicKey.(ed25519.PublicKey)
	if !ok {
		return model.PublicKey{}, Fingerprint{}, errNotAnAgent
	}
	if len(chain) == 1 {
		return model.PublicKey(key), Fingerprint{}, nil
	}
	if err := chain[0].CheckSignatureFrom(chain[1]); err != nil {
		return model.PublicKey{}, Fingerprint{}, fmt.Errorf("the certificate is not from the cluster CA that it names: %w", err)
	}
	return model.PublicKey(key), sha256.Sum256(chain[1].Raw), nil
}

var errNotAnAgent = errors.New("its certificate is not a Legate agent's")

// tlsConfig serves both ends. TLS only proves that each holds the key in its
// certificate; the handshake that follows decides whether that key is trusted.
func (id *Identity) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		NextProtos:                  []string{protocol},
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true, //nolint:gosec // see above
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		GetCertificate:              func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return id.shown.Load(), nil },
		GetClientCertificate:        func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return id.shown.Load(), nil },
	}
}
