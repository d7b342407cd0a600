// Package link is the one kind of connection between agents: TCP or a WebSocket,
// then TLS 1.3 under each side's own key, then a handshake that exchanges join
// proofs, then multiplexed streams.
//
// The package establishes who is at the other end and what it has proved. What
// that is worth is for its callers to decide.
package link

import (
	"net"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// Route is where servers offer the link as a WebSocket on their HTTP(S) port.
const Route = "/v1/link"

// RouteHeader is on every answer that an agent gives on Route, so that a dialer
// can tell an agent's refusal from an ingress's. Its value is the agent's role.
const RouteHeader = "X-Legate-Link"

const (
	// protocol names the handshake and the streams, in ALPN and as the WebSocket's subprotocol.
	protocol = "legate.link.v1"

	pingInterval = time.Second
	// MaxSilence is how long a link may be silent before it is dropped.
	MaxSilence = 4 * time.Second
)

// Peer is the admitted agent at the other end of a link.
type Peer struct {
	ID    string
	Name  string
	Role  model.AgentRole
	Proof model.Proof // how it joined
}

// PeerOf returns who is at the other end of conn, if that is a stream of a link.
func PeerOf(conn net.Conn) (Peer, bool) {
	stream, ok := conn.(*Stream)
	if !ok {
		return Peer{}, false
	}
	return stream.Peer(), true
}

// Settings are the cluster's choices that a node which came by a join token takes over.
type Settings struct {
	Datacenter             string
	PrimaryDatacenter      string
	Domain                 string
	ACLEnabled             bool
	ACLDefaultPolicy       string
	ACLDownPolicy          string
	ACLKeyListPolicy       bool
	DefaultIntentionPolicy string
	MeshEnabled            bool
}
