package chain_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/model"
)

type entrySet map[[2]string]api.ConfigEntry

func (s entrySet) Entry(kind, name string) api.ConfigEntry { return s[[2]string{kind, name}] }

// entriesOf reads lines of the form "KIND NAME HCL".
func entriesOf(t rapid.TB, lines ...string) entrySet {
	t.Helper()
	set := entrySet{}
	for _, line := range lines {
		parts := strings.SplitN(line, " ", 3)
		node, err := document.Parse(fmt.Appendf(nil, "Kind = %q\nName = %q\n%s", parts[0], parts[1], parts[2]))
		if err != nil {
			t.Fatal(err)
		}
		e, err := entry.Decode(node)
		if err != nil {
			t.Fatal(err)
		}
		set[[2]string{e.GetKind(), e.GetName()}] = e
	}
	return set
}

const (
	allHTTP    = `proxy-defaults global Config { protocol = "http" }`
	webSubsets = `service-resolver web Subsets { v1 {} v2 {} } `
)

func compile(entries chain.Entries, overrides chain.Overrides) (*chain.Chain, error) {
	return chain.Compile(entries, chain.Request{Service: "web", Datacenter: "dc1", TrustDomain: "td.consul", Overrides: overrides})
}

// outline writes the graph under a node in one line.
func outline(c *chain.Chain, key string) string {
	var parts []string
	node := c.Nodes[key]
	for _, route := range node.Routes {
		parts = append(parts, route.Definition.Match.HTTP.PathPrefix+" "+outline(c, route.NextNode))
	}
	for _, split := range node.Splits {
		parts = append(parts, fmt.Sprintf("%g%% %s", split.Weight, outline(c, split.NextNode)))
	}
	if node.Resolver == nil {
		return "(" + strings.Join(parts, ", ") + ")"
	}
	targets := []string{node.Resolver.Target}
	if node.Resolver.Failover != nil {
		targets = append(targets, node.Resolver.Failover.Targets...)
	}
	for _, id := range targets {
		parts = append(parts, strings.Replace(strings.TrimSuffix(c.Targets[id].ID, ".dc1"), ".default.default", "", 1))
	}
	return strings.Join(parts, " else ")
}

func TestWhereTrafficGoes(t *testing.T) {
	for _, c := range []struct {
		name    string
		entries []string
		want    string
	}{
		{"no entries", nil, "web"},
		{"a default subset", []string{webSubsets + `DefaultSubset = "v2"`}, "v2.web"},
		{"redirects are followed to the end", []string{`service-resolver web Redirect { Service = "a" }`, `service-resolver a Redirect { Service = "b" Datacenter = "dc2" }`}, "b.dc2"},
		{"a redirect to itself elsewhere", []string{`service-resolver web Redirect { Datacenter = "dc2" }`}, "web.dc2"},
		{"a redirect to a peer", []string{`service-resolver web Redirect { Peer = "east" }`}, "web.external.east"},
		{"failover skips itself", []string{`service-resolver web Failover { "*" { Datacenters = ["dc1", "dc2", "dc3"] } }`}, "web else web.dc2 else web.dc3"},
		{"a subset's failover beats the wildcard's", []string{webSubsets + `DefaultSubset = "v1" Failover { "*" { Service = "a" } v1 { ServiceSubset = "v2" } }`}, "v1.web else v2.web"},
		{"failover is one step", []string{`service-resolver web Failover { "*" { Service = "a" } }`, `service-resolver a Failover { "*" { Service = "web" } }`}, "web else a"},
		{"a subset does not follow to another service", []string{webSubsets + `DefaultSubset = "v1" Failover { "*" { Service = "a" } }`}, "v1.web else a"},
		{"nested splits multiply", []string{
			allHTTP, webSubsets,
			`service-splitter web Splits = [{Weight = 50 ServiceSubset = "v1"}, {Weight = 50 Service = "a"}]`,
			`service-splitter a Splits = [{Weight = 10}, {Weight = 90 Service = "b"}]`,
		}, "(50% v1.web, 5% a, 45% b)"},
		{"a route to a subset passes over the splitter", []string{
			allHTTP, webSubsets,
			`service-splitter web Splits = [{Weight = 90 ServiceSubset = "v1"}, {Weight = 10 ServiceSubset = "v2"}]`,
			`service-router web Routes { Match { HTTP { PathPrefix = "/new" } } Destination { ServiceSubset = "v2" } }`,
		}, "(/new v2.web, / (90% v1.web, 10% v2.web))"},
		{"only the first service's router counts", []string{
			allHTTP,
			`service-router web Routes { Match { HTTP { PathPrefix = "/a" } } Destination { Service = "a" } }`,
			`service-router a Routes { Match { HTTP { PathPrefix = "/b" } } Destination { Service = "b" } }`,
		}, "(/a a, / web)"},
		{"a dotted name is not a subset", []string{
			allHTTP, webSubsets, `service-splitter web Splits = [{Weight = 50 ServiceSubset = "v1"}, {Weight = 50 Service = "v1.web"}]`,
		}, "(50% v1.web, 50% v1.web.dc1~)"},
	} {
		compiled, err := compile(entriesOf(t, c.entries...), chain.Overrides{})
		if err != nil {
			t.Errorf("%s: %v", c.name, err)
		} else if got := outline(compiled, compiled.StartNode); got != c.want || compiled.Default != (c.entries == nil) {
			t.Errorf("%s: got %s (default: %v), want %s", c.name, got, compiled.Default, c.want)
		}
	}
}

func TestEntriesThatDoNotFit(t *testing.T) {
	doubling := []string{allHTTP, `service-splitter web Splits { Weight = 100 Service = "a0" }`}
	for level := range 40 {
		for _, name := range []string{"a", "b"} {
			doubling = append(doubling, fmt.Sprintf(`service-splitter %s%d Splits = [{Weight = 50 Service = "a%d"}, {Weight = 50 Service = "b%[3]d"}]`, name, level, level+1))
		}
	}
	for want, entries := range map[string][]string{
		"circular resolver redirect: [web -> a -> web]": {`service-resolver web Redirect { Service = "a" }`, `service-resolver a Redirect { Service = "web" }`},
		"service-splitter entries: [web -> a -> web]":   {allHTTP, `service-splitter web Splits { Weight = 100 Service = "a" }`, `service-splitter a Splits { Weight = 100 Service = "web" }`},
		`"a" does not have a subset named "v1"`:         {`service-resolver web Redirect { Service = "a" ServiceSubset = "v1" }`},
		"does not permit advanced routing":              {`service-router web `},
		`service "a" has "tcp" which is not "http"`:     {`service-defaults web Protocol = "http"`, `service-resolver web Failover { "*" { Service = "a" } }`},
		"has an external SNI":                           {`service-defaults web ExternalSNI = "a.test"`, webSubsets},
		"over the fixed limit of 16384":                 {`service-resolver web Failover { "*" { Datacenters = [` + strings.Repeat(`"dc2",`, 20_000) + `] } }`},
		"over the fixed limit of 4096 splits":           doubling,
	} {
		if _, err := compile(entriesOf(t, entries...), chain.Overrides{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOnlyOverridesThatMatterMarkTheChain(t *testing.T) {
	entries := entriesOf(t, allHTTP, `service-splitter web Splits { Weight = 100 Service = "a" }`)
	for _, c := range []struct {
		overrides chain.Overrides
		want      string
		marked    bool
	}{
		{chain.Overrides{OverrideProtocol: "http", OverrideConnectTimeout: chain.DefaultConnectTimeout}, "(100% a)", false},
		{chain.Overrides{OverrideProtocol: "grpc"}, "(100% a)", true},
		{chain.Overrides{OverrideProtocol: "tcp"}, "web", true},
		{chain.Overrides{OverrideConnectTimeout: time.Second}, "(100% a)", true},
	} {
		compiled, err := compile(entries, c.overrides)
		if err != nil {
			t.Fatal(err)
		}
		if got := outline(compiled, compiled.StartNode); got != c.want || (compiled.CustomizationHash != "") != c.marked {
			t.Errorf("%+v: got %s with hash %q", c.overrides, got, compiled.CustomizationHash)
		}
	}
}

func TestNestedSplitsKeepEveryHeaderChange(t *testing.T) {
	compiled, err := compile(entriesOf(t, allHTTP,
		`service-splitter web Splits { Weight = 100 Service = "a" RequestHeaders { Set { outer = "1" both = "outer" } } }`,
		`service-splitter a Splits { Weight = 100 RequestHeaders { Set { both = "inner" } } }`), chain.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(compiled.Nodes[compiled.StartNode].Splits[0].Definition.RequestHeaders.Set); got != "map[both:inner outer:1]" {
		t.Errorf("headers set = %s", got)
	}
}

func drawEntries(t *rapid.T) []string {
	services := []string{"web", "a", "b", "c"}
	service := rapid.SampledFrom(services)
	lines := []string{allHTTP}
	for i, name := range services {
		weight := rapid.IntRange(0, 10_000).Draw(t, "weight")
		for _, line := range []string{
			fmt.Sprintf(`service-splitter %s Splits = [{Weight = %g}, {Weight = %g Service = %q}]`, name, float64(weight)/100, float64(10_000-weight)/100, services[(i+1)%len(services)]),
			fmt.Sprintf(`service-router %s Routes { Destination { Service = %q } }`, name, service.Draw(t, "route")),
			fmt.Sprintf(`service-resolver %s Redirect { Service = %q }`, name, service.Draw(t, "redirect")),
			fmt.Sprintf(`service-resolver %s Failover { "*" { Service = %q } }`, name, service.Draw(t, "failover")),
		} {
			if rapid.Bool().Draw(t, "present") {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// recorder notes whose entries were looked at.
type recorder struct {
	entrySet
	services []string
}

func (r *recorder) Entry(kind, name string) api.ConfigEntry {
	if kind != api.ProxyDefaults {
		r.services = append(r.services, name)
	}
	return r.entrySet.Entry(kind, name)
}

func TestAChainIsWholeAndReadsOnlyWithinItsReach(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		entries := &recorder{entrySet: entriesOf(t, drawEntries(t)...)}
		compiled, err := compile(entries, chain.Overrides{})
		reach := chain.Reach(entries.entrySet, "web")
		for _, service := range entries.services {
			if !slices.Contains(reach, service) {
				t.Fatalf("compiling read %s, which is not among %v", service, reach)
			}
		}
		if err != nil {
			return
		}
		reached := chain.Closure(compiled.StartNode, func(key string) (next []string) {
			node, total := compiled.Nodes[key], 0.0
			for _, route := range node.Routes {
				next = append(next, route.NextNode)
			}
			for _, split := range node.Splits {
				next, total = append(next, split.NextNode), total+math.Round(float64(split.Weight)*100)
				if compiled.Targets[compiled.Nodes[split.NextNode].Resolver.Target] == nil {
					t.Fatalf("%s has no target", split.NextNode)
				}
			}
			if node.Type == chain.SplitterNode && total != 10_000 {
				t.Fatalf("the weights of %s add up to %g", key, total/100)
			}
			return next
		})
		if len(reached) != len(compiled.Nodes) {
			t.Fatalf("only %v of %d nodes can be reached", reached, len(compiled.Nodes))
		}
	})
}

func sidecar() *model.Service {
	return &model.Service{Kind: api.ServiceKindConnectProxy, Service: "web-sidecar-proxy", Proxy: model.Proxy{
		DestinationServiceName: "web",
		Config:                 map[string]any{"mine": "registered"},
		Upstreams: []model.Upstream{
			{DestinationName: "db"},
			{DestinationName: "api", Config: map[string]any{"connect_timeout_ms": 1}},
		},
	}}
}

func TestDefaultsThatAddNothingLeaveAProxyAsItWasWritten(t *testing.T) {
	s := sidecar()
	if got := chain.WithDefaults(entriesOf(t, `service-defaults web `, `service-defaults other Protocol = "http"`), s); got != s {
		t.Errorf("got %+v", got.Proxy)
	}
}

func TestTheMostSpecificSettingWins(t *testing.T) {
	s := sidecar()
	merged := chain.WithDefaults(entriesOf(t,
		`proxy-defaults global Config { protocol = "http" mine = "global" shared = "global" } MeshGateway { Mode = "local" }`,
		`service-defaults db Protocol = "tcp"`,
		`service-defaults web Protocol = "grpc" UpstreamConfig { Defaults { ConnectTimeoutMs = 3 } Overrides { Name = "api" ConnectTimeoutMs = 2 Protocol = "http2" MeshGateway { Mode = "none" } } }`,
	), s)
	got, err := json.Marshal(merged.Proxy)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`"Config":{"mine":"registered","protocol":"grpc","shared":"global"}`,
		`"db","Config":{"connect_timeout_ms":3,"protocol":"tcp"},"MeshGateway":{"Mode":"local"}`,
		`"api","Config":{"connect_timeout_ms":1,"protocol":"http2"},"MeshGateway":{"Mode":"none"}`,
	} {
		if !strings.Contains(string(got), want) {
			t.Errorf("%s lacks %s", got, want)
		}
	}
	if !s.SameAs(sidecar()) {
		t.Error("the registration itself was changed")
	}
}
