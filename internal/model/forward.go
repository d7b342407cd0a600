package model

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// ForwardRules is what an agent lets forwards reach. The zero value allows nothing.
type ForwardRules struct {
	Services bool           // the ports of its registered services
	Ports    []uint16       // these ports
	Networks []netip.Prefix // where a service may be, beyond the node's own addresses
}

// ParseForwardRules reads lists such as "services,22,192.168.64.0/24".
func ParseForwardRules(lists []string) (ForwardRules, error) {
	var rules ForwardRules
	for word := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(lists, " "), ",", " ")) {
		if strings.EqualFold(word, "services") {
			rules.Services = true
		} else if port, err := strconv.ParseUint(word, 10, 16); err == nil && port > 0 {
			rules.Ports = append(rules.Ports, uint16(port))
		} else if network, err := netip.ParsePrefix(word); err == nil {
			rules.Networks = append(rules.Networks, network.Masked())
		} else if ip, err := netip.ParseAddr(word); err == nil {
			rules.Networks = append(rules.Networks, netip.PrefixFrom(ip.Unmap(), ip.Unmap().BitLen()))
		} else {
			return ForwardRules{}, Invalid(`%.64q is not "services", a port from 1 to 65535, or a network such as 192.168.64.0/24`, word)
		}
	}
	return rules, nil
}

// Off reports whether no port is allowed.
func (r ForwardRules) Off() bool { return !r.Services && len(r.Ports) == 0 }

// Covers reports whether ip is in a listed network.
func (r ForwardRules) Covers(ip netip.Addr) bool {
	return slices.ContainsFunc(r.Networks, func(network netip.Prefix) bool { return network.Contains(ip) })
}
