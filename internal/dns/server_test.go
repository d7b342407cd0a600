package dns

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

const many = "many.service.consul."

func TestHowManyRecordsComeBack(t *testing.T) {
	z := newZone(t, "")
	z.addMany(100)
	for _, c := range []struct {
		settings, network string
		size              uint16
		want              int
		truncated         bool
	}{
		{network: "udp", want: 3},
		{network: "udp", size: 512, want: 3},
		{network: "udp", size: 1232, want: 74},
		{network: "udp", size: 4096, want: 100},
		{network: "tcp", want: 100},
		{settings: "udp_answer_limit = 5", network: "udp", want: 5},
		{settings: "enable_truncate = true", network: "udp", want: 3, truncated: true},
		{settings: "enable_truncate = true", network: "udp", size: 4096, want: 100},
		{settings: "enable_truncate = true, a_record_limit = 2", network: "udp", want: 2},
		{settings: "a_record_limit = 7", network: "tcp", want: 7},
		{settings: "disable_compression = true", network: "udp", size: 1232, want: 33},
	} {
		z.server.Reload(loadConfig(t, "dns_config { "+c.settings+" }"))
		request := question(many, dns.TypeA)
		if c.size > 0 {
			request.SetEdns0(c.size, false)
		}
		reply := z.exchange(c.network, request)
		if got := len(dns.Dedup(reply.Answer, nil)); got != c.want || reply.Truncated != c.truncated {
			t.Errorf("%+v: got %d distinct records, truncated %v", c, got, reply.Truncated)
		}
	}
}

func TestEveryInstanceGetsItsTurnFirst(t *testing.T) {
	z := newZone(t, "")
	z.addMany(10)
	for _, network := range []string{"udp", "tcp"} {
		first := make(map[string]bool)
		for i := 0; i < 1000 && len(first) < 10; i++ {
			first[z.exchange(network, question(many, dns.TypeSRV)).Answer[0].(*dns.SRV).Target] = true
		}
		if len(first) != 10 {
			t.Errorf("over %s only %d of 10 came first", network, len(first))
		}
	}
}

func (z *zone) respond(request *dns.Msg, tcp bool) []byte {
	packet, err := request.Pack()
	if err != nil {
		z.t.Fatal(err)
	}
	return z.server.respondInTime(z.t.Context(), query{packet: packet, tcp: tcp})
}

func TestAReplyFitsAndEachTargetHasItsAddress(t *testing.T) {
	z := newZone(t, "")
	z.addMany(1500)
	z.ask("A " + many) // the server runs
	rapid.Check(t, func(t *rapid.T) {
		request, limit, tcp := question(many, dns.TypeSRV), dns.MaxMsgSize, rapid.IntRange(0, 19).Draw(t, "tcp") == 19
		if !tcp {
			size := rapid.Uint16Range(0, 5000).Draw(t, "size")
			request.SetEdns0(size, false)
			limit = max(int(size), dns.MinMsgSize)
		}
		packet := z.respond(request, tcp)
		var reply dns.Msg
		if err := reply.Unpack(packet); err != nil || len(packet) > limit || len(reply.Answer) < 3 || reply.Truncated {
			t.Fatalf("%d bytes for a limit of %d, %d records, truncated %v, error %v", len(packet), limit, len(reply.Answer), reply.Truncated, err)
		}
		if len(reply.Answer) > 3 && len(packet) < limit*8/10 {
			t.Fatalf("only %d of %d bytes are used", len(packet), limit)
		}
		addresses := make(map[string]bool)
		for _, record := range reply.Extra {
			if a, ok := record.(*dns.A); ok {
				addresses[a.Hdr.Name] = true
			}
		}
		for _, record := range reply.Answer {
			if target := record.(*dns.SRV).Target; !addresses[target] || len(addresses) != len(reply.Answer) {
				t.Fatalf("%d addresses for %d targets; %s has one: %v", len(addresses), len(reply.Answer), target, addresses[target])
			}
		}
	})
}

func TestMetadataNeverCrowdsOutAnAddress(t *testing.T) {
	z := newZone(t, "")
	big := node("a", ipA)
	big.Meta = map[string]string{"k": strings.Repeat("v", 512)}
	z.add(big, model.Service{Service: "web", Port: 80}, model.Passing)
	z.want(map[string]string{"A a.node.consul": ipA, "SRV web.service.consul": srvA})
	if reply := z.exchange("udp", question("a.node.consul.", dns.TypeTXT)); !reply.Truncated {
		t.Errorf("the client is not sent on to TCP: %v", reply)
	}
}

// onlyV6 knows outside.test. by its AAAA alone.
func onlyV6(request, reply *dns.Msg) bool {
	switch q := request.Question[0]; {
	case q.Qtype == dns.TypePTR:
		reply.Answer = []dns.RR{&dns.PTR{Hdr: header(q.Name, dns.TypePTR, 9), Ptr: "outside.test."}}
	case q.Name != "outside.test.":
		reply.Rcode = dns.RcodeNameError
	case q.Qtype == dns.TypeAAAA:
		reply.Answer = []dns.RR{addressRecord(q.Name, 9, netip.MustParseAddr("fd00::9"))}
	}
	return true
}

func TestRecursorsAndHostNames(t *testing.T) {
	failing := recursor(t, func(_, reply *dns.Msg) bool { reply.Rcode = dns.RcodeServerFailure; return true })
	z := newZone(t, fmt.Sprintf(`recursors = [%q, %q]`, failing, recursor(t, onlyV6)))
	a := node("a", ipA)
	z.add(a, model.Service{Service: "web", Port: 80}, model.Passing)
	z.add(a, model.Service{Service: "mixed", ID: "ip"}, model.Passing)
	z.add(a, model.Service{Service: "mixed", ID: "host", Address: "outside.test"}, model.Passing)
	z.add(a, model.Service{Service: "alias", Address: "web.service.consul"}, model.Passing)
	z.add(a, model.Service{Service: "own", Address: "own.service.consul"}, model.Passing)
	z.add(a, model.Service{Service: "ping", Address: "pong.service.consul"}, model.Passing)
	z.add(a, model.Service{Service: "pong", Address: "ping.service.consul"}, model.Passing)
	z.add(node("far", "outside.test"), model.Service{Service: "far", Port: 80}, model.Passing)
	z.want(map[string]string{
		"AAAA outside.test":         "fd00::9",
		"A other.test":              "NXDOMAIN without SOA",
		"PTR 8.8.8.10.in-addr.arpa": "outside.test.",
		"AAAA far.service.consul":   "CNAME outside.test., fd00::9",
		"AAAA far.node.consul":      "CNAME outside.test., fd00::9",
		"A far.service.consul":      "CNAME outside.test.",
		"SRV far.service.consul":    "1 1 80 outside.test. + outside.test. fd00::9",
		"A mixed.service.consul":    ipA,
		"A alias.service.consul":    "CNAME web.service.consul., 10.0.0.1",
		"A own.service.consul":      ipA,
		"A ping.service.consul":     "CNAME pong.service.consul., CNAME ping.service.consul.",
	})
}

func TestALongOutsideAnswerComesOverTCP(t *testing.T) {
	const count = 200
	z := newZone(t, fmt.Sprintf(`recursors = [%q]`, recursor(t, func(request, reply *dns.Msg) bool {
		for i := range count {
			reply.Answer = append(reply.Answer, addressRecord(request.Question[0].Name, 1, netip.AddrFrom4([4]byte{10, 9, 0, byte(i)})))
		}
		return true
	})))
	z.add(node("far", "outside.test"), model.Service{Service: "far"}, model.Passing)
	if reply := z.exchange("udp", question("outside.test.", dns.TypeA)); !reply.Truncated {
		t.Errorf("over UDP, %d records came with no TC", len(reply.Answer))
	}
	for name, want := range map[string]int{"outside.test.": count, "far.service.consul.": count + 1} {
		if reply := z.exchange("tcp", question(name, dns.TypeA)); len(reply.Answer) != want || reply.Truncated {
			t.Errorf("%s over TCP has %d records, want %d", name, len(reply.Answer), want)
		}
	}
}

func TestASilentRecursorHoldsUpNoOtherQuery(t *testing.T) {
	asked := make(chan struct{}, 1)
	z := newZone(t, fmt.Sprintf(`recursors = [%q]
		dns_config { recursor_timeout = "1h" }`, recursor(t, func(_, _ *dns.Msg) bool { asked <- struct{}{}; return false })))
	z.addWeb()
	conn, err := dns.Dial("udp", z.udp)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	_ = conn.WriteMsg(question("outside.test.", dns.TypeA))
	<-asked
	_ = conn.WriteMsg(question("a.node.consul.", dns.TypeA))
	if reply, err := conn.ReadMsg(); err != nil || summary(reply) != ipA {
		t.Errorf("the first reply is %v, %v", reply, err)
	}
}

func TestOddRequests(t *testing.T) {
	z := newZone(t, "")
	z.addWeb()
	for want, spoil := range map[int]func(*dns.Msg){
		dns.RcodeFormatError:    func(m *dns.Msg) { m.Question = nil },
		dns.RcodeNotImplemented: func(m *dns.Msg) { m.Opcode = dns.OpcodeUpdate },
		dns.RcodeRefused:        func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS },
		dns.RcodeBadVers:        func(m *dns.Msg) { m.SetEdns0(512, false).IsEdns0().SetVersion(1) },
		dns.RcodeSuccess: func(m *dns.Msg) { // a query of more than 512 bytes
			m.SetEdns0(1232, false).IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_PADDING{Padding: make([]byte, 900)}}
		},
	} {
		request := question("a.node.consul.", dns.TypeA)
		spoil(request)
		if got := z.exchange("udp", request).Rcode; got != want {
			t.Errorf("got %s, want %s", dns.RcodeToString[got], dns.RcodeToString[want])
		}
	}
	if reply := z.respond(new(dns.Msg).SetReply(question("a.node.consul.", dns.TypeA)), false); reply != nil {
		t.Error("a response was answered")
	}
}

func TestAConnectionCarriesAnyNumberOfQueries(t *testing.T) {
	z := newZone(t, "")
	z.addWeb()
	conn, err := dns.Dial("tcp", z.tcp)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	for i := range 200 {
		_ = conn.WriteMsg(question("a.node.consul.", dns.TypeA))
		if reply, err := conn.ReadMsg(); err != nil || summary(reply) != ipA {
			t.Fatalf("query %d: %v, %v", i, reply, err)
		}
	}
}

func TestPastTheBoundTheLongestSilentConnectionGoes(t *testing.T) {
	var open streams
	talker, _ := net.Pipe()
	silent, _ := net.Pipe()
	talking := open.add(talker)
	open.add(silent)
	for range maxStreams - 1 {
		open.heard(talking)
		conn, _ := net.Pipe()
		open.add(conn)
	}
	if open.open.Len() != maxStreams || silent.SetDeadline(time.Time{}) == nil || talker.SetDeadline(time.Time{}) != nil {
		t.Errorf("%d are open, or the wrong one was closed", open.open.Len())
	}
}

func TestMadeUpNamesTakeNoRoom(t *testing.T) {
	z := newZone(t, "")
	z.addWeb()
	for i := range 50 {
		z.ask(fmt.Sprintf("A x%d.service.consul", i))
		z.ask(fmt.Sprintf("A x%d.web.service.consul", i))
	}
	z.ask("A web.service.consul")
	z.server.pools.mu.Lock()
	defer z.server.pools.mu.Unlock()
	if got := len(z.server.pools.held); got != 1 {
		t.Errorf("%d pools are held, want 1", got)
	}
}

func TestABusyPortNamesItsSetting(t *testing.T) {
	cfg := loadConfig(t, "")
	cfg.Network.DNS = []netip.AddrPort{netip.MustParseAddrPort(newZone(t, "").tcp)}
	if _, err := Listen(cfg, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), "ports.dns") {
		t.Errorf("got %v", err)
	}
}

// FuzzRespond checks that any packet gets nothing, or a reply that parses and has its ID.
func FuzzRespond(f *testing.F) {
	z := newZone(f, "")
	z.addWeb()
	z.apply(&state.Register{Node: node("h", "web.service.consul")})
	z.ask("A a.node.consul") // the server runs
	for _, name := range []string{
		".", "consul.", "v1.2.web.service.dc1.consul.", "_web._tcp.consul.", "_._.service.consul.", "port.dc.consul.", "h.node.consul.",
		`\000\255\..node.consul.`, "0a000001.addr.consul.", "q.query.consul.", "1.0.0.10.in-addr.arpa.", "f.ip6.arpa.",
	} {
		packet, _ := question(name, dns.TypeANY).SetEdns0(1232, true).Pack()
		f.Add(packet)
		f.Add(packet[:len(packet)/2])
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		packed := z.server.respondInTime(t.Context(), query{packet: packet})
		if packed == nil {
			return
		}
		var reply dns.Msg
		if err := reply.Unpack(packed); err != nil || !reply.Response || string(packed[:2]) != string(packet[:2]) {
			t.Fatalf("%x got %x: %v", packet, packed, err)
		}
	})
}

func BenchmarkRespond(b *testing.B) {
	z := newZone(b, "")
	z.addMany(100)
	z.ask("A " + many)
	atOnce, cancel := context.WithCancel(b.Context())
	cancel()
	for name, request := range map[string]*dns.Msg{
		"A":        question(many, dns.TypeA),
		"SRV":      question(many, dns.TypeSRV),
		"A 1232":   question(many, dns.TypeA).SetEdns0(1232, false),
		"SRV 1232": question(many, dns.TypeSRV).SetEdns0(1232, false),
	} {
		packet, _ := request.Pack()
		buffer := make([]byte, dns.MaxMsgSize)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if reply, err := z.server.respond(atOnce, query{packet: packet}, buffer); err != nil || len(reply) <= len(packet) {
					b.Fatal(err)
				}
			}
		})
	}
}
