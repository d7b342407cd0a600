package forward

import (
	"net/netip"
	"slices"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/tunnel"
)

var loopbacks = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// policy decides what a tunnel may reach on one node. It does no I/O.
type policy struct {
	node       string
	rules      model.ForwardRules
	advertised netip.Addr
	interfaces []netip.Addr // the machine's addresses
	agentPorts []uint16
}

// grant is why a port may be reached.
type grant struct {
	services  []*model.Service // at whose addresses; none stands for the node's own
	needsNode bool
}

// forward decides on a forward's port. registered is the node's services.
func (p policy) forward(order *Order, port uint16, registered []*model.Service) (grant, error) {
	if p.rules.Off() {
		return grant{}, tunnel.Refuse(tunnel.PortBarred, "forwarding is off on the node %q; start its agent with -allow-forward %d", p.node, port)
	}
	g := grant{needsNode: true}
	if order.Instance != "" {
		service, err := p.instance(order, registered)
		if err != nil {
			return g, err
		}
		g.services, registered = []*model.Service{service}, []*model.Service{service}
		// Whoever may write a service may register any port for it, so that alone opens none.
		g.needsNode = !slices.Contains(p.rules.Ports, port) || service.Service != order.Service
	}
	if !slices.Contains(p.rules.Ports, port) {
		g.services = slices.DeleteFunc(slices.Clone(registered), func(s *model.Service) bool { return !p.rules.Services || !hasPort(s, port) })
		if len(g.services) == 0 {
			return g, tunnel.Refuse(tunnel.PortBarred, "the node %q does not list port %d for that target; add it to its agent's -allow-forward", p.node, port)
		}
	}
	if !order.WritesNode && (g.needsNode || !order.WritesService) {
		return g, model.Denied("Permission denied: the token lacks permission 'node:write' on %q; service:write is enough only for a port that -allow-forward lists by number", p.node)
	}
	return g, nil
}

// relay decides on a relay, and returns the service that takes it.
func (p policy) relay(order *Order, registered []*model.Service) (*model.Service, error) {
	if !order.WritesService {
		return nil, model.Denied("Permission denied: the token may not act as the relay's source")
	}
	service, err := p.instance(order, registered)
	if err == nil && (service.MeshName() == "" || service.DefaultPort() == 0) {
		err = tunnel.Refuse(tunnel.PortBarred, "%q on the node %q has no port in the mesh; a relay reaches only a sidecar or a native service", service.ID, p.node)
	}
	return service, err
}

func (p policy) instance(order *Order, registered []*model.Service) (*model.Service, error) {
	if i := slices.IndexFunc(registered, func(s *model.Service) bool { return s.ID == order.Instance }); i >= 0 {
		return registered[i], nil
	}
	return nil, tunnel.Refuse(tunnel.NoTarget, "the agent of %q has no service with the ID %.128q; register it with that agent", p.node, order.Instance)
}

func hasPort(s *model.Service, port uint16) bool {
	for _, named := range s.Ports {
		if named.Port == int(port) {
			return true
		}
	}
	return s.Port == int(port)
}

// itself returns where a program on the node may listen, likeliest first.
func (p policy) itself() []netip.Addr {
	if p.onMachine(p.advertised) && !slices.Contains(loopbacks, p.advertised) {
		return append([]netip.Addr{p.advertised}, loopbacks...)
	}
	return loopbacks // an address that only a NAT in front of it has leads elsewhere from here
}

func (p policy) onMachine(ip netip.Addr) bool {
	return ip.IsLoopback() || ip.IsUnspecified() || slices.Contains(p.interfaces, ip)
}

// reach is how far a tunnel may go.
type reach int

const (
	nodeOnly     reach = iota // a forward to a node: its own addresses
	nodeOrVMs                 // a forward to a service: those, and the listed networks
	asAdvertised              // a relay: the advertised address, and the listed networks
)

// admits decides on one address, as it will be dialled.
func (p policy) admits(to netip.AddrPort, r reach) error {
	ip := to.Addr().Unmap().WithZone("")
	if (ip == p.advertised || p.onMachine(ip)) && slices.Contains(p.agentPorts, to.Port()) {
		return tunnel.Refuse(tunnel.PortBarred, "port %d of the node %q is its agent's own, which no tunnel may reach", to.Port(), p.node)
	}
	own := slices.Contains(loopbacks, ip) || slices.Contains(p.interfaces, ip)
	switch {
	case ip == p.advertised, own && r != asAdvertised, r != nodeOnly && p.rules.Covers(ip) && !ip.IsUnspecified():
		return nil
	case r == nodeOnly:
		return tunnel.Refuse(tunnel.PortBarred, "port %d is registered at %s, not on the node %q itself; forward to service/NAME", to.Port(), ip, p.node)
	case r == asAdvertised:
		return tunnel.Refuse(tunnel.AddressBarred, "%s is not the address that the node %q advertises; register the service there, or add its network to that agent's -allow-forward", ip, p.node)
	}
	return tunnel.Refuse(tunnel.AddressBarred, "%s is not an address of the node %q; add its network to that agent's -allow-forward", ip, p.node)
}
