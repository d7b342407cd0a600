package dns

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"github.com/legate-mesh/legate/internal/ops/discovery"
)

// form is the shape of a name.
type form int

const (
	outside         form = iota // under none of our domains
	nonexistent                 // ours, but of no known shape
	apex                        // the domain itself
	branch                      // has no records but has names below it, as service.consul does
	otherDatacenter             // well formed, but not ours to know
	literal                     // HEX.addr, which spells its own address
	subject                     // a node, a service or a query
)

// name is a parsed query name. Its parts are in lower case.
type name struct {
	form   form
	domain string
	ip     netip.Addr // of a literal

	kind    discovery.Kind
	subject string
	tag     string
	port    string // one of the service's named ports
}

const literalLabel = "addr"

func isKind(label string) bool {
	switch discovery.Kind(label) {
	case discovery.Node, discovery.Service, discovery.Mesh, discovery.Ingress, discovery.VirtualIP, discovery.Query, literalLabel:
		return true
	default:
		return false
	}
}

// isQualifier reports whether label is the second of a pair such as dc1.dc.
func isQualifier(label string) bool {
	return label == "dc" || label == "port" || label == "ns" || label == "ap" || label == "peer"
}

// parse reads a fully qualified name in presentation form.
func (s *settings) parse(fqdn string) name {
	fqdn = strings.ToLower(fqdn)
	for _, domain := range s.domains {
		if rest, ok := strings.CutSuffix(fqdn, domain); ok {
			var room [8]string
			if labels, whole := splitLabels(room[:0], rest); whole {
				n := s.parseLabels(labels)
				n.domain = domain
				return n
			}
		}
	}
	return name{form: outside}
}

// splitLabels appends text's labels, unescaped, and reports whether it ended with a whole one.
func splitLabels(labels []string, text string) ([]string, bool) {
	start := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '.':
			labels, start = append(labels, unescape(text[start:i])), i+1
		}
	}
	return labels, start == len(text)
}

// unescape undoes the \X and \DDD of presentation form.
func unescape(label string) string {
	if !strings.Contains(label, `\`) {
		return label
	}
	var raw []byte
	for i := 0; i < len(label); i++ {
		c := label[i]
		if c == '\\' && i+1 < len(label) {
			i++
			c = label[i]
			if code, err := strconv.ParseUint(label[i:min(i+3, len(label))], 10, 8); err == nil {
				c, i = byte(code), i+2
			}
		}
		raw = append(raw, c)
	}
	return strings.ToLower(string(raw))
}

// parseLabels reads, from the right, SUBJECT.KIND[.VALUE.QUALIFIER]...[.DATACENTER].
func (s *settings) parseLabels(labels []string) name {
	if len(labels) == 0 {
		return name{form: apex}
	}
	last := func() string { return labels[len(labels)-1] }
	pop := func() string { label := last(); labels = labels[:len(labels)-1]; return label }

	datacenter, port := s.datacenter, ""
	afterKind := len(labels) > 1 && isKind(labels[len(labels)-2])
	if last() == s.datacenter && afterKind || !isKind(last()) && !isQualifier(last()) && !isUnderscored(last()) {
		datacenter = pop()
	}
	for len(labels) > 0 && isQualifier(last()) {
		qualifier := pop()
		if len(labels) == 0 {
			break
		}
		switch value := pop(); {
		case qualifier == "dc":
			datacenter = value
		case qualifier == "port":
			port = value
		case qualifier == "peer" || value != "default":
			return name{form: nonexistent}
		}
	}

	var n name
	switch {
	case len(labels) == 0 && datacenter == s.datacenter:
		return name{form: branch}
	case len(labels) == 0:
		return name{form: nonexistent}
	case isKind(last()):
		kind := discovery.Kind(pop())
		n = parseSubject(kind, labels)
	case isUnderscored(last()) && !slices.ContainsFunc(labels, isPlain):
		n = parseSubject(discovery.Service, labels) // RFC 2782 names may leave the kind out
	default:
		return name{form: nonexistent}
	}
	if n.form != literal && n.form != nonexistent && datacenter != s.datacenter {
		return name{form: otherDatacenter}
	}
	n.port = port
	return n
}

func isUnderscored(label string) bool { return strings.HasPrefix(label, "_") }

func isPlain(label string) bool { return !isUnderscored(label) }

// parseSubject reads the labels to the left of the kind.
func parseSubject(kind discovery.Kind, labels []string) name {
	if len(labels) == 0 {
		return name{form: branch}
	}
	n := name{form: subject, kind: kind}
	final := len(labels) - 1
	rfc2782 := len(labels) == 2 && isUnderscored(labels[0]) && isUnderscored(labels[1])
	switch {
	case kind == literalLabel:
		raw, err := hex.DecodeString(labels[0])
		ip, isIP := netip.AddrFromSlice(raw)
		if err != nil || !isIP || len(labels) > 1 {
			return name{form: nonexistent}
		}
		return name{form: literal, ip: ip}
	case kind == discovery.Service && rfc2782:
		n.subject = labels[0][1:]
		if labels[1] != "_tcp" {
			n.tag = labels[1][1:]
		}
	case kind == discovery.Query && final > 0 && labels[final] == "_tcp":
		n.subject = strings.TrimPrefix(strings.Join(labels[:final], "."), "_")
	case kind == discovery.Service:
		n.subject, n.tag = labels[final], strings.Join(labels[:final], ".")
	default:
		n.subject = strings.Join(labels, ".")
	}
	return n
}

// parseReverse reads a whole address under in-addr.arpa or ip6.arpa.
func parseReverse(fqdn string) (netip.Addr, bool) {
	fqdn = strings.ToLower(fqdn)
	digits, isV4 := strings.CutSuffix(fqdn, ".in-addr.arpa.")
	digits, isV6 := strings.CutSuffix(digits, ".ip6.arpa.")
	if isV4 == isV6 {
		return netip.Addr{}, false
	}
	labels := strings.Split(digits, ".")
	slices.Reverse(labels)
	if isV4 {
		ip, err := netip.ParseAddr(strings.Join(labels, "."))
		return ip, err == nil && ip.Is4()
	}
	raw, err := hex.DecodeString(strings.Join(labels, ""))
	ip, _ := netip.AddrFromSlice(raw)
	return ip, err == nil && ip.Is6() && len(labels) == 32
}

// nameOf returns the name of a node or a service, unless DNS cannot carry it.
func (s *settings) nameOf(label string, kind discovery.Kind, domain string) (string, bool) {
	return hostName(label + "." + string(kind) + "." + s.datacenter + "." + domain)
}

// literalName returns the name that spells ip.
func (s *settings) literalName(ip netip.Addr, domain string) string {
	return hex.EncodeToString(ip.AsSlice()) + "." + literalLabel + "." + s.datacenter + "." + domain
}

// hostName returns text as a fully qualified name, unless it is none. One bad
// name in the catalog must not spoil the answers that it would be part of.
func hostName(text string) (string, bool) {
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`\/:`, r) }) {
		return "", false
	}
	text = dns.Fqdn(text)
	_, ok := dns.IsDomainName(text)
	return text, ok && text[0] != '.' && len(text) < 255
}
