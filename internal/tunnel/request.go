// Package tunnel is one TCP connection carried from a caller to a node's agent:
// what a caller asks for, the frames that the two ends exchange, and the
// passing on of those frames by the agents between them.
//
// The two ends grant each other room to send, and always read what arrives. So
// a stalled reader blocks no hop, and pings and the reason for a cut get through.
package tunnel

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
)

// The routes, on every agent's HTTP(S) port, and their WebSocket's subprotocol.
const (
	ForwardRoute = "/v1/forward"
	RelayRoute   = "/v1/relay"
	Protocol     = "legate.tunnel.v1"
)

// The headers of an agent's answer.
const (
	FaultHeader   = "X-Legate-Fault"        // on a refusal: its Fault
	AddressHeader = "X-Legate-Node-Address" // on a success: what the target's node advertises
)

// maxName bounds each name in a request.
const maxName = 1024

// Request is a forward to a port of a node or a service, or a mesh relay to one
// instance on a node. It crosses the link, so its fields keep their numbers.
type Request struct {
	Node    string `cbor:"1,keyasint,omitempty"`
	Service string `cbor:"2,keyasint,omitempty"`
	Port    uint16 `cbor:"3,keyasint,omitempty"`

	// Source is the service that a relay's caller acts as. A forward has none.
	Source   string `cbor:"4,keyasint,omitempty"`
	Instance string `cbor:"5,keyasint,omitempty"` // a service ID on Node

	// Check asks only whether the tunnel would be allowed. Nothing is dialled.
	Check bool `cbor:"6,keyasint,omitempty"`
	// Patient waits a few seconds for a link that is being made again.
	Patient bool `cbor:"7,keyasint,omitempty"`
}

// IsRelay reports whether the request is for a mesh relay.
func (r Request) IsRelay() bool { return r.Source != "" }

// Target names what is asked for, as the command line does.
func (r Request) Target() string {
	if r.Service != "" {
		return "service/" + r.Service
	}
	return "node/" + r.Node
}

// Route returns the path that serves the request.
func (r Request) Route() string {
	if r.IsRelay() {
		return RelayRoute
	}
	return ForwardRoute
}

// Query returns the request as its route's parameters.
func (r Request) Query() url.Values {
	query := url.Values{}
	for name, value := range map[string]string{"node": r.Node, "service": r.Service, "source": r.Source, "instance": r.Instance} {
		if value != "" {
			query.Set(name, value)
		}
	}
	if r.Port != 0 {
		query.Set("port", strconv.Itoa(int(r.Port)))
	}
	for name, set := range map[string]bool{"check": r.Check, "patient": r.Patient} {
		if set {
			query.Set(name, "true")
		}
	}
	return query
}

// Validate checks that the request is of one kind, and whole.
func (r Request) Validate() error {
	switch {
	case max(len(r.Node), len(r.Service), len(r.Source), len(r.Instance)) > maxName:
		return fmt.Errorf("a name is longer than %d bytes", maxName)
	case r.IsRelay() && (r.Node == "" || r.Instance == "" || r.Service != "" || r.Port != 0):
		return errors.New("a relay needs ?source, ?node and ?instance, and takes no service or port")
	case !r.IsRelay() && ((r.Node == "") == (r.Service == "") || r.Port == 0 || r.Instance != ""):
		return errors.New("a forward needs ?port, and one of ?node and ?service")
	}
	return nil
}
