package link

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"sync"

	"github.com/legate-mesh/legate/internal/model"
)

// Secrets are what an agent can prove, and can check another's proofs against.
// Every field is optional.
type Secrets struct {
	Token      *Token
	Encrypt    []byte
	Management func() []byte // from ManagementKey
	// Operator returns the operator's TLS files for the cluster port, as last
	// loaded. Either result may be nil.
	Operator func() (*tls.Certificate, *x509.CertPool)
	// ServerName is the name in the certificates that the operator makes for servers.
	ServerName string
}

// managementRounds slows the guessing of a weak token from a proof of it.
const managementRounds = 200_000

// ManagementKey derives the key that proves an initial_management token, when
// it is first needed.
func ManagementKey(secret string) func() []byte {
	return sync.OnceValue(func() []byte {
		key, err := pbkdf2.Key(sha256.New, secret, []byte(protocol+" management"), managementRounds, sha256.Size)
		if err != nil {
			return NewSeed() // FIPS mode refused it; a random key proves nothing
		}
		return key
	})
}

// Shown says which of the other end's proofs were good.
type Shown struct {
	Token      model.PublicKey // of a join token whose secret it has
	Encrypt    bool
	Management bool
	// Certificate means that it holds a certificate from the operator's CA.
	// Otherwise CertificateFault says what is wrong.
	Certificate      bool
	CertificateFault string
	ServerName       bool // that certificate is a server's
}

// proofs is what one end sends.
type proofs struct {
	Token          model.PublicKey `cbor:"1,keyasint,omitzero"`
	TokenSignature []byte          `cbor:"2,keyasint,omitempty"`
	Encrypt        []byte          `cbor:"3,keyasint,omitempty"`
	Management     []byte          `cbor:"4,keyasint,omitempty"`
	Chain          [][]byte        `cbor:"5,keyasint,omitempty"`
	ChainSignature []byte          `cbor:"6,keyasint,omitempty"`
}

// challenge is what one end proves its secrets on. It is bound to the TLS
// session, so that an ingress cannot replay a proof, and to the direction, so
// that no end can reflect one.
func challenge(binding []byte, fromDialer bool) []byte {
	direction := "acceptor"
	if fromDialer {
		direction = "dialer"
	}
	return append([]byte(protocol+" proof from the "+direction+"\x00"), binding...)
}

func mac(key, challenge []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(challenge)
	return h.Sum(nil)
}

func (s *Secrets) operator() (*tls.Certificate, *x509.CertPool) {
	if s.Operator == nil {
		return nil, nil
	}
	return s.Operator()
}

// prove makes a dialer's proofs.
func (s *Secrets) prove(challenge []byte) (proofs, error) {
	p, err := s.reply(challenge, Shown{Encrypt: s.Encrypt != nil, Management: s.Management != nil})
	if s.Token != nil {
		p.Token, p.TokenSignature = s.Token.Key(), ed25519.Sign(s.Token.key, challenge)
	}
	return p, err
}

// reply makes an acceptor's proofs. It proves a shared secret only to a dialer
// that has shown it, so that a stranger gets nothing to guess against.
func (s *Secrets) reply(challenge []byte, shown Shown) (p proofs, err error) {
	if shown.Encrypt {
		p.Encrypt = mac(s.Encrypt, challenge)
	}
	if shown.Management {
		p.Management = mac(s.Management(), challenge)
	}
	if cert, _ := s.operator(); cert != nil {
		p.Chain = cert.Certificate
		if p.ChainSignature, err = sign(cert.PrivateKey, challenge); err != nil {
			return proofs{}, fmt.Errorf("signing with key_file: %w", err)
		}
	}
	return p, nil
}

func (s *Secrets) check(p proofs, challenge []byte) Shown {
	shown := Shown{
		Encrypt:    s.Encrypt != nil && hmac.Equal(p.Encrypt, mac(s.Encrypt, challenge)),
		Management: s.Management != nil && p.Management != nil && hmac.Equal(p.Management, mac(s.Management(), challenge)),
	}
	if !p.Token.IsZero() && ed25519.Verify(p.Token[:], challenge, p.TokenSignature) {
		shown.Token = p.Token
	}
	leaf, err := s.checkCertificate(p, challenge)
	if err != nil {
		shown.CertificateFault = err.Error()
		return shown
	}
	shown.Certificate, shown.ServerName = true, leaf.VerifyHostname(s.ServerName) == nil
	return shown
}

const maxOperatorChain = 8

func (s *Secrets) checkCertificate(p proofs, challenge []byte) (*x509.Certificate, error) {
	_, roots := s.operator()
	switch {
	case roots == nil:
		return nil, errors.New("no ca_file is set to check it with")
	case len(p.Chain) == 0:
		return nil, errors.New("none was shown")
	case len(p.Chain) > maxOperatorChain:
		return nil, errors.New("its chain is too long")
	}
	var leaf *x509.Certificate
	intermediates := x509.NewCertPool()
	for _, der := range p.Chain {
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, err
		}
		if leaf == nil {
			leaf = cert
		}
		intermediates.AddCert(cert)
	}
	usages := []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth}
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, KeyUsages: usages}); err != nil {
		if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
			return nil, errors.New("it has expired or is not yet valid") // the library's words hold the time, and would be logged anew each second
		}
		return nil, err
	}
	return leaf, leaf.CheckSignature(signatureAlgorithm(leaf.PublicKey), challenge, p.ChainSignature)
}

func signatureAlgorithm(key crypto.PublicKey) x509.SignatureAlgorithm {
	switch key.(type) {
	case *ecdsa.PublicKey:
		return x509.ECDSAWithSHA256
	case *rsa.PublicKey:
		return x509.SHA256WithRSAPSS
	case ed25519.PublicKey:
		return x509.PureEd25519
	}
	return x509.UnknownSignatureAlgorithm
}

// sign signs with the signatureAlgorithm of key.
func sign(key crypto.PrivateKey, challenge []byte) ([]byte, error) {
	var options crypto.SignerOpts
	switch key.(type) {
	case *ecdsa.PrivateKey:
		options = crypto.SHA256
	case *rsa.PrivateKey:
		options = &rsa.PSSOptions{SaltLength: rsa.PSSSaltLengthEqualsHash, Hash: crypto.SHA256}
	default:
		options = crypto.Hash(0)
	}
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("a key of type %T cannot sign", key)
	}
	return crypto.SignMessage(signer, rand.Reader, challenge, options)
}
