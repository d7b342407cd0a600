package pki

import (
	"crypto/x509"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// maxCrossCerts is how many rotations a peer may have missed and still accept a new leaf.
const maxCrossCerts = 8

// CrossChain returns the cross certificates that lead from root back through
// the older roots that are still trusted.
func CrossChain(roots []*model.CARoot, root *model.CARoot) []string {
	var chain []string
	for len(chain) < maxCrossCerts {
		older := roots[:max(slices.Index(roots, root), 0)]
		signer := slices.IndexFunc(older, func(r *model.CARoot) bool { return r.ID == root.CrossSignedBy })
		if signer < 0 {
			break
		}
		chain, root = append(chain, root.CrossCert), older[signer]
	}
	return chain
}

// Issuer signs leaves for one version of an Authority. It is safe for concurrent use.
type Issuer struct {
	root   *Root
	rootID string
	chain  string
	ttl    time.Duration
}

// Issuer returns the authority's issuer, or why the mesh cannot be used.
func (a Authority) Issuer() (*Issuer, error) {
	if err := a.Public.Err(); err != nil {
		return nil, err
	}
	root, err := a.activeRoot()
	if err != nil {
		return nil, err
	}
	issuer := &Issuer{root: root, rootID: root.ID(), ttl: a.Private.Settings.LeafCertTTL}
	for _, cross := range CrossChain(a.Public.Roots, a.Public.Active()) {
		issuer.chain += cross
	}
	return issuer, nil
}

// maxServiceName keeps a leaf well inside one TLS handshake message.
const maxServiceName = 1024

// ValidateServiceName checks that a name can be a service's identity.
func ValidateServiceName(name string) error {
	switch {
	case name == "":
		return model.Invalid("Missing service name: a leaf certificate is for one service")
	case name == "*":
		return model.Invalid("A leaf certificate is for one service, not for the wildcard *")
	case len(name) > maxServiceName:
		return model.Invalid("The service name is too long for a certificate (limit: %d bytes)", maxServiceName)
	}
	return model.ValidateName("The service name", name)
}

// Sign makes a service's leaf for a PKIX public key.
func (i *Issuer) Sign(datacenter, service string, publicKey []byte, now time.Time) (model.SignedLeaf, error) {
	if err := ValidateServiceName(service); err != nil {
		return model.SignedLeaf{}, err
	}
	id := ServiceID{TrustDomain: i.root.TrustDomain, Datacenter: datacenter, Service: service}
	return i.sign(x509.Certificate{URIs: []*url.URL{id.URI()}}, publicKey, now)
}

// maxAgentNames bounds the names and addresses in an agent's certificate.
const maxAgentNames = 64

// SignAgent makes the certificate for a client agent's own ports. Its identity
// is no service's, so the mesh refuses it, and it cannot name a server.
func (i *Issuer) SignAgent(datacenter, node string, request model.AgentSignRequest, now time.Time) (model.SignedLeaf, error) {
	if len(request.DNSNames)+len(request.IPs) > maxAgentNames {
		return model.SignedLeaf{}, model.Invalid("auto_encrypt.dns_san and ip_san have more than %d entries together", maxAgentNames)
	}
	names := x509.Certificate{
		URIs:        []*url.URL{{Scheme: "spiffe", Host: i.root.TrustDomain, Path: "/agent/client/dc/" + datacenter + "/id/" + node}},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	for _, name := range request.DNSNames {
		if !isDomain(strings.TrimPrefix(name, "*.")) || len(name) > 253 {
			return model.SignedLeaf{}, model.Invalid("auto_encrypt.dns_san: %.80q is not a host name", name)
		}
		if first, rest, _ := strings.Cut(strings.ToLower(name), "."); (first == "server" || first == "*") && strings.HasPrefix(rest, datacenter+".") {
			return model.SignedLeaf{}, model.Invalid("auto_encrypt.dns_san: %q would let this client pass for a server", name)
		}
		names.DNSNames = append(names.DNSNames, name)
	}
	for _, ip := range request.IPs {
		if !ip.IsValid() {
			return model.SignedLeaf{}, model.Invalid("auto_encrypt.ip_san has an entry that is not an IP address")
		}
		names.IPAddresses = append(names.IPAddresses, ip.AsSlice())
	}
	return i.sign(names, request.PublicKey, now)
}

func (i *Issuer) sign(names x509.Certificate, publicKey []byte, now time.Time) (model.SignedLeaf, error) {
	public, err := ParsePublicKey(publicKey)
	if err != nil {
		return model.SignedLeaf{}, model.Invalid("PublicKey: %w", err)
	}
	if !now.Before(i.root.Cert.NotAfter) {
		return model.SignedLeaf{}, model.NotApplied("the mesh's root has expired, and the leader is replacing it")
	}
	leaf, err := i.root.sign(names, public, now, i.ttl)
	if err != nil {
		return model.SignedLeaf{}, err
	}
	return model.SignedLeaf{
		SerialNumber: Hex(leaf.Serial.Bytes()),
		CertPEM:      EncodeCert(leaf.DER) + i.chain,
		ServiceURI:   names.URIs[0].String(),
		ValidAfter:   leaf.NotBefore,
		ValidBefore:  leaf.NotAfter,
		RootID:       i.rootID,
	}, nil
}
