package model

import (
	"strings"
	"time"
)

// The defaults of a join token.
const (
	DefaultJoinTokenTTL  = 24 * time.Hour
	DefaultJoinTokenUses = 1
)

// JoinToken is what the cluster stores of a join token: never its secret.
type JoinToken struct {
	ID             string    `cbor:"1,keyasint"`
	Key            PublicKey `cbor:"2,keyasint" json:"-"`
	Role           AgentRole `cbor:"3,keyasint"`
	Node           string    `cbor:"4,keyasint,omitempty"` // the one name that it admits; empty for any free name
	Uses           int       `cbor:"5,keyasint"`
	Used           int       `cbor:"6,keyasint,omitempty"`
	CreateTime     time.Time `cbor:"7,keyasint"`
	ExpirationTime time.Time `cbor:"8,keyasint"`
	Revoked        bool      `cbor:"9,keyasint,omitempty" json:"-"`
	Indexes
}

// JoinTokenID returns the public name of the join token with this key.
func JoinTokenID(key PublicKey) string { return key.String()[:joinTokenIDLength] }

const joinTokenIDLength = 16

// IsJoinTokenID reports whether s has the form of a join token's ID.
func IsJoinTokenID(s string) bool {
	return len(s) == joinTokenIDLength && strings.Trim(s, "0123456789abcdefABCDEF") == ""
}

// Names reports whether the token was made for the node name.
func (t *JoinToken) Names(name string) bool { return t.Node != "" && strings.EqualFold(t.Node, name) }

// Admits returns why the token cannot bring in a new node at now, or nil.
func (t *JoinToken) Admits(p *Profile, now time.Time) error {
	const cure = "make a new one with legate join-token create"
	switch {
	case t.Revoked:
		return Denied("join token %s was revoked: %s", t.ID, cure)
	case !now.Before(t.ExpirationTime):
		return Denied("join token %s expired at %s: %s", t.ID, t.ExpirationTime.UTC().Format(time.RFC3339), cure)
	case t.Used >= t.Uses:
		return Denied("join token %s is spent, already used by %d of the %d nodes that it admits: %s", t.ID, t.Used, t.Uses, cure)
	case t.Role != p.Role:
		return Denied("join token %s has the wrong role: it admits a %s, and this agent is a %s: %s -role %s", t.ID, t.Role, p.Role, cure, p.Role)
	case t.Node != "" && !t.Names(p.Node.Node):
		return Denied("join token %s admits only the node name %q, not %q: start the agent with -node %s", t.ID, t.Node, p.Node.Node, t.Node)
	}
	return nil
}

// JoinTokenRequest asks for a join token. Every field is optional.
type JoinTokenRequest struct {
	Address string // where the node dials; by default the leader's cluster port
	CACert  string // PEM: the CA of an ingress that the system's roots do not cover
	Role    AgentRole
	Node    string
	TTL     Duration
	Uses    int
}

// Normalize fills in the defaults.
func (r *JoinTokenRequest) Normalize() {
	if r.Role == "" {
		r.Role = RoleClient
	}
	if r.TTL == 0 {
		r.TTL = Duration(DefaultJoinTokenTTL)
	}
	if r.Uses == 0 {
		r.Uses = DefaultJoinTokenUses
	}
}

// Validate checks a normalized request, except for its address and CA.
func (r *JoinTokenRequest) Validate() error {
	switch {
	case r.TTL < 0:
		return Invalid("TTL must be positive")
	case r.Uses < 0:
		return Invalid("Uses must be at least 1")
	case len(r.Node) > maxNodeNameLength:
		return Invalid("Node is longer than %d bytes", maxNodeNameLength)
	}
	if err := r.Role.Validate(); err != nil {
		return err
	}
	return ValidateName("Node", r.Node)
}

// IssuedJoinToken is a new join token, with the text that is shown only once.
type IssuedJoinToken struct {
	JoinToken
	Token      string
	Address    string
	ACLEnabled bool // without ACLs, an ingress that carries nodes exposes the whole API
}
