package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/tunnel"
	"github.com/legate-mesh/legate/internal/watch"
)

// maxAddresses bounds what one tunnel tries of a host name's addresses.
const maxAddresses = 8

// Gate is the target's part: it decides what a tunnel may reach, and dials that.
type Gate struct {
	fixed    policy // but for its rules and interfaces
	rules    watch.Value[model.ForwardRules]
	services func() []*model.Service
	ending   quota // by kind
}

// NewGate returns the gate of the agent with cfg, whose registrations services lists.
func NewGate(cfg *config.Config, services func() []*model.Service) *Gate {
	g := &Gate{fixed: policy{node: cfg.NodeName, advertised: cfg.Network.Advertise}, services: services}
	for _, port := range []int{cfg.Ports.HTTP, cfg.Ports.HTTPS, cfg.Ports.GRPC, cfg.Ports.GRPCTLS, cfg.Ports.DNS, cfg.Ports.SerfLAN} {
		if port > 0 {
			g.fixed.agentPorts = append(g.fixed.agentPorts, uint16(port)) //nolint:gosec // config has checked the range
		}
	}
	g.SetRules(cfg.Forward)
	return g
}

// SetRules replaces what is allowed, and cuts the tunnels that no longer are.
func (g *Gate) SetRules(rules model.ForwardRules) { g.rules.Set(rules) }

func (g *Gate) open(ctx context.Context, call *Call) (*Tunnel, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	p := g.fixed
	p.rules, _ = g.rules.Get()
	var err error
	if p.interfaces, err = machineAddresses(); err != nil {
		return nil, fmt.Errorf("listing the addresses of the node %q: %w", p.node, err)
	}
	registered := g.services()
	d, err := destinationOf(p, call, registered)
	if err != nil {
		return nil, err
	}
	addresses, err := d.addresses(ctx, p)
	if err != nil {
		return nil, err
	}
	opened := Opened{Node: p.node, Advertises: p.advertised.String(), NeedsNode: d.needsNode}
	if call.Request.Check {
		return &Tunnel{Opened: opened}, nil
	}
	kind := kindOf(call.Request).name
	return g.ending.admit(kind, maxPerNode, fmt.Sprintf("as %ss to the node %q", kind, p.node), func() (*Tunnel, error) {
		local, dialled, err := dialFirst(ctx, p.node, addresses)
		if err != nil {
			return nil, err
		}
		opened.Dialled = dialled.String()
		t := &Tunnel{Opened: opened, carry: func(ctx context.Context, caller net.Conn, meter tunnel.Meter) error {
			if call.Request.IsRelay() {
				return joinTLS(ctx, tunnel.Target(caller, meter), local)
			}
			return tunnel.Join(ctx, tunnel.Target(caller, meter), local)
		}}
		t.hold(func() { _ = local.Close() })
		t.while(func() (changed <-chan struct{}, err error) {
			p.rules, changed = g.rules.Get()
			if _, err = destinationOf(p, call, registered); err == nil {
				err = p.admits(dialled, d.reach)
			}
			return changed, err
		})
		return t, nil
	})
}

// destination is a port that a call may reach, before its addresses are known.
type destination struct {
	grant
	port  uint16
	reach reach
}

func destinationOf(p policy, call *Call, registered []*model.Service) (destination, error) {
	if call.Request.IsRelay() {
		service, err := p.relay(call.Order, registered)
		if err != nil {
			return destination{}, err
		}
		return destination{grant{services: []*model.Service{service}}, uint16(service.DefaultPort()), asAdvertised}, nil //nolint:gosec // registration has checked the range
	}
	g, err := p.forward(call.Order, call.Request.Port, registered)
	if call.Order.Instance == "" {
		return destination{g, call.Request.Port, nodeOnly}, err
	}
	return destination{g, call.Request.Port, nodeOrVMs}, err
}

// addresses returns what may be dialled. A host name is resolved here, once, so
// that the address which was checked is the one that is dialled.
func (d destination) addresses(ctx context.Context, p policy) ([]netip.AddrPort, error) {
	hosts := []string{""}
	if len(d.services) > 0 {
		hosts = nil
	}
	for _, service := range d.services {
		hosts = append(hosts, service.Address)
	}
	var admitted []netip.AddrPort
	var first error
	for _, host := range hosts {
		ips, err := d.resolve(ctx, p, host)
		first = cmp.Or(first, err)
		for _, ip := range ips {
			to := netip.AddrPortFrom(ip.Unmap(), d.port)
			if err := p.admits(to, d.reach); err != nil {
				first = cmp.Or(first, err)
			} else if len(admitted) < maxAddresses {
				admitted = append(admitted, to)
			}
		}
	}
	if len(admitted) == 0 {
		return nil, first
	}
	return admitted, nil
}

func (d destination) resolve(ctx context.Context, p policy, host string) ([]netip.Addr, error) {
	ip, err := netip.ParseAddr(strings.Trim(host, "[]"))
	switch meansNode := host == "" || ip.IsUnspecified() || ip == p.advertised; {
	case meansNode && (d.reach == asAdvertised || ip == p.advertised && p.onMachine(ip)):
		return []netip.Addr{p.advertised}, nil
	case meansNode:
		return p.itself(), nil
	case err == nil:
		return []netip.Addr{ip}, nil
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil || len(ips) == 0 {
		return nil, tunnel.Refuse(tunnel.NotListening, "the node %q cannot resolve the service's address %.128q; check that name, or register an IP address", p.node, host)
	}
	return ips, nil
}

func machineAddresses() ([]netip.Addr, error) {
	assigned, err := net.InterfaceAddrs()
	var ips []netip.Addr
	for _, address := range assigned {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			ips = append(ips, prefix.Addr().Unmap())
		}
	}
	return ips, err
}

func dialFirst(ctx context.Context, node string, addresses []netip.AddrPort) (*net.TCPConn, netip.AddrPort, error) {
	var first error
	for i, address := range addresses {
		deadline, _ := ctx.Deadline()
		dialer := net.Dialer{Timeout: time.Until(deadline) / time.Duration(len(addresses)-i)} // a silent one leaves time for the rest
		conn, err := dialer.DialContext(ctx, "tcp", address.String())
		if err == nil {
			return conn.(*net.TCPConn), address, nil
		}
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		first = cmp.Or(first, err)
	}
	return nil, netip.AddrPort{}, tunnel.Refuse(tunnel.NotListening, "the node %q got no connection to %s (%v); start the program there, check the port, or use -wait", node, addresses[0], first)
}
