package model

import (
	"encoding/hex"
	"net/netip"
	"reflect"
	"time"
)

// AgentRole is what an agent is to the cluster.
type AgentRole string

// The roles.
const (
	RoleClient AgentRole = "client"
	RoleServer AgentRole = "server"
)

// Validate refuses an unknown role.
func (r AgentRole) Validate() error {
	if r != RoleClient && r != RoleServer {
		return Invalid("Role %.40q is unknown: use client or server", string(r))
	}
	return nil
}

// Proof is what a node showed when it joined. From then on its key is its credential.
type Proof string

// The proofs. The zero Proof is that of a node which has only its key to show.
const (
	ProofJoinToken  Proof = "join-token"
	ProofSecret     Proof = "secret"      // the encrypt key and the operator's certificate, as far as they are configured
	ProofAgentToken Proof = "agent-token" // auto_encrypt
	ProofManagement Proof = "management"  // the initial_management token
	ProofNone       Proof = "none"        // the cluster admits anyone
)

// PublicKey is the Ed25519 key of a node or of a join token.
type PublicKey [32]byte

// IsZero reports whether there is no key.
func (k PublicKey) IsZero() bool { return k == PublicKey{} }

func (k PublicKey) String() string { return hex.EncodeToString(k[:]) }

// MarshalText writes the key in hexadecimal.
func (k PublicKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (k *PublicKey) UnmarshalText(text []byte) error {
	raw, err := hex.DecodeString(string(text))
	if err != nil || len(raw) != len(k) {
		return Invalid("%.80q is not a public key", text)
	}
	*k = PublicKey(raw)
	return nil
}

// MemberStatus says whether a member is with the cluster. The numbers are Consul's.
type MemberStatus int

// The statuses.
const (
	MemberAway   MemberStatus = 0 // gone for so long that it is no longer listed; its key still counts
	MemberAlive  MemberStatus = 1
	MemberLeft   MemberStatus = 3
	MemberFailed MemberStatus = 4
)

// InCatalog reports whether a member with this status has a node in the catalog.
func (s MemberStatus) InCatalog() bool { return s == MemberAlive || s == MemberFailed }

// Profile is what an agent says about itself.
type Profile struct {
	Node        Node      `cbor:"1,keyasint"` // as it is entered in the catalog
	Role        AgentRole `cbor:"2,keyasint"`
	ClusterPort uint16    `cbor:"3,keyasint,omitempty"`
	ServerPort  uint16    `cbor:"4,keyasint,omitempty"` // names a server in status and operator routes
	ReadReplica bool      `cbor:"5,keyasint,omitempty"`
	Expect      int       `cbor:"6,keyasint,omitempty"` // bootstrap_expect
	ACLs        bool      `cbor:"7,keyasint,omitempty"`
	Version     string    `cbor:"8,keyasint,omitempty"` // Legate's
	APIVersion  string    `cbor:"9,keyasint,omitempty"` // the Consul release that it speaks
}

const maxNodeNameLength = 255

// Validate checks a profile that came from another agent.
func (p *Profile) Validate() error {
	if !IsID(p.Node.ID) {
		return Invalid("node ID %.40q is not a UUID", p.Node.ID)
	}
	if len(p.Node.Node) > maxNodeNameLength {
		return Invalid("node name %.40q is longer than %d bytes", p.Node.Node, maxNodeNameLength)
	}
	if _, err := netip.ParseAddr(p.Node.Address); err != nil {
		return Invalid("the advertised address %.60q is not an IP address", p.Node.Address)
	}
	if err := p.Role.Validate(); err != nil {
		return err
	}
	return p.Node.Validate()
}

// SameAs reports whether two profiles say the same.
func (p *Profile) SameAs(other *Profile) bool { return reflect.DeepEqual(p.plain(), other.plain()) }

// plain gives empty values one spelling.
func (p *Profile) plain() Profile {
	plain := *p
	plain.Node.Indexes = Indexes{}
	if len(plain.Node.Meta) == 0 {
		plain.Node.Meta = nil
	}
	if len(plain.Node.TaggedAddresses) == 0 {
		plain.Node.TaggedAddresses = nil
	}
	return plain
}

// ClusterAddress returns where other agents dial this one.
func (p *Profile) ClusterAddress() string { return p.address(p.ClusterPort) }

func (p *Profile) address(port uint16) string {
	ip, _ := netip.ParseAddr(p.Node.Address) // Validate has parsed it
	return netip.AddrPortFrom(ip, port).String()
}

// Server describes the agent for the roster of servers.
func (p *Profile) Server(status MemberStatus) Server {
	return Server{
		ID: p.Node.ID, Name: p.Node.Node, Address: p.address(p.ServerPort), Status: status,
		ReadReplica: p.ReadReplica, Version: p.APIVersion, Meta: p.Node.Meta,
	}
}

// Member is an agent that the cluster has admitted.
type Member struct {
	Profile Profile `cbor:"1,keyasint"`
	// Key is zero for a member that is known only from a restored snapshot.
	Key       PublicKey    `cbor:"2,keyasint"`
	Proof     Proof        `cbor:"3,keyasint,omitempty"`
	NameFixed bool         `cbor:"4,keyasint,omitempty"` // its join token was for this name alone
	Status    MemberStatus `cbor:"5,keyasint"`
	Since     time.Time    `cbor:"6,keyasint"` // when Status last changed
}

// ID returns the member's node ID.
func (m *Member) ID() string { return m.Profile.Node.ID }

// Name returns the member's node name.
func (m *Member) Name() string { return m.Profile.Node.Node }

// IsServer reports whether the member has the server role.
func (m *Member) IsServer() bool { return m.Profile.Role == RoleServer }

// Server is one entry in the roster of servers, which Raft's membership follows.
type Server struct {
	ID          string
	Name        string
	Address     string // the advertised address with ports.server
	Status      MemberStatus
	ReadReplica bool
	Version     string // the Consul release that it speaks
	Meta        map[string]string
}

// ClusterCA signs the certificates by which nodes know their servers. It has
// nothing to do with the mesh's CA.
type ClusterCA struct {
	Certificate []byte `cbor:"1,keyasint"` // DER
	Seed        []byte `cbor:"2,keyasint"` // of its Ed25519 key
}
