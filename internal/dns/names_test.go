package dns

import (
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/miekg/dns"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

const (
	srvA = "1 1 80 a.node.dc1.consul. + a.node.dc1.consul. 10.0.0.1"
	ipA  = "10.0.0.1"
)

func (z *zone) addWeb() {
	z.add(node("a", ipA), model.Service{Service: "web", Port: 80, Tags: []string{"v1.2"}}, model.Passing)
	z.add(node("b", "10.0.0.2"), model.Service{Service: "Web", Port: 81, Tags: []string{"green"}, Weights: model.Weights{Passing: 9, Warning: 3}}, model.Warning)
	z.add(node("c", "10.0.0.3"), model.Service{Service: "web", Port: 82, Tags: []string{"down"}}, model.Critical)
}

func TestServiceNames(t *testing.T) {
	z := newZone(t, `datacenter = "Dc1"`)
	z.addWeb()
	const both = "10.0.0.1, 10.0.0.2"
	z.want(map[string]string{
		"A web.service.consul":                              both,
		"ANY WEB.Service.DC1.Consul":                        both,
		"A web.service.dc1.dc.consul":                       both,
		"A web.service.default.ns.default.ap.dc1.dc.consul": both,
		"A _web._tcp.service.consul":                        both,
		"A _web._tcp.dc1.consul":                            both,
		"A v1.2.web.service.consul":                         ipA,
		"SRV _web._GREEN.consul":                            "1 3 81 b.node.dc1.consul. + b.node.dc1.consul. 10.0.0.2",
		"SRV v1.2.web.service.consul":                       srvA,
		"A A.Node.Dc1.consul":                               ipA,
		"AAAA web.service.consul":                           "NODATA",
		"MX web.service.consul":                             "NODATA",
		"A down.web.service.consul":                         "NXDOMAIN",
		"A _web._udp.service.consul":                        "NXDOMAIN",
		"A nothing.service.consul":                          "NXDOMAIN",
		"A web.service.team.ns.consul":                      "NXDOMAIN",
		"A web.consul":                                      "NXDOMAIN",
		`A web\000a.service.consul`:                         "NXDOMAIN",
		"A web.service.dc2.consul":                          "SERVFAIL",
		"A web.service.notconsul":                           "SERVFAIL",
		`A web.service\.consul`:                             "SERVFAIL",
	})
}

// A resolver that asks label by label stops at the first NXDOMAIN.
func TestEveryNameAboveARealOneExists(t *testing.T) {
	z := newZone(t, "")
	z.addWeb()
	z.add(node("db.example.com", "10.0.0.9"), model.Service{Service: "db", Ports: model.ServicePorts{{Name: "sql", Port: 1, Default: true}}}, model.Passing)
	z.apply(&state.SetQuery{Query: &model.PreparedQuery{ID: model.NewID(), Name: "q", Service: api.ServiceQuery{Service: "web"}}})
	for _, name := range []string{
		"v1.2.web.service.dc1.consul.", "web.service.dc1.dc.consul.", "_web._tcp.consul.", "_web._green.service.consul.",
		"db.example.com.node.consul.", "0a000001.addr.dc1.consul.", "db.service.sql.port.consul.", "_q._tcp.query.consul.",
	} {
		if got := z.ask("A " + name); !strings.HasPrefix(got, "10.") {
			t.Errorf("%s: %s", name, got)
		}
		for _, start := range dns.Split(name) {
			if got := z.ask("MX " + name[start:]); got != "NODATA" {
				t.Errorf("%s, above %s: %s", name[start:], name, got)
			}
		}
	}
	z.want(map[string]string{"A service.consul": "NODATA", "TXT consul": "NODATA", "A org.node.consul": "NXDOMAIN"})
	z.apply(&state.Deregister{Node: "db.example.com"})
	z.want(map[string]string{"A com.node.consul": "NXDOMAIN"})
}

func TestAddressesAndTargets(t *testing.T) {
	z := newZone(t, `alt_domain = "alt.consul"`)
	a := node("a", ipA)
	z.add(a, model.Service{Service: "own", ID: "4", Address: "10.9.9.9", Port: 1}, model.Passing)
	z.add(a, model.Service{Service: "own", ID: "6", Address: "fd00::1", Port: 2}, model.Passing)
	z.add(a, model.Service{Service: "twice", ID: "t1", Port: 1}, model.Passing)
	z.add(a, model.Service{Service: "twice", ID: "t2", Port: 2}, model.Passing)
	z.add(a, model.Service{Service: "ports", Ports: model.ServicePorts{{Name: "http", Port: 80, Default: true}, {Name: "Admin", Port: 90}}}, model.Passing)
	z.add(a, model.Service{Service: "my app", Port: 80}, model.Passing)
	z.add(node("no name", "10.0.0.4"), model.Service{Service: "odd", Port: 1}, model.Passing)
	z.add(a, model.Service{Service: "odd", Address: "http://not a host", Port: 1}, model.Passing)
	dual := node("dual", "10.0.0.5")
	dual.TaggedAddresses = map[string]string{"lan_ipv4": "10.0.0.5", "lan_ipv6": "fd00::5"}
	z.add(dual, model.Service{Service: "dual"}, model.Passing)

	const v6 = "fd000000000000000000000000000001.addr.dc1.consul."
	z.want(map[string]string{
		"SRV own.service.consul":                             "1 1 1 0a090909.addr.dc1.consul., 1 1 2 " + v6 + " + 0a090909.addr.dc1.consul. 10.9.9.9 + " + v6 + " fd00::1",
		"AAAA own.service.consul":                            "fd00::1",
		"AAAA " + v6:                                         "fd00::1",
		"A " + v6:                                            "NODATA",
		"A 0A090909.addr.consul":                             "10.9.9.9",
		"A zz.addr.consul":                                   "NXDOMAIN",
		"A twice.service.consul":                             ipA,
		"SRV twice.service.alt.consul":                       "1 1 1 a.node.dc1.alt.consul., 1 1 2 a.node.dc1.alt.consul. + a.node.dc1.alt.consul. 10.0.0.1",
		"SRV ports.service.consul":                           srvA,
		"SRV ports.service.admin.port.consul":                strings.Replace(srvA, "80", "90", 1),
		"SRV ports.service.none.port.consul":                 "NXDOMAIN",
		`A my\032app.service.consul`:                         ipA,
		"SRV odd.service.consul":                             "1 1 1 0a000004.addr.dc1.consul. + 0a000004.addr.dc1.consul. 10.0.0.4",
		"ANY dual.service.consul":                            "10.0.0.5, fd00::5",
		"PTR 1.0.0.10.in-addr.arpa":                          "a.node.dc1.consul.",
		"PTR 9.9.9.10.IN-ADDR.ARPA":                          "own.service.dc1.consul.",
		"PTR 8.8.8.10.in-addr.arpa":                          "SERVFAIL",
		"PTR 1" + strings.Repeat(".0", 29) + ".d.f.ip6.arpa": "own.service.dc1.consul.",
	})
}

func TestNodeMetadata(t *testing.T) {
	z := newZone(t, "")
	a := node("a", ipA)
	a.Meta = map[string]string{"k": "a`b\\c", "rfc1035-x": "plain"}
	z.add(a, model.Service{Service: "web", Port: 80}, model.Passing)
	long := node("long", "10.0.0.2")
	long.Meta = map[string]string{"k": strings.Repeat("v", 300)}
	z.apply(&state.Register{Node: long})
	const k = "\"k=a``b\\\\c\""
	z.want(map[string]string{
		"TXT a.node.consul":      k + `, "plain"`,
		"ANY a.node.consul":      k + `, "plain", 10.0.0.1`,
		"A a.node.consul":        "10.0.0.1 + a.node.consul. " + k + ` + a.node.consul. "plain"`,
		"SRV a.node.consul":      "NODATA",
		"SRV web.service.consul": "1 1 80 a.node.dc1.consul. + a.node.dc1.consul. " + k + ` + a.node.dc1.consul. "plain" + a.node.dc1.consul. 10.0.0.1`,
		"TXT long.node.consul":   `"k=` + strings.Repeat("v", 253) + `" "` + strings.Repeat("v", 47) + `"`,
	})
	z.server.Reload(loadConfig(t, `dns_config { enable_additional_node_meta_txt = false }`))
	z.want(map[string]string{"A a.node.consul": ipA, "SRV web.service.consul": srvA, "TXT a.node.consul": k + `, "plain"`})
}

func TestTheApex(t *testing.T) {
	z := newZone(t, `dns_config { soa { min_ttl = 7, retry = 8 } }`)
	z.add(node("s1", ipA), model.Service{Service: model.ServerService, Port: 8300}, model.Passing)
	z.add(node("s2", "10.0.0.2"), model.Service{Service: model.ServerService, Port: 8300}, model.Critical)
	z.want(map[string]string{"NS consul": "s1.node.dc1.consul. + s1.node.dc1.consul. 10.0.0.1", "SOA service.consul": "NODATA"})
	reply := z.exchange("udp", question("consul.", dns.TypeSOA))
	if soa := reply.Answer[0].(*dns.SOA); soa.Ns != "ns.consul." || soa.Minttl != 7 || soa.Hdr.Ttl != 7 || soa.Retry != 8 || len(reply.Ns) != 1 || len(reply.Extra) != 1 {
		t.Errorf("got %v", reply)
	}
}

func TestMeshNamesAndPreparedQueries(t *testing.T) {
	z := newZone(t, "")
	z.addWeb()
	z.add(node("p", "10.0.0.7"), model.Service{
		Kind: api.ServiceKindConnectProxy, Service: "web-sidecar-proxy", Port: 21000, Proxy: model.Proxy{DestinationServiceName: "web"},
	}, model.Passing)
	id := model.NewID()
	for _, q := range []*model.PreparedQuery{
		{ID: id, Service: api.ServiceQuery{Service: "web", OnlyPassing: true}},
		{ID: model.NewID(), Name: "all.web", Service: api.ServiceQuery{Service: "web", Near: "c", IgnoreCheckIDs: []string{"of web"}}},
		{ID: model.NewID(), Name: "near", Service: api.ServiceQuery{Service: "web", Near: "_ip"}},
		{ID: model.NewID(), Name: "mesh-", Template: api.QueryTemplate{Type: "name_prefix_match"}, Service: api.ServiceQuery{Service: "${name.suffix}", Connect: true}},
	} {
		z.apply(&state.SetQuery{Query: q})
	}
	virtual, _ := z.store.View().VirtualIP("web")
	z.want(map[string]string{
		"SRV web.connect.consul":      "1 1 21000 p.node.dc1.consul. + p.node.dc1.consul. 10.0.0.7",
		"A web.virtual.consul":        virtual.String(),
		"A db.virtual.consul":         "NXDOMAIN",
		"A web.ingress.consul":        "NXDOMAIN",
		"SRV " + id + ".query.consul": srvA,
		"A all.web.query.consul":      "10.0.0.1, 10.0.0.2, 10.0.0.3",
		"A all.web._tcp.query.consul": "10.0.0.1, 10.0.0.2, 10.0.0.3",
		"A mesh-web.query.consul":     "10.0.0.7",
		"A mesh-db.query.consul":      "NXDOMAIN",
		"A other.query.consul":        "NXDOMAIN",
	})
	fromB := question("near.query.consul.", dns.TypeA).SetEdns0(1232, false)
	fromB.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_SUBNET{Code: dns.EDNS0SUBNET, Family: 1, SourceNetmask: 32, Address: []byte{10, 0, 0, 2}}}
	for range 20 {
		if reply := z.exchange("udp", question("all.web.query.consul.", dns.TypeA)); reply.Answer[0].(*dns.A).A.String() != "10.0.0.3" {
			t.Fatalf("the near node is not first: %v", reply)
		}
		reply := z.exchange("udp", fromB)
		if reply.Answer[0].(*dns.A).A.String() != "10.0.0.2" || reply.IsEdns0().Option[0].(*dns.EDNS0_SUBNET).SourceScope != 32 {
			t.Fatalf("the client's node is not first, for that client alone: %v", reply)
		}
	}
}

func TestTTLs(t *testing.T) {
	z := newZone(t, `dns_config {
		node_ttl = "1s"
		service_ttl { "*" = "2s", "w*" = "3s", "wo*" = "4s", "Word" = "5s" }
	}`)
	for _, name := range []string{"db", "web", "work", "word"} {
		z.add(node("a", ipA), model.Service{Service: name}, model.Passing)
	}
	for name, ttl := range map[string]string{"own": "6s", "zero": "0s", "unset": ""} {
		z.apply(&state.SetQuery{Query: &model.PreparedQuery{ID: model.NewID(), Name: name, Service: api.ServiceQuery{Service: "web"}, DNS: api.QueryDNSOptions{TTL: ttl}}})
	}
	for name, want := range map[string]uint32{
		"a.node": 1, "db.service": 2, "web.service": 3, "work.service": 4, "word.service": 5, "own.query": 6, "zero.query": 0, "unset.query": 3,
	} {
		if got := z.exchange("udp", question(name+".consul.", dns.TypeA)).Answer[0].Header().Ttl; got != want {
			t.Errorf("%s: TTL %d, want %d", name, got, want)
		}
	}
}

func TestAnswersFollowEachChangeAtOnce(t *testing.T) {
	z := newZone(t, "")
	z.want(map[string]string{"A web.service.consul": "SERVFAIL"}) // no state yet, which is not "no such name"
	z.addWeb()
	z.want(map[string]string{"A web.service.consul": "10.0.0.1, 10.0.0.2"})
	z.server.Reload(loadConfig(t, `dns_config { only_passing = true }`))
	z.want(map[string]string{"A web.service.consul": ipA})
	z.apply(&state.Register{Node: node("a", "10.0.0.8")})
	z.want(map[string]string{"A web.service.consul": "10.0.0.8"})
	z.apply(&state.Deregister{Node: "a"})
	z.want(map[string]string{"A web.service.consul": "NXDOMAIN"})
}

func TestWhatTheTokenMayNotReadDoesNotExist(t *testing.T) {
	z := newZone(t, "", withRules(
		acl.Rule{Resource: acl.Node, Name: "a", Level: acl.Read},
		acl.Rule{Resource: acl.Service, Name: "web", Level: acl.Read},
	))
	z.addWeb()
	z.add(node("a", ipA), model.Service{Service: "db", Address: "10.9.9.9", Connect: model.Connect{Native: true}}, model.Passing)
	z.apply(&state.SetQuery{Query: &model.PreparedQuery{ID: model.NewID(), Name: "db", Service: api.ServiceQuery{Service: "db"}}})
	z.want(map[string]string{
		"A web.service.consul":      ipA,
		"A b.node.consul":           "NXDOMAIN",
		"A db.service.consul":       "NXDOMAIN",
		"A db.connect.consul":       "NXDOMAIN",
		"A db.virtual.consul":       "NXDOMAIN",
		"A db.query.consul":         "NXDOMAIN",
		"PTR 9.9.9.10.in-addr.arpa": "SERVFAIL",
	})
}
