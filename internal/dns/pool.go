package dns

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops/discovery"
)

// pool is all that a name stands for, without duplicates and ready to draw
// answers from. It never changes, so queries share it.
type pool struct {
	settings *settings
	revision discovery.Revision

	ttl     uint32
	exists  bool // it has records, or names below it
	ordered bool // a prepared query has chosen the order

	addresses []netip.Addr
	v4, v6    []netip.Addr // the same, by family
	aliases   []string     // the host names that instances have for an address
	targets   []target
	nodes     []*model.Node
}

// target is one SRV record with the records that go along with it.
type target struct {
	name         string
	port, weight uint16
	isAlias      bool     // its name is not one that we made
	extra        []dns.RR // its addresses, then its node's metadata
	addresses    int      // how many of extra are addresses
}

// place is where an instance is: at a host name, or at an address of each family at most.
type place struct {
	alias     string
	addresses []netip.Addr
}

// placeOf reads an address together with the tagged ones, which may add the other family.
func placeOf(address, taggedV4, taggedV6 string) (place, bool) {
	ip, err := netip.ParseAddr(strings.Trim(address, "[]"))
	if err != nil {
		alias, ok := hostName(address)
		return place{alias: alias}, ok
	}
	p := place{addresses: []netip.Addr{ip.Unmap().WithZone("")}}
	for _, tagged := range []string{taggedV4, taggedV6} {
		if other, err := netip.ParseAddr(tagged); err == nil && len(p.addresses) == 1 && other.Unmap().Is4() != p.addresses[0].Is4() {
			p.addresses = append(p.addresses, other.Unmap().WithZone(""))
		}
	}
	return p, true
}

func instancePlace(i model.Instance) (place, bool) {
	if s := i.Service; s != nil && s.Address != "" {
		return placeOf(s.Address, s.TaggedAddresses["lan_ipv4"].Address, s.TaggedAddresses["lan_ipv6"].Address)
	}
	return placeOf(i.Node.Address, i.Node.TaggedAddresses["lan_ipv4"], i.Node.TaggedAddresses["lan_ipv6"])
}

func newPool(s *settings, n name, found discovery.Found) *pool {
	b := poolBuilder{name: n, seen: make(map[poolItem]bool), pool: &pool{
		settings: s,
		revision: found.Revision,
		ordered:  n.kind == discovery.Query,
		ttl:      s.ttlOf(n, found),
		// _tcp.service.consul and the like stand above the names of RFC 2782.
		exists: found.HasChildren || n.kind != discovery.Node && n.tag == "" && isUnderscored(n.subject),
	}}
	if found.IP.IsValid() {
		b.exists = true
		b.addAddress(found.IP)
	}
	for _, i := range found.Instances {
		if i.Service == nil || b.admits(i) {
			b.add(i)
		}
	}
	return b.pool
}

func (s *settings) ttlOf(n name, found discovery.Found) uint32 {
	switch {
	case n.kind == discovery.Node:
		return seconds(s.NodeTTL)
	case found.TTL != nil:
		return seconds(*found.TTL)
	case n.kind == discovery.Query:
		return s.serviceTTL(found.Service)
	}
	return s.serviceTTL(n.subject)
}

type poolBuilder struct {
	*pool
	name name
	seen map[poolItem]bool
}

// poolItem is one of: an address, an alias, a node, or a target with its port.
type poolItem struct {
	address             netip.Addr
	alias, node, target string
	port                uint16
}

func (b *poolBuilder) isNew(item poolItem) bool {
	seen := b.seen[item]
	b.seen[item] = true
	return !seen
}

// admits reports whether an instance is healthy enough and has the name's tag.
func (b *poolBuilder) admits(i model.Instance) bool {
	// A prepared query has its own rules about health.
	if status := i.Status(); !b.ordered && (status == model.Critical || status == model.Warning && b.settings.OnlyPassing) {
		return false
	}
	tag := b.name.tag
	if tag == "" || i.Service.HasTag(tag) {
		return true
	}
	// A resolver that goes label by label asks for 2.web on its way to v1.2.web.
	b.exists = b.exists || slices.ContainsFunc(i.Service.Tags, func(t string) bool { return strings.HasSuffix(strings.ToLower(t), "."+tag) })
	return false
}

func (b *poolBuilder) add(i model.Instance) {
	port, hasPort := portOf(i.Service, b.name.port)
	if !hasPort {
		return
	}
	b.exists = true
	if b.isNew(poolItem{node: i.Node.Node}) {
		b.nodes = append(b.nodes, i.Node)
	}
	at, ok := instancePlace(i)
	if b.leadsBack(at, i) {
		unaddressed := *i.Service
		unaddressed.Address, i.Service = "", &unaddressed
		at, ok = instancePlace(i)
	}
	if !ok {
		return
	}
	for _, ip := range at.addresses {
		b.addAddress(ip)
	}
	if at.alias != "" && b.isNew(poolItem{alias: at.alias}) {
		b.aliases = append(b.aliases, at.alias)
	}
	if i.Service != nil {
		b.addTarget(i, at, port)
	}
}

// leadsBack reports whether a service gives its own DNS name as its address, as
// one does whose certificate is for that name. Its node's address must stand in.
func (b *poolBuilder) leadsBack(at place, i model.Instance) bool {
	if at.alias == "" || i.Service == nil {
		return false
	}
	n := b.settings.parse(at.alias)
	return n.form == subject && n.kind == discovery.Service && b.name.kind == discovery.Service && strings.EqualFold(n.subject, b.name.subject)
}

// portOf returns the service's port of that name, or its default one.
func portOf(s *model.Service, portName string) (uint16, bool) {
	if s == nil {
		return 0, portName == ""
	}
	if portName == "" {
		return uint16(s.DefaultPort()), true
	}
	for _, p := range s.Ports {
		if strings.EqualFold(p.Name, portName) {
			return uint16(p.Port), true
		}
	}
	return 0, false
}

func (b *poolBuilder) addAddress(ip netip.Addr) {
	if !b.isNew(poolItem{address: ip}) {
		return
	}
	b.addresses = append(b.addresses, ip)
	if ip.Is4() {
		b.v4 = append(b.v4, ip)
	} else {
		b.v6 = append(b.v6, ip)
	}
}

func (b *poolBuilder) addTarget(i model.Instance, at place, port uint16) {
	weight := i.Service.Weights.Passing
	if i.Status() != model.Passing {
		weight = i.Service.Weights.Warning
	}
	t := target{name: at.alias, isAlias: at.alias != "", port: port, weight: uint16(min(weight, math.MaxUint16))}
	nodeName, nodeHasName := b.settings.nameOf(i.Node.Node, discovery.Node, b.name.domain)
	switch {
	case t.isAlias:
	case i.Service.Address == "" && nodeHasName:
		t.name = nodeName
	default:
		at.addresses = at.addresses[:1] // the name spells only one
		t.name = b.settings.literalName(at.addresses[0], b.name.domain)
	}
	if !b.isNew(poolItem{target: t.name, port: port}) {
		return
	}
	for _, ip := range at.addresses {
		t.extra = append(t.extra, addressRecord(t.name, b.ttl, ip))
	}
	t.addresses = len(t.extra)
	if b.settings.NodeMetaTXT && nodeHasName {
		t.extra = append(t.extra, metaRecords(nodeName, b.ttl, i.Node)...)
	}
	b.targets = append(b.targets, t)
}

func header(owner string, rrtype uint16, ttl uint32) dns.RR_Header {
	return dns.RR_Header{Name: owner, Rrtype: rrtype, Class: dns.ClassINET, Ttl: ttl}
}

func addressRecord(owner string, ttl uint32, ip netip.Addr) dns.RR {
	if ip.Is4() {
		return &dns.A{Hdr: header(owner, dns.TypeA, ttl), A: ip.AsSlice()}
	}
	return &dns.AAAA{Hdr: header(owner, dns.TypeAAAA, ttl), AAAA: ip.AsSlice()}
}

// metaRecords returns a node's metadata as the key=value text of RFC 1464, or
// as the bare value where the key starts with rfc1035-.
func metaRecords(owner string, ttl uint32, node *model.Node) []dns.RR {
	const maxString = 255
	var records []dns.RR
	for _, key := range slices.Sorted(maps.Keys(node.Meta)) {
		text := node.Meta[key]
		if !strings.HasPrefix(strings.ToLower(key), "rfc1035-") {
			text = key + "=" + strings.ReplaceAll(text, "`", "``")
		}
		record := &dns.TXT{Hdr: header(owner, dns.TypeTXT, ttl)}
		for first := true; first || text != ""; first = false {
			cut := min(len(text), maxString)
			// The library reads escapes in these strings.
			record.Txt, text = append(record.Txt, strings.ReplaceAll(text[:cut], `\`, `\\`)), text[cut:]
		}
		records = append(records, record)
	}
	return records
}
