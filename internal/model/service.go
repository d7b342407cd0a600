package model

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

// The parts of a service that have the same shape here as in Consul's client.
type (
	ServiceKind    = api.ServiceKind
	ServiceAddress = api.ServiceAddress
	ServicePorts   = api.ServicePorts
	Weights        = api.AgentWeights
	Proxy          = api.AgentServiceConnectProxyConfig
	Upstream       = api.Upstream
)

// ServerService is the name and ID under which every server is in the catalog.
const ServerService = "consul"

// Service is one instance of a service on a node. Its name matches in any
// letter case.
type Service struct {
	Kind              ServiceKind               `cbor:"1,keyasint,omitempty" json:",omitempty"`
	ID                string                    `cbor:"2,keyasint"`
	Service           string                    `cbor:"3,keyasint"`
	Tags              []string                  `cbor:"4,keyasint"`
	Address           string                    `cbor:"5,keyasint,omitempty"`
	TaggedAddresses   map[string]ServiceAddress `cbor:"6,keyasint,omitempty" json:",omitempty"`
	Meta              map[string]string         `cbor:"7,keyasint,omitempty"`
	Port              int                       `cbor:"8,keyasint,omitempty"`
	Ports             ServicePorts              `cbor:"9,keyasint,omitempty" json:",omitempty"`
	SocketPath        string                    `cbor:"10,keyasint,omitempty" json:",omitempty"`
	Weights           Weights                   `cbor:"11,keyasint"`
	EnableTagOverride bool                      `cbor:"12,keyasint,omitempty"`
	Locality          *Locality                 `cbor:"13,keyasint,omitempty" json:",omitempty" bexpr:"-"`
	Proxy             Proxy                     `cbor:"14,keyasint,omitzero"`
	Connect           Connect                   `cbor:"15,keyasint,omitzero"`
	AI                *api.AgentServiceAI       `cbor:"16,keyasint,omitempty" json:",omitempty" bexpr:"-"`
	Indexes
}

// Connect says whether a service speaks the mesh's protocol itself.
type Connect struct {
	Native bool `json:",omitempty"`
}

// MeshName returns the name for which this instance accepts mesh connections:
// a sidecar's destination, a native service's own name, or "".
func (s *Service) MeshName() string {
	switch {
	case s.Kind == api.ServiceKindConnectProxy:
		return s.Proxy.DestinationServiceName
	case s.Connect.Native:
		return s.Service
	}
	return ""
}

// HasTag reports whether the service carries tag, in any letter case.
func (s *Service) HasTag(tag string) bool {
	return slices.ContainsFunc(s.Tags, func(t string) bool { return strings.EqualFold(t, tag) })
}

// DefaultPort returns Port, or the default among the named ports.
func (s *Service) DefaultPort() int {
	for _, p := range s.Ports {
		if p.Default && s.Port == 0 {
			return p.Port
		}
	}
	return s.Port
}

// Normalize fills in defaults and gives empty values one spelling, so that a
// service is deeply equal to its stored copy.
func (s *Service) Normalize() {
	if s.ID == "" {
		s.ID = s.Service
	}
	if s.Tags == nil {
		s.Tags = []string{}
	}
	if s.Weights == (Weights{}) {
		s.Weights = Weights{Passing: 1, Warning: 1}
	}
	if len(s.Meta) == 0 {
		s.Meta = nil
	}
	if len(s.TaggedAddresses) == 0 {
		s.TaggedAddresses = nil
	}
	if len(s.Ports) == 0 {
		s.Ports = nil
	}
	if s.Kind != api.ServiceKindTypical {
		s.Proxy = normalProxy(s.Proxy)
	}
}

// normalProxy passes p through JSON, which gives its free-form config the
// same Go types whether it came from HCL, JSON or the Raft log.
func normalProxy(p Proxy) Proxy {
	var normal Proxy
	if data, err := json.Marshal(p); err != nil || json.Unmarshal(data, &normal) != nil {
		return p
	}
	return normal
}

// Instance is a service with its node and all the checks that decide its
// health: the node's first, then its own.
type Instance struct {
	Node    *Node
	Service *Service
	Checks  []*Check
}

// Address returns the service's own address, or else its node's.
func (i Instance) Address() string {
	if i.Service.Address != "" {
		return i.Service.Address
	}
	return i.Node.Address
}

// Status returns the worst status among the instance's checks.
func (i Instance) Status() Status { return WorstStatus(i.Checks) }

// isAnyAddress reports whether address is 0.0.0.0 or ::, which nobody can dial.
func isAnyAddress(address string) bool {
	ip, err := netip.ParseAddr(strings.Trim(address, "[]"))
	return err == nil && ip.IsUnspecified()
}
