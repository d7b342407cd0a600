package link

import (
	"errors"

	"github.com/legate-mesh/legate/internal/model"
)

// After TLS, the handshake is four frames:
//
//	dialer   → greeting  who it is, with its proofs
//	acceptor → greeting  the same
//	dialer   → Request   only if it trusts the acceptor
//	acceptor → Welcome   or a refusal
//
// So an acceptor spends no token on a dialer that then walks away, and an agent
// token goes only to a server that has proved itself.

type greeting struct {
	Profile model.Profile `cbor:"1,keyasint"`
	Proofs  proofs        `cbor:"2,keyasint"`
}

// Purpose says what a dialer wants the connection for.
type Purpose uint8

// The purposes.
const (
	ForLink  Purpose = iota + 1 // streams, with a server
	ForRaft                     // one of Raft's own connections, between servers
	ForTrade                    // only to swap the addresses of servers, with a client
	ForJoin                     // only to be admitted by a server, and hear its Welcome
)

// Request is a dialer's last word in a handshake.
type Request struct {
	Purpose Purpose `cbor:"1,keyasint"`
	// NeedLeader asks a server that has lost its leader to refuse, because the
	// dialer has a link already and wants only a better one.
	NeedLeader  bool     `cbor:"2,keyasint,omitempty"`
	AutoEncrypt bool     `cbor:"3,keyasint,omitempty"`
	AgentToken  string   `cbor:"4,keyasint,omitempty"` // with AutoEncrypt
	Servers     []string `cbor:"5,keyasint,omitempty"` // with ForTrade: cluster addresses
	// Returning says that the dialer has joined before, so that a server which
	// does not know its key should ask the leader.
	Returning bool `cbor:"6,keyasint,omitempty"`
	// Adopts says that the dialer will take over the Settings, its datacenter among them.
	Adopts bool `cbor:"7,keyasint,omitempty"`
}

// Welcome is an acceptor's last word.
type Welcome struct {
	Profile  model.Profile `cbor:"1,keyasint"`
	Proof    model.Proof   `cbor:"2,keyasint,omitempty"` // how the dialer joined
	Settings Settings      `cbor:"3,keyasint,omitzero"`
	Servers  []string      `cbor:"4,keyasint,omitempty"` // cluster addresses
	// Leaderless says that the server has been without a leader for a while.
	Leaderless bool `cbor:"5,keyasint,omitempty"`
	// Reached is the acceptor's end of the connection. If it is not what the
	// dialer connected to, something stands between them.
	Reached string `cbor:"6,keyasint,omitempty"`
}

type verdict struct {
	Welcome Welcome  `cbor:"1,keyasint,omitzero"`
	Refusal *Refusal `cbor:"2,keyasint,omitempty"`
}

// Refusal is an error as it crosses a link, and as the other end returns it.
type Refusal struct {
	Kind    model.ErrorKind `cbor:"1,keyasint"`
	Message string          `cbor:"2,keyasint"`
}

// Refuse returns err as a Refusal, or nil for nil.
func Refuse(err error) *Refusal {
	if err == nil {
		return nil
	}
	return &Refusal{Kind: model.KindOf(err), Message: err.Error()}
}

func (r *Refusal) Error() string { return r.Message }

// Unwrap lets model.KindOf see the refusal's kind.
func (r *Refusal) Unwrap() error { return model.Errorf(r.Kind, "%s", r.Message) }

// IsRefusal reports whether err is the word of an agent, and not a failure to reach one.
func IsRefusal(err error) bool {
	_, ok := errors.AsType[*Refusal](err)
	return ok
}

// Self is this agent, as both ends of a handshake need it.
type Self struct {
	Identity *Identity
	Secrets  Secrets
	Profile  func() model.Profile
}
