// Package discovery finds where things are: nodes, the healthy instances of a
// service, and what a prepared query returns. DNS stands on it.
package discovery

import (
	"net/netip"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
)

// Kind says what a Lookup's name is the name of.
type Kind string

// The kinds of lookup.
const (
	Node      Kind = "node"    // one Instance, with no Service
	Service   Kind = "service" // the instances, healthy or not
	Mesh      Kind = "connect" // those that accept mesh connections for the service
	Ingress   Kind = "ingress" // the ingress gateways that lead to the service
	VirtualIP Kind = "virtual" // the service's address in Found.IP
	Query     Kind = "query"   // what a prepared query returns, in its order
	Address   Kind = "address" // the nodes and services at an IP address
)

// Lookup is one question.
type Lookup struct {
	Kind Kind
	Name string
	// Client is the asker's address, which a query with Near = "_ip" prefers.
	Client netip.Addr
}

// Found is what a token may see of the answer to a Lookup. It is shared, and
// must not be changed.
type Found struct {
	Instances []model.Instance
	IP        netip.Addr
	// Service and TTL are those of a prepared query. TTL is nil unless it sets one.
	Service string
	TTL     *time.Duration
	// HasChildren says that some node's name ends in a dot and the name asked for.
	HasChildren bool

	// Revision lets the asker skip the work next time. When it equals the one
	// that was passed in, nothing has changed and nothing else is filled in.
	Revision Revision `json:"-" cbor:"-"`
}

// Revision names the state and the rights that an answer came from. The zero
// Revision names none: such an answer must not be kept.
type Revision struct {
	Index  uint64
	Rights *acl.Authorizer
}
