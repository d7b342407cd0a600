package model

import (
	"cmp"
	"fmt"
	"net"
	"reflect"
	"strconv"
	"strings"

	"github.com/hashicorp/consul/api"
)

const maxPort = 65535

// Validate checks a normalized service. Each error names the field.
func (s *Service) Validate() error {
	if s.Service == "" {
		return Invalid("Missing service name: set Name (Service in a catalog registration)")
	}
	if isAnyAddress(s.Address) {
		return Invalid("Invalid service address: Address %q cannot be dialled; leave it empty to use the node's", s.Address)
	}
	if err := s.Ports.Validate(); err != nil {
		return Invalid("Invalid Ports: %w", err)
	}
	if s.Port != 0 && len(s.Ports) > 0 {
		return Invalid("Port and Ports cannot both be set: keep one")
	}
	for _, p := range s.Ports {
		if err := validatePort("Ports.Port", p.Port); err != nil {
			return err
		}
	}
	for tag, address := range s.TaggedAddresses {
		if err := validatePort("TaggedAddresses."+tag+".Port", address.Port); err != nil {
			return err
		}
	}
	if w := s.Weights; w.Passing < 1 || w.Warning < 0 || w.Passing > maxPort || w.Warning > maxPort {
		return Invalid("Invalid Weights: Passing must be 1 to %d and Warning 0 to %[1]d, not %d and %d", maxPort, w.Passing, w.Warning)
	}
	return cmp.Or(
		ValidateName("ID", s.ID),
		ValidateName("Name", s.Service),
		validatePort("Port", s.Port),
		ValidateMeta("Meta", s.Meta, true),
		s.validateKind(),
	)
}

func validatePort(field string, port int) error {
	if port < 0 || port > maxPort {
		return Invalid("%s %d is out of range: use 0 to %d", field, port, maxPort)
	}
	return nil
}

func (s *Service) validateKind() error {
	switch s.Kind {
	case api.ServiceKindTypical:
		if s.Proxy.DestinationServiceName != "" || len(s.Proxy.Upstreams) > 0 {
			return Invalid(`Proxy is only for a proxy: set Kind to "connect-proxy", or move it into Connect.SidecarService`)
		}
		return nil
	case api.ServiceKindConnectProxy:
		return s.validateSidecar()
	case api.ServiceKindMeshGateway, api.ServiceKindTerminatingGateway, api.ServiceKindIngressGateway, api.ServiceKindAPIGateway:
		if s.Proxy.DestinationServiceName != "" || s.Proxy.DestinationServiceID != "" || len(s.Proxy.Upstreams) > 0 {
			return Invalid("Proxy.DestinationServiceName, Proxy.DestinationServiceID and Proxy.Upstreams are invalid for Kind %q", s.Kind)
		}
		return nil
	}
	return Invalid("Kind %q is unknown: leave it empty, or use connect-proxy, mesh-gateway, terminating-gateway, ingress-gateway or api-gateway", s.Kind)
}

func (s *Service) validateSidecar() error {
	p := &s.Proxy
	switch {
	case p.DestinationServiceName == "":
		return Invalid("Proxy.DestinationServiceName must be non-empty for Connect proxy services")
	case p.DestinationServiceName == "*":
		return Invalid("Proxy.DestinationServiceName must not be a wildcard for Connect proxy services")
	case s.DefaultPort() == 0 && s.SocketPath == "":
		return Invalid("Port or SocketPath must be set for a connect-proxy")
	case s.Connect.Native:
		return Invalid("A Proxy cannot also be Connect Native: unset Connect.Native")
	case p.Mode != api.ProxyModeDefault && p.Mode != api.ProxyModeDirect && p.Mode != api.ProxyModeTransparent:
		return Invalid(`Proxy.Mode %q is unknown: use "direct" or "transparent"`, p.Mode)
	}
	for i, path := range p.Expose.Paths {
		field := fmt.Sprintf("Proxy.Expose.Paths[%d]", i)
		if path.Path == "" {
			return Invalid("%s.Path must not be empty", field)
		}
		if err := cmp.Or(validatePort(field+".ListenerPort", path.ListenerPort), validatePort(field+".LocalPathPort", path.LocalPathPort)); err != nil {
			return err
		}
	}
	return cmp.Or(
		ValidateName("Proxy.DestinationServiceName", p.DestinationServiceName),
		validatePort("Proxy.LocalServicePort", p.LocalServicePort),
		validateUpstreams(p.Upstreams),
	)
}

func validateUpstreams(upstreams []Upstream) error {
	listeners := make(map[string]int, len(upstreams))
	for i, u := range upstreams {
		field := fmt.Sprintf("Proxy.Upstreams[%d]", i)
		switch {
		case u.DestinationType != "" && u.DestinationType != api.UpstreamDestTypeService && u.DestinationType != api.UpstreamDestTypePreparedQuery:
			return Invalid(`%s.DestinationType %q is unknown: use "service" or "prepared_query"`, field, u.DestinationType)
		case strings.TrimSpace(u.DestinationName) == "":
			return Invalid("%s.DestinationName must not be empty", field)
		case u.LocalBindPort != 0 && u.LocalBindSocketPath != "":
			return Invalid("%s: only one of LocalBindPort and LocalBindSocketPath may be set", field)
		case u.LocalBindPort == 0 && u.LocalBindSocketPath == "":
			if u.CentrallyConfigured {
				continue
			}
			return Invalid("%s.LocalBindPort or LocalBindSocketPath must be set", field)
		}
		if err := validatePort(field+".LocalBindPort", u.LocalBindPort); err != nil {
			return err
		}
		listener := cmp.Or(u.LocalBindSocketPath, net.JoinHostPort(cmp.Or(u.LocalBindAddress, "127.0.0.1"), strconv.Itoa(u.LocalBindPort)))
		if first, taken := listeners[listener]; taken {
			return Invalid("%s.LocalBindPort: upstreams cannot contain duplicates by local bind address and port; Upstreams[%d] has %s too", field, first, listener)
		}
		listeners[listener] = i
	}
	return nil
}

// SameAs reports whether two normalized services differ in nothing but their indexes.
func (s *Service) SameAs(other *Service) bool {
	if s.Port != other.Port || s.Address != other.Address { // what most often changes, without the copies
		return false
	}
	a, b := *s, *other
	a.Indexes, b.Indexes = Indexes{}, Indexes{}
	return reflect.DeepEqual(&a, &b)
}
