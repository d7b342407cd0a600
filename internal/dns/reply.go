package dns

import (
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
)

const (
	headerSize = 12
	// maxUDPSize keeps a reply within one datagram on any system.
	maxUDPSize = 65535 - 20 - 8
	// ownUDPSize is the largest query that we read over UDP.
	ownUDPSize = 4096
)

// errWouldWait says that a query needs time, which its context did not allow.
var errWouldWait = errors.New("the answer is not at hand")

// query is one packet and how it came.
type query struct {
	packet []byte
	from   netip.Addr
	tcp    bool
}

// respond returns the packet that answers q, or nil if none should. It uses
// buffer if that is big enough. Its only error is errWouldWait.
func (s *Server) respond(ctx context.Context, q query, buffer []byte) ([]byte, error) {
	const responseBit = 0x80
	if len(q.packet) < headerSize || q.packet[2]&responseBit != 0 {
		return nil, nil // answering a response could start a loop
	}
	var request dns.Msg
	if wellFormed := request.Unpack(q.packet) == nil && len(request.Question) == 1; !wellFormed {
		return bareReply(q.packet, dns.RcodeFormatError), nil
	}
	r := &resolution{settings: s.settings.Load(), pools: &s.pools, recursors: &s.recursors, client: q.from}
	edns := request.IsEdns0()
	subnet := r.readOptions(edns, q.tcp)
	r.spare = r.room - frameSize(request.Question[0], edns != nil)
	reply := new(dns.Msg).SetReply(&request)
	reply.RecursionAvailable, reply.Compress = len(r.settings.recursors) > 0, !r.DisableCompression

	var a answer
	var err error
	question := request.Question[0]
	switch n := r.parse(question.Name); {
	case request.Opcode != dns.OpcodeQuery, question.Qtype == dns.TypeAXFR, question.Qtype == dns.TypeIXFR:
		reply.Rcode = dns.RcodeNotImplemented
	case edns != nil && edns.Version() != 0:
		reply.Rcode = dns.RcodeBadVers
	case n.form == outside:
		var forwarded *dns.Msg
		if a.records, forwarded, err = r.resolveOutside(ctx, &request, q.tcp); forwarded != nil {
			queries.Inc()
			return r.packForwarded(forwarded, q.packet, buffer), nil
		}
		reply.Authoritative = err == nil
	case question.Qclass != dns.ClassINET && question.Qclass != dns.ClassANY:
		reply.Rcode = dns.RcodeRefused
	default:
		if a, err = r.resolve(ctx, question.Name, n, question.Qtype); err == nil {
			r.speakFor(reply, a)
		}
	}
	if err != nil && !errors.Is(err, errUnanswerable) {
		if errors.Is(ctx.Err(), context.Canceled) {
			return nil, errWouldWait
		}
		s.report(err)
	}
	queries.Inc()
	if err != nil {
		failures.Inc()
		a, reply.Rcode = answer{}, dns.RcodeServerFailure
	}
	if edns != nil {
		reply.Extra = []dns.RR{r.options(subnet)}
	}
	packet, err := r.pack(reply, a, buffer)
	if err != nil {
		s.report(err)
		return bareReply(q.packet, dns.RcodeServerFailure), nil
	}
	return packet, nil
}

// frameSize returns what a reply takes before any record.
func frameSize(question dns.Question, edns bool) int {
	const typeAndClass, emptyOptions = 4, 11
	size := headerSize + min(len(question.Name)+1, 255) + typeAndClass
	if edns {
		size += emptyOptions
	}
	return size
}

// bareReply answers a packet with a header alone.
func bareReply(packet []byte, rcode int) []byte {
	const response, opcodeAndRecursion = 0x8000, 0x7900
	reply := make([]byte, headerSize)
	copy(reply, packet[:2])
	binary.BigEndian.PutUint16(reply[2:], response|binary.BigEndian.Uint16(packet[2:])&opcodeAndRecursion|uint16(rcode))
	return reply
}

// readOptions sets the reply's bounds, and the client's address if a resolver passed that on.
func (r *resolution) readOptions(edns *dns.OPT, tcp bool) (subnet *dns.EDNS0_SUBNET) {
	r.room, r.limit = dns.MinMsgSize, dns.MaxMsgSize
	if edns != nil {
		r.room = min(max(int(edns.UDPSize()), dns.MinMsgSize), maxUDPSize)
		for _, option := range edns.Option {
			if found, ok := option.(*dns.EDNS0_SUBNET); ok {
				subnet = found
				ip, _ := netip.AddrFromSlice(found.Address)
				r.client = ip.Unmap()
			}
		}
	}
	if tcp {
		r.room = dns.MaxMsgSize
	} else if r.room == dns.MinMsgSize && r.UDPAnswerLimit > 0 {
		r.limit = r.UDPAnswerLimit
	}
	return subnet
}

// options returns the reply's OPT record. A client subnet is echoed with the
// scope for which a resolver may reuse the answer.
func (r *resolution) options(subnet *dns.EDNS0_SUBNET) dns.RR {
	opt := &dns.OPT{Hdr: dns.RR_Header{Name: ".", Rrtype: dns.TypeOPT}}
	opt.SetUDPSize(ownUDPSize)
	if subnet != nil {
		if subnet.SourceScope = 0; r.personal {
			subnet.SourceScope = subnet.SourceNetmask
		}
		opt.Option = []dns.EDNS0{subnet}
	}
	return opt
}

// speakFor makes reply the zone's own word. An empty one carries the SOA, whose
// TTL says how long it may be remembered.
func (r *resolution) speakFor(reply *dns.Msg, a answer) {
	reply.Authoritative, reply.Ns = true, a.authority
	if len(a.records) == 0 {
		reply.Ns = []dns.RR{r.soa(a.domain, a.domain)}
	}
	if !a.exists {
		reply.Rcode = dns.RcodeNameError
	}
}

// resolveOutside returns our own records for a reverse lookup, or else a recursor's reply.
func (r *resolution) resolveOutside(ctx context.Context, request *dns.Msg, tcp bool) ([]dns.RR, *dns.Msg, error) {
	question := request.Question[0]
	if ip, ok := parseReverse(question.Name); ok && (question.Qtype == dns.TypePTR || question.Qtype == dns.TypeANY) {
		// Without the catalog, the rest of the world's addresses should still resolve.
		records, err := r.pointers(ctx, question.Name, ip)
		if len(records) > 0 || err != nil && len(r.settings.recursors) == 0 {
			return records, nil, err
		}
	}
	if len(r.settings.recursors) == 0 {
		return nil, nil, errUnanswerable
	}
	forwarded, err := r.recursors.forward(ctx, r.settings, request, tcp)
	return nil, forwarded, err
}

func (r *resolution) packForwarded(reply *dns.Msg, request, buffer []byte) []byte {
	reply.Truncate(r.room)
	reply.Compress = reply.Compress || !r.DisableCompression
	packet, err := reply.PackBuffer(buffer)
	if err != nil {
		return bareReply(request, dns.RcodeServerFailure)
	}
	return packet
}

// pack returns reply with as much of a as there is room for. Metadata goes
// first, then records together with their extras, and last the extras of the
// only record left.
func (r *resolution) pack(reply *dns.Msg, a answer, buffer []byte) ([]byte, error) {
	options := reply.Extra
	count, withMeta := len(a.records), true
	for {
		reply.Answer = a.records[:count]
		reply.Extra = append(extrasOf(a.extra[:min(count, len(a.extra))], withMeta), options...)
		// Any few instances will do, so a client is sent on to TCP only if the
		// operator asks for it. Part of any other set of records is no answer.
		if a.cut || count < len(a.records) {
			reply.Truncated = r.room < dns.MaxMsgSize && (r.EnableTruncate || count == 0 || isText(a.records[len(a.records)-1]))
		}
		packet, err := reply.PackBuffer(buffer)
		switch {
		case err != nil || len(packet) <= r.room:
			return packet, err
		case withMeta && slices.ContainsFunc(reply.Extra, isText):
			withMeta = false
		case count > 1:
			count = max(1, min(count-1, count*r.room/len(packet)))
		case len(a.extra) > 0 || len(reply.Ns) > 0:
			a.extra, reply.Ns = nil, nil
		case count == 1:
			count = 0
		default:
			return nil, errors.New("not even an empty reply fits")
		}
	}
}

func isText(record dns.RR) bool { return record.Header().Rrtype == dns.TypeTXT }

// extrasOf joins the extras of several records, giving each name's only once.
func extrasOf(groups [][]dns.RR, withMeta bool) []dns.RR {
	type set struct {
		owner  string
		rrtype uint16
	}
	if len(groups) == 0 {
		return nil
	}
	all := make([]dns.RR, 0, 2*len(groups)+1)
	givenBy := make(map[set]int, len(groups))
	for i, group := range groups {
		for _, record := range group {
			if !withMeta && isText(record) {
				continue
			}
			key := set{record.Header().Name, record.Header().Rrtype}
			if giver, given := givenBy[key]; !given || giver == i {
				givenBy[key], all = i, append(all, record)
			}
		}
	}
	return all
}
