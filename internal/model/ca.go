package model

import (
	"cmp"
	"net/netip"
	"time"
)

// Errors that stand in for the roots and for any leaf.
var (
	ErrMeshOff = Refused("Connect must be enabled in order to use this endpoint: the service mesh is off; set connect.enabled = true on the servers and restart them")
	ErrNoCA    = NotApplied("the mesh's CA is not ready: the servers make it as soon as they have a leader")
)

// CARoots is the public side of the mesh's CA, which every agent may hold.
type CARoots struct {
	Disabled    bool      // the leader runs with connect.enabled = false
	TrustDomain string    // empty until the first root is made
	Roots       []*CARoot // oldest first; the last is the active one
}

// Active returns the root that signs new leaves, or nil before there is one.
func (r CARoots) Active() *CARoot {
	if len(r.Roots) == 0 {
		return nil
	}
	return r.Roots[len(r.Roots)-1]
}

// Err returns why the mesh cannot be used, or nil.
func (r CARoots) Err() error {
	switch {
	case r.Disabled:
		return ErrMeshOff
	case len(r.Roots) == 0:
		return ErrNoCA
	}
	return nil
}

// CARoot is a trusted root certificate.
type CARoot struct {
	ID        string // the certificate's fingerprint
	Cert      string // PEM
	NotBefore time.Time
	NotAfter  time.Time
	// CrossCert is this root's key and name, signed by the root CrossSignedBy.
	// With it, a peer that has not yet heard of this root accepts its leaves.
	CrossCert     string `cbor:",omitempty"`
	CrossSignedBy string `cbor:",omitempty"`
	// RenewWithin is the time over which agents spread their move to this root.
	RenewWithin time.Duration `cbor:",omitempty"`
	// RetireAt is set once a newer root is active: by then every leaf of this one has expired.
	RetireAt time.Time `cbor:",omitzero"`
	Indexes
}

// CAPrivate is the side of the mesh's CA that never leaves the servers.
type CAPrivate struct {
	Settings CASettings
	Key      string // the active root's, as PEM
	// LongestLeafTTL is the longest lifetime that the active root has given to leaves.
	LongestLeafTTL time.Duration
	Indexes
}

// BuiltInCA is the name of the only CA provider.
const BuiltInCA = "consul"

// CASettings configures the CA. It is the Config of the configuration route.
type CASettings struct {
	LeafCertTTL time.Duration
	RootCertTTL time.Duration
	// IntermediateCertTTL is only stored: the root signs leaves itself.
	IntermediateCertTTL time.Duration
	PrivateKeyType      string
	PrivateKeyBits      int
	// RootCert is a root certificate of the operator's own, as PEM.
	RootCert string
	// CSRMaxPerSecond and CSRMaxConcurrent limit signing. Zero is no limit.
	CSRMaxPerSecond  float64
	CSRMaxConcurrent int
	// TestState is shown as the configuration's State, as Consul's client expects.
	TestState map[string]string
}

// CAChange is the settings together with what counts only while they are being
// set: connect.ca_config at the first start, or the Config of a later request.
type CAChange struct {
	CASettings
	ClusterID  string // names the trust domain, for good
	PrivateKey string // the key of the next root, as PEM
	Rotate     bool   // make a new root even though nothing else calls for one
	// ForceWithoutCrossSigning lets a rotation go ahead when the old root cannot vouch for the new.
	ForceWithoutCrossSigning bool `key:"-"`

	// Consul's own configuration carries these. They change nothing.
	RotationPeriod time.Duration
	SkipValidate   bool
}

// MinLeafCertTTL leaves time to renew, given that certificates count in whole seconds.
const MinLeafCertTTL = 3 * time.Second

const (
	year           = 365 * 24 * time.Hour
	maxLeafCertTTL = year
	maxRootCertTTL = 100 * year
)

// Normalize fills in the default lifetimes.
func (s *CASettings) Normalize() {
	s.LeafCertTTL = cmp.Or(s.LeafCertTTL, 72*time.Hour)
	s.IntermediateCertTTL = cmp.Or(s.IntermediateCertTTL, year)
	s.RootCertTTL = cmp.Or(s.RootCertTTL, 10*year)
}

// Validate checks a normalized change, apart from its keys and certificates.
func (c *CAChange) Validate() error {
	switch {
	case c.LeafCertTTL < MinLeafCertTTL || c.LeafCertTTL > maxLeafCertTTL:
		return Invalid("LeafCertTTL is %s: it must be between %s and 8760h", c.LeafCertTTL, MinLeafCertTTL)
	case c.RootCertTTL < 3*c.LeafCertTTL || c.RootCertTTL > maxRootCertTTL:
		return Invalid("RootCertTTL is %s: it must be at least 3 times LeafCertTTL (%s), and at most 876000h", c.RootCertTTL, c.LeafCertTTL)
	case c.IntermediateCertTTL < 0:
		return Invalid("IntermediateCertTTL must not be negative")
	case !(c.CSRMaxPerSecond >= 0 && c.CSRMaxPerSecond <= 1e9): // also refuses NaN
		return Invalid("CSRMaxPerSecond must be between 0, which is no limit, and 1000000000")
	case c.CSRMaxConcurrent < 0:
		return Invalid("CSRMaxConcurrent must not be negative: 0 is no limit")
	case c.ClusterID != "" && !IsID(c.ClusterID):
		return Invalid("ClusterID %q is not a UUID", c.ClusterID)
	}
	return nil
}

// SignRequest asks the leader for a service's certificate. The private key stays with the agent.
type SignRequest struct {
	Service   string
	PublicKey []byte // PKIX, DER
	Token     string
}

// AgentSignRequest asks the leader for the certificate that a client shows
// on its HTTPS port under auto_encrypt. The node's key says whose it is.
type AgentSignRequest struct {
	PublicKey []byte // PKIX, DER
	DNSNames  []string
	IPs       []netip.Addr
}

// SignedLeaf is the leader's answer to a request for a certificate.
type SignedLeaf struct {
	SerialNumber string
	CertPEM      string // the leaf, then the cross certificates that lead to older roots
	ServiceURI   string
	ValidAfter   time.Time
	ValidBefore  time.Time
	RootID       string
	RootsIndex   uint64 // of the roots when it was signed
}
