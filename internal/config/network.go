package config

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/hashicorp/go-sockaddr"
	"github.com/hashicorp/go-sockaddr/template"
)

const unixScheme = "unix://"

// completeNetwork resolves the address and port keys into Network.
func (l *loader) completeNetwork() {
	before := len(l.errs)
	l.completePorts()
	bind := l.oneAddress("bind_addr", cmp.Or(l.BindAddr, defaults().BindAddr))
	clusterBind := cmp.Or(l.oneAddress("serf_lan", l.ClusterBindAddr), bind)
	if len(l.errs) > before {
		return
	}
	n := &l.Network
	n.Cluster = netip.AddrPortFrom(clusterBind, uint16(l.Ports.SerfLAN)) //nolint:gosec // completePorts has checked the range
	if n.Advertise = l.advertised("advertise_addr", l.AdvertiseAddr); !n.Advertise.IsValid() {
		n.Advertise = l.ownAddress(clusterBind)
	}
	n.AdvertiseWAN = cmp.Or(l.advertised("advertise_addr_wan", l.AdvertiseWAN), n.Advertise)
	n.HTTP = l.endpoints("http", l.Addresses.HTTP, l.Ports.HTTP)
	n.HTTPS = l.endpoints("https", l.Addresses.HTTPS, l.Ports.HTTPS)
	n.GRPC = l.endpoints("grpc", l.Addresses.GRPC, l.Ports.GRPC)
	n.GRPCTLS = l.endpoints("grpc_tls", l.Addresses.GRPCTLS, l.Ports.GRPCTLS)
	for _, endpoint := range l.endpoints("dns", l.Addresses.DNS, l.Ports.DNS) {
		if address, err := netip.ParseAddrPort(endpoint.Address); err == nil {
			n.DNS = append(n.DNS, address)
		} else if l.Addresses.DNS != "" {
			l.fail("addresses.dns", "DNS cannot be served on a Unix socket")
		}
	}
	l.completeTaggedAddresses()
	l.validateDistinctPorts()
}

func (l *loader) completePorts() {
	p := &l.Ports
	for _, port := range []struct {
		name     string
		number   *int
		required bool
	}{
		{"dns", &p.DNS, false}, {"http", &p.HTTP, false}, {"https", &p.HTTPS, false},
		{"grpc", &p.GRPC, false}, {"grpc_tls", &p.GRPCTLS, false},
		{"serf_lan", &p.SerfLAN, true}, {"serf_wan", &p.SerfWAN, false}, {"server", &p.Server, true},
	} {
		switch {
		case *port.number > math.MaxUint16 || port.required && *port.number <= 0:
			l.fail("ports."+port.name, "invalid port %d: it must be from 1 to 65535", *port.number)
		case *port.number <= 0:
			*port.number = portOff
		}
	}
	l.validatePortRange("sidecar", p.SidecarMinPort, p.SidecarMaxPort)
	l.validatePortRange("expose", p.ExposeMinPort, p.ExposeMaxPort)
	// Before grpc_tls existed, the gRPC port spoke TLS whenever HTTPS was set up.
	if l.legacyTLS && p.HTTPS != portOff && p.GRPC != portOff && !l.isSet("ports.grpc_tls") {
		p.GRPC, p.GRPCTLS = portOff, p.GRPC
		l.Addresses.GRPCTLS = cmp.Or(l.Addresses.GRPCTLS, l.Addresses.GRPC)
	}
}

func (l *loader) validatePortRange(name string, first, last int) {
	if first < 0 || first > last || last > math.MaxUint16 {
		key := "ports." + name + "_min_port"
		if !l.isSet(key) {
			key = "ports." + name + "_max_port"
		}
		l.fail(key, "%d to %d is not a range of ports: set %s_min_port and %[3]s_max_port in order, or both to 0", first, last, name)
	}
}

// expand returns the words of an address setting, after running its go-sockaddr template.
func (l *loader) expand(key, text string) []string {
	if strings.Contains(text, "{{") {
		expanded, err := template.Parse(text)
		if err != nil {
			l.fail(key, "bad address template: %w", err)
			return nil
		}
		if strings.TrimSpace(expanded) == "" {
			l.fail(key, "the template %q matches no address of this machine", text)
		}
		text = expanded
	}
	return strings.Fields(text)
}

func parseIP(word string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(word, "["), "]"))
	if err != nil {
		return netip.Addr{}, fmt.Errorf("%q is not an IP address: write one with no port, such as 10.0.0.5", word)
	}
	return ip.Unmap(), nil
}

// oneAddress returns the IP address that a setting gives, or the zero Addr.
func (l *loader) oneAddress(key, text string) netip.Addr {
	words := l.expand(key, text)
	if len(words) > 1 {
		l.fail(key, "expected one address, found %d: %q", len(words), words)
	}
	if len(words) != 1 {
		return netip.Addr{}
	}
	ip, err := parseIP(words[0])
	l.check(key, err)
	return ip
}

func (l *loader) advertised(key, text string) netip.Addr {
	ip := l.oneAddress(key, text)
	if ip.IsUnspecified() {
		l.fail(key, "cannot be %s: give an address that others can reach", ip)
	}
	return ip
}

// isPrivate takes Consul's view, in which every special-purpose range of
// RFC 6890 is private: the carrier-grade NAT of overlay networks too.
func isPrivate(ip netip.Addr) bool {
	address, err := sockaddr.NewIPAddr(ip.String())
	return err == nil && sockaddr.IsRFC(6890, address)
}

// ownAddress chooses the address to advertise when none is configured.
func (l *loader) ownAddress(bind netip.Addr) netip.Addr {
	if !bind.IsUnspecified() {
		return bind
	}
	all, err := l.host.addresses()
	if err != nil {
		l.fail("advertise_addr", "not set, and the machine's addresses cannot be listed: %w", err)
	}
	reachable := slices.DeleteFunc(all, func(ip netip.Addr) bool { return !ip.IsGlobalUnicast() || ip.Is4() != bind.Is4() })
	private := slices.DeleteFunc(slices.Clone(reachable), func(ip netip.Addr) bool { return !isPrivate(ip) })
	switch {
	case len(private) > 1:
		l.warn("advertise_addr", "not set, so the first of this machine's private addresses %v is used; choose one with -advertise or -bind", private)
		return private[0]
	case len(private) == 1:
		return private[0]
	case len(reachable) > 0 && (bind.Is6() || l.JoinToken != ""):
		return reachable[0]
	case len(reachable) > 0:
		// Going on would open the cluster port to the internet by default.
		l.fail("advertise_addr", "No private IPv4 address found: to use the public address %s, give it with -advertise or -bind", reachable[0])
		return reachable[0]
	}
	l.warn("advertise_addr", "not set, and this machine has no address but loopback, so no other machine can reach this node")
	if bind.Is6() {
		return netip.IPv6Loopback()
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// endpoints returns where one protocol listens: at its own addresses, or else at client_addr.
func (l *loader) endpoints(protocol, own string, port int) []Endpoint {
	key, text := "addresses."+protocol, own
	if own == "" {
		key, text = "client_addr", l.ClientAddr
	}
	if port == portOff {
		return nil
	}
	var endpoints []Endpoint
	for _, word := range l.expand(key, text) {
		endpoint := Endpoint{Network: "unix", Address: strings.TrimPrefix(word, unixScheme)}
		if !strings.HasPrefix(word, unixScheme) {
			ip, err := parseIP(word)
			if err != nil {
				l.check(key, err)
				continue
			}
			endpoint = Endpoint{Network: "tcp", Address: netip.AddrPortFrom(ip, uint16(port)).String()} //nolint:gosec // completePorts has checked the range
		}
		if endpoint.Address == "" {
			l.fail(key, "%s needs the socket's path after it", unixScheme)
		} else if !slices.Contains(endpoints, endpoint) {
			endpoints = append(endpoints, endpoint)
		}
	}
	return endpoints
}

func (l *loader) completeTaggedAddresses() {
	tagged := map[string]string{}
	for _, side := range []struct {
		tag, key   string
		main       netip.Addr
		ipv4, ipv6 string
	}{
		{"lan", "advertise_addr", l.Network.Advertise, l.AdvertiseIPv4, l.AdvertiseIPv6},
		{"wan", "advertise_addr_wan", l.Network.AdvertiseWAN, l.AdvertiseWANIPv4, l.AdvertiseWANIPv6},
	} {
		tagged[side.tag] = side.main.String()
		tagged[side.tag+familySuffix(side.main)] = side.main.String()
		for suffix, text := range map[string]string{"_ipv4": side.ipv4, "_ipv6": side.ipv6} {
			switch ip := l.advertised(side.key+suffix, text); {
			case !ip.IsValid():
			case familySuffix(ip) != suffix:
				l.fail(side.key+suffix, "%s is of the other address family", ip)
			default:
				tagged[side.tag+suffix] = ip.String()
			}
		}
	}
	maps.Copy(tagged, l.TaggedAddresses)
	l.TaggedAddresses = tagged
}

func familySuffix(ip netip.Addr) string {
	if ip.Is4() {
		return "_ipv4"
	}
	return "_ipv6"
}

// validateDistinctPorts refuses two listeners that could not both start.
func (l *loader) validateDistinctPorts() {
	type use struct {
		key string
		at  Endpoint
	}
	uses := []use{{"ports.serf_lan", Endpoint{"tcp", l.Network.Cluster.String()}}}
	add := func(key string, endpoints ...Endpoint) {
		for _, at := range endpoints {
			i := slices.IndexFunc(uses, func(other use) bool { return other.key != key && other.at.overlaps(at) })
			if i < 0 {
				uses = append(uses, use{key, at})
			} else if l.isSet(key) {
				l.fail(key, "%s is already configured for %s", at.Address, uses[i].key)
			} else {
				l.fail(uses[i].key, "%s is already configured for %s", at.Address, key)
			}
		}
	}
	for _, address := range l.Network.DNS {
		add("ports.dns", Endpoint{"tcp", address.String()})
	}
	add("ports.http", l.Network.HTTP...)
	add("ports.https", l.Network.HTTPS...)
	add("ports.grpc", l.Network.GRPC...)
	add("ports.grpc_tls", l.Network.GRPCTLS...)
}

func (e Endpoint) overlaps(other Endpoint) bool {
	a, errA := netip.ParseAddrPort(e.Address)
	b, errB := netip.ParseAddrPort(other.Address)
	if errA != nil || errB != nil {
		return e == other
	}
	return a == b || a.Port() == b.Port() && (a.Addr().IsUnspecified() || b.Addr().IsUnspecified())
}
