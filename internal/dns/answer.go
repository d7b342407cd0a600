package dns

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops/discovery"
)

const (
	maxAliasDepth  = 4 // how many CNAMEs of our own lead to one answer
	maxAliasLookup = 8 // how many host names one query may resolve
	maxNameServers = 3
)

// errUnanswerable is a SERVFAIL that is the asker's doing, and not worth a log line.
var errUnanswerable = errors.New("the name is in another datacenter, or outside our domain with no recursors set")

// answer is the records for one name.
type answer struct {
	domain    string // whose SOA goes with an empty answer
	exists    bool
	records   []dns.RR
	authority []dns.RR
	// extra[i] goes along with records[i]. It may be shorter than records.
	extra [][]dns.RR
	// cut says that records were left out for lack of room.
	cut bool
}

// resolution is the work on one query.
type resolution struct {
	*settings
	pools     *pools
	recursors *recursors

	client netip.Addr
	// room is how many bytes the reply may have, and limit how many records.
	room, limit int
	// spare is the room that is left for records, if names are compressed. Drawing
	// no more than that saves packing the reply a second time.
	spare        int
	aliasLookups int
	aliased      []string // the names whose CNAMEs led here
	// personal says that the answer may depend on the client's address.
	personal bool
}

// resolve answers for a name in one of our domains.
func (r *resolution) resolve(ctx context.Context, owner string, n name, qtype uint16) (answer, error) {
	a := answer{domain: n.domain, exists: n.form != nonexistent}
	switch n.form {
	case outside, otherDatacenter:
		return a, errUnanswerable
	case apex:
		return r.apex(ctx, owner, n.domain, qtype)
	case literal:
		if qtype == dns.TypeANY || qtype == addressType(n.ip) {
			a.records = []dns.RR{addressRecord(owner, seconds(r.NodeTTL), n.ip)}
		}
	case subject:
		p, err := r.pools.get(ctx, r.settings, n, r.client)
		if err != nil {
			return a, err
		}
		r.personal = r.personal || p.ordered
		a.exists = p.exists
		return a, r.draw(ctx, &a, owner, n, p, qtype)
	case branch, nonexistent:
	}
	return a, nil
}

func addressType(ip netip.Addr) uint16 {
	if ip.Is4() {
		return dns.TypeA
	}
	return dns.TypeAAAA
}

// draw fills a with the pool's records of one type.
func (r *resolution) draw(ctx context.Context, a *answer, owner string, n name, p *pool, qtype uint16) error {
	isNode := n.kind == discovery.Node
	switch {
	case isNode && len(p.aliases) > 0 && qtype != dns.TypeTXT:
		return r.drawAlias(ctx, a, owner, p, qtype)
	case qtype == dns.TypeSRV:
		return r.drawTargets(ctx, a, owner, p)
	case qtype == dns.TypeTXT:
		for _, node := range p.nodes {
			a.records = append(a.records, metaRecords(owner, p.ttl, node)...)
		}
		a.records = dns.Dedup(a.records, nil)
		return nil
	case qtype == dns.TypeA:
		r.drawAddresses(a, owner, p, p.v4)
	case qtype == dns.TypeAAAA:
		r.drawAddresses(a, owner, p, p.v6)
	case qtype == dns.TypeANY:
		r.drawAddresses(a, owner, p, p.addresses)
	case qtype != dns.TypeCNAME:
		return nil
	}
	switch {
	case len(a.records) == 0 && len(p.aliases) > 0: // a CNAME must stand alone
		return r.drawAlias(ctx, a, owner, p, qtype)
	case isNode && len(p.nodes) > 0 && qtype == dns.TypeANY:
		a.records = append(a.records, metaRecords(owner, p.ttl, p.nodes[0])...)
	case isNode && len(a.records) > 0 && r.NodeMetaTXT:
		a.extra = [][]dns.RR{metaRecords(owner, p.ttl, p.nodes[0])}
	}
	return nil
}

// The least that a record takes: a pointer to its name, its fixed fields and its data.
const (
	recordOverhead = 2 + 10
	srvFields      = 6 // priority, weight and port
	minAddressSize = recordOverhead + 4
	minTargetSize  = recordOverhead + srvFields + len("n.node.d.c.")
)

func (r *resolution) drawAddresses(a *answer, owner string, p *pool, addresses []netip.Addr) {
	wanted := len(addresses)
	if r.ARecordLimit > 0 {
		wanted = min(wanted, r.ARecordLimit)
	}
	count := min(wanted, r.limit, r.spare/minAddressSize)
	a.cut = count < wanted
	a.records = make([]dns.RR, 0, count)
	for _, i := range pick(len(addresses), count, p.ordered) {
		a.records = append(a.records, addressRecord(owner, p.ttl, addresses[i]))
	}
}

// pick returns count of the numbers below total: the first ones, or a random
// choice in random order.
func pick(total, count int, ordered bool) []int {
	const few = 4
	if !ordered && count <= few && total > 2*few { // the usual UDP answer need not touch a big pool
		picked := make([]int, 0, few)
		for len(picked) < count {
			if i := rand.IntN(total); !slices.Contains(picked, i) {
				picked = append(picked, i)
			}
		}
		return picked
	}
	all := make([]int, total)
	for i := range all {
		all[i] = i
	}
	for i := 0; i < count && !ordered; i++ {
		j := i + rand.IntN(total-i)
		all[i], all[j] = all[j], all[i]
	}
	return all[:count]
}

func (r *resolution) drawTargets(ctx context.Context, a *answer, owner string, p *pool) error {
	count := min(len(p.targets), r.limit, r.spare/minTargetSize)
	records := make([]dns.SRV, count)
	a.records, a.extra = make([]dns.RR, 0, count), make([][]dns.RR, 0, count)
	picked, spare, full := pick(len(p.targets), count, p.ordered), r.spare, false
	for n, i := range picked {
		t := &p.targets[i]
		if spare -= recordOverhead + srvFields + len(t.name) + 1 + t.addresses*minAddressSize; spare < 0 && n > 0 {
			picked, full = picked[:n], true
			break
		}
	}
	for n, i := range picked {
		t := &p.targets[i]
		extra := t.extra
		if full {
			extra = extra[:t.addresses]
		}
		if t.isAlias {
			v4, err4 := r.follow(ctx, t.name, dns.TypeA)
			v6, err6 := r.follow(ctx, t.name, dns.TypeAAAA)
			if err := errors.Join(err4, err6); err != nil {
				return err
			}
			extra = append(dns.Dedup(append(v4, v6...), nil), extra...)
		}
		records[n] = dns.SRV{Hdr: header(owner, dns.TypeSRV, p.ttl), Priority: 1, Weight: t.weight, Port: t.port, Target: t.name}
		a.records, a.extra = append(a.records, &records[n]), append(a.extra, extra)
	}
	a.cut = len(a.records) < len(p.targets)
	return nil
}

// drawAlias answers with one CNAME and what it leads to.
func (r *resolution) drawAlias(ctx context.Context, a *answer, owner string, p *pool, qtype uint16) error {
	if slices.ContainsFunc(r.aliased, func(seen string) bool { return strings.EqualFold(seen, owner) }) {
		return nil // the aliases go round in a circle
	}
	r.aliased = append(r.aliased, owner)
	defer func() { r.aliased = r.aliased[:len(r.aliased)-1] }()
	alias := p.aliases[pick(len(p.aliases), 1, p.ordered)[0]]
	a.records = []dns.RR{&dns.CNAME{Hdr: header(owner, dns.TypeCNAME, p.ttl), Target: alias}}
	if qtype == dns.TypeCNAME {
		return nil
	}
	if qtype == dns.TypeANY {
		qtype = dns.TypeA
	}
	rest, err := r.follow(ctx, alias, qtype)
	a.records = append(a.records, rest...)
	return err
}

// follow returns the records of a host name, as far as they can be had: the
// client can ask for the rest. It fails only when it was not allowed to wait.
func (r *resolution) follow(ctx context.Context, host string, qtype uint16) ([]dns.RR, error) {
	if r.aliasLookups++; len(r.aliased) >= maxAliasDepth || r.aliasLookups > 2*maxAliasLookup {
		return nil, nil
	}
	var a answer
	var err error
	if n := r.parse(host); n.form != outside {
		a, err = r.resolve(ctx, host, n, qtype)
	} else if len(r.settings.recursors) > 0 {
		a.records, err = r.recursors.lookUp(ctx, r.settings, host, qtype)
	}
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err()
	}
	return a.records, nil
}

func (s *settings) soa(owner, domain string) dns.RR {
	return &dns.SOA{
		Hdr: header(owner, dns.TypeSOA, s.SOA.MinTTL), Ns: "ns." + domain, Mbox: "hostmaster." + domain,
		Serial: uint32(time.Now().Unix()), Refresh: s.SOA.Refresh, Retry: s.SOA.Retry, Expire: s.SOA.Expire, Minttl: s.SOA.MinTTL,
	}
}

// apex answers for the domain itself, whose name servers are some of the healthy servers.
func (r *resolution) apex(ctx context.Context, owner, domain string, qtype uint16) (answer, error) {
	a := answer{domain: domain, exists: true}
	if qtype != dns.TypeSOA && qtype != dns.TypeNS && qtype != dns.TypeANY {
		return a, nil
	}
	servers, err := r.pools.get(ctx, r.settings, name{form: subject, domain: domain, kind: discovery.Service, subject: model.ServerService}, r.client)
	if err != nil {
		return a, err
	}
	var nameServers, glue []dns.RR
	for _, i := range pick(len(servers.targets), min(len(servers.targets), maxNameServers), false) {
		t := servers.targets[i]
		nameServers = append(nameServers, &dns.NS{Hdr: header(owner, dns.TypeNS, seconds(r.NodeTTL)), Ns: t.name})
		glue = append(glue, t.extra[:t.addresses]...)
	}
	a.extra = [][]dns.RR{glue}
	switch qtype {
	case dns.TypeNS:
		a.records = nameServers
	case dns.TypeSOA:
		a.records, a.authority = []dns.RR{r.soa(owner, domain)}, nameServers
	default:
		a.records = append([]dns.RR{r.soa(owner, domain)}, nameServers...)
	}
	return a, nil
}

// pointers returns the names of the nodes at an address, or else of the services there.
func (r *resolution) pointers(ctx context.Context, owner string, ip netip.Addr) ([]dns.RR, error) {
	found, err := r.pools.directory.Find(ctx, discovery.Lookup{Kind: discovery.Address, Name: ip.String()}, discovery.Revision{})
	var nodes, services []dns.RR
	for _, i := range found.Instances {
		list, label, kind := &nodes, i.Node.Node, discovery.Node
		if i.Service != nil {
			list, label, kind = &services, i.Service.Service, discovery.Service
		}
		if host, ok := r.nameOf(label, kind, r.mainDomain); ok {
			*list = append(*list, &dns.PTR{Hdr: header(owner, dns.TypePTR, 0), Ptr: host})
		}
	}
	if len(nodes) > 0 {
		return nodes, err
	}
	return dns.Dedup(services, nil), err
}
