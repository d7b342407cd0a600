package forward

import (
	"errors"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/tunnel"
)

// A stream of link.KindTunnel starts with a message one way and an answer the
// other. The tunnel's frames follow. Fields keep their numbers.

type message struct {
	Call Call `cbor:"1,keyasint,omitzero"`
	// Find, in place of a call, asks a server for its sighting of the node with this ID.
	Find string `cbor:"2,keyasint,omitempty"`
}

// Call is a request with who made it.
type Call struct {
	Request  tunnel.Request `cbor:"1,keyasint"`
	Token    string         `cbor:"2,keyasint,omitempty"` // the secret, only as far as the first server
	Accessor string         `cbor:"3,keyasint,omitempty"`
	Entry    string         `cbor:"4,keyasint,omitempty"` // the node at which it entered
	Source   string         `cbor:"5,keyasint,omitempty"` // the caller's address, by that node's word
	Order    *Order         `cbor:"6,keyasint,omitempty"` // from the first server on
}

// Order is a server's word on where a call goes, and on what its token may write.
type Order struct {
	NodeID        string `cbor:"1,keyasint"`
	Node          string `cbor:"2,keyasint"`
	Instance      string `cbor:"3,keyasint,omitempty"` // a service ID, unless the target is the node itself
	Service       string `cbor:"4,keyasint,omitempty"` // that instance's name as the catalog spells it, or a relay's source
	WritesNode    bool   `cbor:"5,keyasint,omitempty"`
	WritesService bool   `cbor:"6,keyasint,omitempty"`
}

type answer struct {
	Refusal *tunnel.Refusal `cbor:"1,keyasint,omitempty"`
	Opened  Opened          `cbor:"2,keyasint,omitzero"`
}

// Opened is the target's account of a tunnel.
type Opened struct {
	Node       string `cbor:"1,keyasint"`
	Advertises string `cbor:"2,keyasint,omitempty"`
	Dialled    string `cbor:"3,keyasint,omitempty"` // empty after a check
	// NeedsNode says that service:write would not have been enough.
	NeedsNode bool `cbor:"4,keyasint,omitempty"`
}

// sighting is what a server knows of its own link with a node.
type sighting struct {
	Linked  bool          `cbor:"1,keyasint,omitempty"`
	Silence time.Duration `cbor:"2,keyasint,omitempty"`
}

// refusalOf gives any error of an opening a fault.
func refusalOf(err error) *tunnel.Refusal {
	if refusal, ok := errors.AsType[*tunnel.Refusal](err); ok {
		return refusal
	}
	if model.KindOf(err) == model.KindDenied {
		return &tunnel.Refusal{Fault: tunnel.Denied, Message: err.Error()} // in Consul's words
	}
	return &tunnel.Refusal{Fault: tunnel.Unreachable, Message: err.Error()}
}
