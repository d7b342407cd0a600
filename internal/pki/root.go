package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"math/big"
	"net/url"
	"time"
)

// clockSkew is how far behind the leader's a peer's clock may be.
const clockSkew = time.Minute

// Root is a CA certificate with its key.
type Root struct {
	Cert        *x509.Certificate
	Key         crypto.Signer
	TrustDomain string
}

// NewRoot makes a self-signed root for a trust domain.
func NewRoot(key crypto.Signer, trustDomain string, now time.Time, ttl time.Duration) (*Root, error) {
	serial := newSerial()
	template := &x509.Certificate{
		SerialNumber: serial,
		// Verifiers find an issuer by its name, so each root has its own.
		Subject:               pkix.Name{CommonName: fmt.Sprintf("Legate CA %x", serial.Bytes()[:8])},
		URIs:                  []*url.URL{{Scheme: "spiffe", Host: trustDomain}},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              wholeSecondAfter(now, ttl),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("making a root certificate: %w", err)
	}
	cert, err := x509.ParseCertificate(der)
	return &Root{Cert: cert, Key: key, TrustDomain: trustDomain}, err
}

// AdoptRoot checks that a certificate made elsewhere can serve as a trust domain's root.
func AdoptRoot(cert *x509.Certificate, key crypto.Signer, trustDomain string, now time.Time) (*Root, error) {
	if !cert.IsCA {
		return nil, errors.New("it is not a CA's certificate: it lacks the basic constraint CA:TRUE")
	}
	if !samePublicKey(cert.PublicKey, key.Public()) {
		return nil, errors.New("it was not made for the private key")
	}
	root := &Root{Cert: cert, Key: key, TrustDomain: trustDomain}
	return root, root.prove(cert, nil, now)
}

// ID returns the root's fingerprint.
func (r *Root) ID() string {
	sum := sha256.Sum256(r.Cert.Raw)
	return Hex(sum[:20])
}

// PEM returns the root's certificate.
func (r *Root) PEM() string { return EncodeCert(r.Cert.Raw) }

// Leaf is a service's signed certificate.
type Leaf struct {
	DER       []byte
	Serial    *big.Int
	NotBefore time.Time
	NotAfter  time.Time
}

// SignLeaf makes a certificate that names id, for both ends of a TLS
// connection. It lasts for ttl, or until the root expires if that is sooner.
func (r *Root) SignLeaf(id ServiceID, public crypto.PublicKey, now time.Time, ttl time.Duration) (Leaf, error) {
	return r.sign(x509.Certificate{URIs: []*url.URL{id.URI()}}, public, now, ttl)
}

// sign is SignLeaf for whichever names the template has.
func (r *Root) sign(names x509.Certificate, public crypto.PublicKey, now time.Time, ttl time.Duration) (Leaf, error) {
	if !now.Before(r.Cert.NotAfter) {
		return Leaf{}, fmt.Errorf("the root expired at %s", r.Cert.NotAfter.Format(time.RFC3339))
	}
	leaf := Leaf{
		Serial:    newSerial(),
		NotBefore: now.Add(-clockSkew).Truncate(time.Second).UTC(),
		NotAfter:  earlier(wholeSecondAfter(now, ttl), r.Cert.NotAfter),
	}
	var err error
	leaf.DER, err = x509.CreateCertificate(rand.Reader, &x509.Certificate{
		SerialNumber:          leaf.Serial,
		URIs:                  names.URIs,
		DNSNames:              names.DNSNames,
		IPAddresses:           names.IPAddresses,
		NotBefore:             leaf.NotBefore,
		NotAfter:              leaf.NotAfter,
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment | x509.KeyUsageKeyAgreement,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}, r.Cert, public, r.Key)
	return leaf, err
}

// CrossSign returns, as PEM, a certificate in which r vouches for next. It
// fails unless a peer that trusts only r would then accept next's leaves.
func (r *Root) CrossSign(next *Root, now time.Time) (string, error) {
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		SerialNumber:          newSerial(),
		RawSubject:            next.Cert.RawSubject,
		SubjectKeyId:          next.Cert.SubjectKeyId,
		AuthorityKeyId:        r.Cert.SubjectKeyId, // Go leaves it out when both roots have one name
		URIs:                  next.Cert.URIs,
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              earlier(r.Cert.NotAfter, next.Cert.NotAfter),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}, r.Cert, next.Key.Public(), r.Key)
	if err != nil {
		return "", err
	}
	cross, err := x509.ParseCertificate(der)
	if err != nil {
		return "", err
	}
	return EncodeCert(der), next.prove(r.Cert, cross, now)
}

// prove signs a trial leaf and verifies it as both ends of a connection would
// that trust only anchor. via is an intermediate, or nil. That finds whatever
// makes a root unfit: its dates, usages, path length or name constraints.
func (r *Root) prove(anchor, via *x509.Certificate, now time.Time) error {
	id := ServiceID{TrustDomain: r.TrustDomain, Datacenter: "trial", Service: "trial"}
	key, err := NewKey(KeySpec{})
	if err != nil {
		return err
	}
	signed, err := r.SignLeaf(id, key.Public(), now, time.Minute)
	if err != nil {
		return err
	}
	leaf, err := x509.ParseCertificate(signed.DER)
	if err != nil {
		return err
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	options.Roots.AddCert(anchor)
	if via != nil {
		options.Intermediates.AddCert(via)
	}
	for _, usage := range leaf.ExtKeyUsage {
		options.KeyUsages = []x509.ExtKeyUsage{usage}
		if _, err := leaf.Verify(options); err != nil {
			return err
		}
	}
	return nil
}

// newSerial returns a random serial number of 16 bytes. A counter would cost a Raft write for each leaf.
func newSerial() *big.Int {
	var serial [16]byte
	_, _ = rand.Read(serial[:]) // it never fails
	serial[0] = serial[0]&0x3f | 0x40
	return new(big.Int).SetBytes(serial[:])
}

// wholeSecondAfter rounds now+ttl up, since a certificate would round it down.
func wholeSecondAfter(now time.Time, ttl time.Duration) time.Time {
	return now.Add(ttl + time.Second - 1).Truncate(time.Second).UTC()
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
