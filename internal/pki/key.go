package pki

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

// KeySpec is a kind of private key. The zero KeySpec is ECDSA on P-256.
type KeySpec struct {
	Type string // "ec" or "rsa"
	Bits int
}

func (s KeySpec) normal() KeySpec {
	s.Type = cmp.Or(strings.ToLower(s.Type), "ec")
	if s.Bits == 0 {
		s.Bits = map[string]int{"ec": 256, "rsa": 2048}[s.Type]
	}
	return s
}

var curves = map[int]elliptic.Curve{256: elliptic.P256(), 384: elliptic.P384(), 521: elliptic.P521()}

// Validate refuses the kinds of key that are weak, or that TLS 1.3 cannot use.
func (s KeySpec) Validate() error {
	switch s = s.normal(); {
	case s.Type == "ec" && curves[s.Bits] != nil:
	case s.Type == "rsa" && (s.Bits == 2048 || s.Bits == 3072 || s.Bits == 4096):
	default:
		return fmt.Errorf("a key of type %.20q with %d bits is not supported: use ec with 256, 384 or 521, or rsa with 2048, 3072 or 4096", s.Type, s.Bits)
	}
	return nil
}

// SpecOf returns the kind of a public key.
func SpecOf(public crypto.PublicKey) KeySpec {
	switch public := public.(type) {
	case *ecdsa.PublicKey:
		return KeySpec{"ec", public.Params().BitSize}
	case *rsa.PublicKey:
		return KeySpec{"rsa", public.N.BitLen()}
	}
	return KeySpec{Type: "other"}
}

// NewKey makes a private key.
func NewKey(spec KeySpec) (crypto.Signer, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	if spec = spec.normal(); spec.Type == "rsa" {
		return rsa.GenerateKey(rand.Reader, spec.Bits)
	}
	return ecdsa.GenerateKey(curves[spec.Bits], rand.Reader)
}

// EncodeKey returns a private key as PEM, in the forms that Consul gives.
func EncodeKey(key crypto.Signer) (string, error) {
	switch key := key.(type) {
	case *ecdsa.PrivateKey:
		der, err := x509.MarshalECPrivateKey(key)
		return encodePEM("EC PRIVATE KEY", der), err
	case *rsa.PrivateKey:
		return encodePEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), nil
	}
	return "", fmt.Errorf("cannot encode a key of type %T", key)
}

// ParseKey reads a PEM private key in SEC 1, PKCS #1 or PKCS #8 form. Its
// errors hold nothing of the key.
func ParseKey(text string) (crypto.Signer, error) {
	for _, block := range decodePEM(text) {
		var parsed crypto.PrivateKey
		var err error
		switch block.Type {
		case "EC PRIVATE KEY":
			parsed, err = x509.ParseECPrivateKey(block.Bytes)
		case "RSA PRIVATE KEY":
			parsed, err = x509.ParsePKCS1PrivateKey(block.Bytes)
		case "PRIVATE KEY":
			parsed, err = x509.ParsePKCS8PrivateKey(block.Bytes)
		default:
			continue // such as the EC PARAMETERS that openssl writes first
		}
		key, canSign := parsed.(crypto.Signer)
		if err != nil || !canSign {
			return nil, errors.New("the key is damaged, encrypted, or not a signing key")
		}
		return key, SpecOf(key.Public()).Validate()
	}
	return nil, errors.New("found no unencrypted PEM private key")
}

// ParsePublicKey reads a PKIX public key that is fit for a leaf.
func ParsePublicKey(der []byte) (crypto.PublicKey, error) {
	public, err := x509.ParsePKIXPublicKey(der)
	if err != nil {
		return nil, err
	}
	return public, SpecOf(public).Validate()
}

func samePublicKey(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}

// EncodeCert returns a DER certificate as PEM.
func EncodeCert(der []byte) string { return encodePEM("CERTIFICATE", der) }

// ParseCert reads PEM text that holds exactly one certificate.
func ParseCert(text string) (*x509.Certificate, error) {
	blocks := decodePEM(text)
	if len(blocks) != 1 || blocks[0].Type != "CERTIFICATE" {
		return nil, errors.New("expected one PEM certificate and nothing else")
	}
	return x509.ParseCertificate(blocks[0].Bytes)
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// decodePEM forgives what pasting does to PEM: a BOM, CRLF and indentation.
func decodePEM(text string) []*pem.Block {
	var rest []byte
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		rest = append(append(rest, strings.TrimSpace(line)...), '\n')
	}
	var blocks []*pem.Block
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return blocks
		}
		blocks = append(blocks, block)
	}
}

// Hex returns bytes as pairs of hex digits with colons between them, the form
// of serial numbers and key IDs in the API.
func Hex(data []byte) string { return strings.ReplaceAll(fmt.Sprintf("% x", data), " ", ":") }
