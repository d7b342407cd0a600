package tlsconf

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/legate-mesh/legate/internal/pki"
)

// clockSkew backdates a certificate, so that it works at once on a machine whose clock is behind.
const clockSkew = 5 * time.Minute

// Pair is a certificate and its private key, as PEM.
type Pair struct{ Cert, Key string }

// CARequest describes a certificate authority for agents' certificates.
type CARequest struct {
	Name             string
	URIs             []*url.URL
	PermittedDomains []string // none: the CA may sign any name
	NotAfter         time.Time
}

// NewCA makes a self-signed authority.
func NewCA(request CARequest) (Pair, error) {
	return generate(&x509.Certificate{
		Subject: pkix.Name{CommonName: request.Name}, URIs: request.URIs, NotAfter: request.NotAfter,
		IsCA: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
		PermittedDNSDomains: request.PermittedDomains, PermittedDNSDomainsCritical: len(request.PermittedDomains) > 0,
	}, nil, nil)
}

// CertRequest describes the certificate of an agent or of a command line.
type CertRequest struct {
	DNSNames   []string // the first is also its common name
	IPs        []net.IP
	ClientOnly bool
	NotAfter   time.Time
}

// Issue makes a certificate that is signed by the authority ca.
func (ca Pair) Issue(request CertRequest) (Pair, error) {
	parent, err := pki.ParseCert(ca.Cert)
	if err != nil {
		return Pair{}, fmt.Errorf("the CA's certificate: %w", err)
	}
	signer, err := pki.ParseKey(ca.Key)
	if err != nil {
		return Pair{}, fmt.Errorf("the CA's key: %w", err)
	}
	if !parent.IsCA {
		return Pair{}, errors.New("the CA's certificate is not that of an authority")
	}
	usage := []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	if !request.ClientOnly {
		usage = append(usage, x509.ExtKeyUsageServerAuth)
	}
	issued, err := generate(&x509.Certificate{
		Subject: pkix.Name{CommonName: request.DNSNames[0]}, DNSNames: request.DNSNames, IPAddresses: request.IPs,
		NotAfter: request.NotAfter, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: usage,
	}, parent, signer)
	if err != nil {
		return Pair{}, err
	}
	return issued, checkUsable(issued, parent)
}

// checkUsable finds now what would otherwise fail at the first handshake: an
// expired CA, or a name outside its constraints.
func checkUsable(issued Pair, ca *x509.Certificate) error {
	leaf, err := pki.ParseCert(issued.Cert)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: leaf.ExtKeyUsage}); err != nil {
		return fmt.Errorf("no peer would accept the certificate: %w", err)
	}
	return nil
}

// generate makes a key and signs template for it: by parent, or by itself if that is nil.
func generate(template, parent *x509.Certificate, signer crypto.Signer) (Pair, error) {
	key, err := pki.NewKey(pki.KeySpec{})
	if err != nil {
		return Pair{}, err
	}
	if parent == nil {
		parent, signer = template, key
	}
	template.NotBefore, template.BasicConstraintsValid = time.Now().Add(-clockSkew), true
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return Pair{}, err
	}
	keyPEM, err := pki.EncodeKey(key)
	return Pair{Cert: pki.EncodeCert(der), Key: keyPEM}, err
}
