package dns

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/discovery"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/state"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// zone is a server on real sockets, over a real store.
type zone struct {
	t         testing.TB
	server    *Server
	store     *state.Store
	directory *discovery.Directory
	udp, tcp  string
}

func loadConfig(t testing.TB, hcl string) *config.Config {
	t.Helper()
	cfg, err := config.Load(config.Sources{Dev: true, HCL: []string{hcl}})
	if err != nil {
		t.Fatal(err)
	}
	cfg.Network.DNS = []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:0")}
	return cfg
}

// newZone starts a server. Each edit may change the zone before it serves.
func newZone(t testing.TB, hcl string, edits ...func(*zone)) *zone {
	t.Helper()
	server, err := Listen(loadConfig(t, hcl), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	z := &zone{t: t, server: server, store: state.NewStore(), udp: server.udp[0].LocalAddr().String(), tcp: server.tcp[0].Addr().String()}
	tracker := relay.NewTracker(true, time.Second)
	tracker.SetTerm(t.Context())
	z.directory = &discovery.Directory{
		Source: z.store, Tokens: ops.Unchecked, Node: "a",
		Token: func() string { return "" }, Freshness: &discovery.Freshness{Tracker: tracker},
	}
	for _, edit := range edits {
		edit(z)
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		server.Run(t.Context(), z.directory)
	}()
	t.Cleanup(func() { <-stopped })
	return z
}

func withRules(rules ...acl.Rule) func(*zone) {
	return func(z *zone) { z.directory.Tokens = ops.Fixed{Rights: acl.Compile(false, rules).For("accessor")} }
}

func (z *zone) apply(cmd state.Command) {
	z.t.Helper()
	encoded, err := state.Encode(cmd, time.Now())
	if err == nil {
		err = z.store.Apply([]state.Entry{{Index: z.store.View().Applied() + 1, Data: encoded.Data}})[0].Err
	}
	if err != nil {
		z.t.Fatal(err)
	}
}

func node(name, address string) *model.Node { return &model.Node{Node: name, Address: address} }

func (z *zone) add(n *model.Node, s model.Service, status model.Status) {
	z.t.Helper()
	s.Normalize()
	check := &model.Check{Node: n.Node, CheckID: "of " + s.ID, ServiceID: s.ID, Status: status}
	check.Normalize()
	z.apply(&state.Register{Node: n, Services: []*model.Service{&s}, Checks: []*model.Check{check}})
}

// addMany registers count instances of the service "many", each on a node of its own.
func (z *zone) addMany(count int) {
	for i := range count {
		n := node(fmt.Sprintf("node-%d", i), fmt.Sprintf("10.1.%d.%d", i/256, i%256))
		n.Meta = map[string]string{"rack": "r1"}
		z.add(n, model.Service{Service: "many", Port: 80}, model.Passing)
	}
}

func question(name string, qtype uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, qtype) }

func (z *zone) exchange(network string, request *dns.Msg) *dns.Msg {
	z.t.Helper()
	address := map[string]string{"udp": z.udp, "tcp": z.tcp}[network]
	reply, _, err := (&dns.Client{Net: network, Timeout: 20 * time.Second}).Exchange(request, address)
	if err != nil {
		z.t.Fatalf("%v: %v", request.Question, err)
	}
	return reply
}

// ask takes a question such as "A web.service.consul", and sums up the reply.
func (z *zone) ask(text string) string {
	z.t.Helper()
	qtype, name, _ := strings.Cut(text, " ")
	return summary(z.exchange("udp", question(dns.Fqdn(name), dns.StringToType[qtype])))
}

// summary gives NXDOMAIN, NODATA or another failure, or else the answer's data,
// sorted but for CNAMEs, and after a plus the extra records.
func summary(reply *dns.Msg) string {
	if len(reply.Answer) == 0 {
		hasSOA := len(reply.Ns) == 1 && reply.Ns[0].Header().Rrtype == dns.TypeSOA && reply.Authoritative
		switch {
		case reply.Rcode == dns.RcodeSuccess && hasSOA:
			return "NODATA"
		case reply.Rcode == dns.RcodeNameError && !hasSOA:
			return "NXDOMAIN without SOA"
		}
		return dns.RcodeToString[reply.Rcode]
	}
	data := func(record dns.RR) string { return strings.TrimPrefix(record.String(), record.Header().String()) }
	var aliases, answers, extras []string
	for _, record := range reply.Answer {
		if record.Header().Rrtype == dns.TypeCNAME {
			aliases = append(aliases, "CNAME "+data(record))
		} else {
			answers = append(answers, data(record))
		}
	}
	for _, record := range reply.Extra {
		extras = append(extras, " + "+record.Header().Name+" "+data(record))
	}
	slices.Sort(answers)
	slices.Sort(extras)
	return strings.Join(append(aliases, answers...), ", ") + strings.Join(extras, "")
}

func (z *zone) want(cases map[string]string) {
	z.t.Helper()
	for text, want := range cases {
		if got := z.ask(text); got != want {
			z.t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

// recursor starts a resolver on UDP and TCP, and returns its address.
func recursor(t *testing.T, handle func(request, reply *dns.Msg) (send bool)) string {
	t.Helper()
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
		if reply := new(dns.Msg).SetReply(request); handle(request, reply) {
			if w.LocalAddr().Network() == "udp" {
				reply.Truncate(dns.MinMsgSize)
			}
			_ = w.WriteMsg(reply)
		}
	})
	conn, listener := onePortForBoth(t)
	for _, server := range []*dns.Server{{PacketConn: conn}, {Listener: listener}} {
		started := make(chan struct{})
		server.Handler, server.NotifyStartedFunc = handler, func() { close(started) }
		go func() { _ = server.ActivateAndServe() }()
		<-started
		t.Cleanup(func() { _ = server.ShutdownContext(context.Background()) })
	}
	return conn.LocalAddr().String()
}

func onePortForBoth(t *testing.T) (conn net.PacketConn, listener net.Listener) {
	var err error
	for range 20 { // a free UDP port may be taken on TCP
		if conn, err = new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0"); err != nil {
			break
		}
		if listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", conn.LocalAddr().String()); err == nil {
			return conn, listener
		}
		_ = conn.Close()
	}
	t.Fatal(err)
	return nil, nil
}
