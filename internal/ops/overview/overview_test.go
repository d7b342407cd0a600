package overview

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/state/statetest"
)

func sidecar(node, of string, upstreams ...string) state.Command {
	s := &model.Service{Kind: api.ServiceKindConnectProxy, Service: of + "-proxy", Port: 1, Proxy: model.Proxy{DestinationServiceName: of}}
	for _, name := range upstreams {
		s.Proxy.Upstreams = append(s.Proxy.Upstreams, model.Upstream{DestinationName: name})
	}
	s.Normalize()
	return &state.Register{Node: &model.Node{Node: node, Address: "127.0.0.1"}, Services: []*model.Service{s}}
}

func check(node, service string, status model.Status) state.Command {
	c := &model.Check{Node: node, CheckID: "of " + service, ServiceID: service, Status: status}
	c.Normalize()
	return &state.Register{Node: &model.Node{Node: node, Address: "127.0.0.1"}, Checks: []*model.Check{c}}
}

func intend(source, destination string, action api.IntentionAction) state.Command {
	return &state.SetIntention{Destination: destination, Source: &api.SourceIntention{Name: source, Action: action, Type: api.IntentionSourceConsul}}
}

func shop() *statetest.Log {
	log := statetest.NewLog()
	log.Must(
		statetest.Register("a", "web", 80), sidecar("a", "web", "api", "ghost"), check("a", "web-proxy", model.Critical),
		statetest.Register("b", "web", 80), sidecar("b", "web", "api"),
		statetest.Register("c", "api", 80), check("c", "", model.Warning), sidecar("c", "gone"),
		intend("*", "api", "deny"), intend("batch", "api", "allow"),
	)
	return log
}

func TestMeshShowsWhatATokenMaySee(t *testing.T) {
	web := Service{Name: "web", Health: Health{Passing: 1, Critical: 1}, Sidecar: true}
	apiService := Service{Name: "api", Health: Health{Warning: 1}}
	orphan := Service{Name: "gone-proxy", Kind: api.ServiceKindConnectProxy, Health: Health{Warning: 1}}
	const nodes = `node_prefix "" { policy = "read" } `
	for name, c := range map[string]struct {
		rules    string
		want     Mesh
		filtered bool
	}{
		"all": {nodes + `service_prefix "" { policy = "read" }`, Mesh{
			[]Service{apiService, orphan, web},
			[]Edge{{"batch", "api", Allowed}, {"web", "api", Denied}, {"web", "ghost", Allowed}},
		}, false},
		"one end of each edge": {nodes + `service_prefix "web" { policy = "read" }`, Mesh{[]Service{web}, []Edge{}}, true},
		"no intentions": {nodes + `service_prefix "" { policy = "read", intentions = "deny" }`, Mesh{
			[]Service{apiService, orphan, web},
			[]Edge{{"web", "api", Denied}, {"web", "ghost", Allowed}},
		}, true},
		"one node": {`node "b" { policy = "read" } service_prefix "" { policy = "read" }`, Mesh{
			[]Service{{Name: "web", Health: Health{Passing: 1}, Sidecar: true}},
			[]Edge{{"batch", "api", Allowed}, {"web", "api", Denied}},
		}, true},
	} {
		policy, err := acl.Parse(c.rules)
		if err != nil {
			t.Fatal(err)
		}
		rights := ops.RightsOf(acl.Compile(false, policy.Rules).For("test"))
		got, err := Mapper{DefaultAllow: true}.Mesh().Fetch(shop().Store.View(), rights)
		if err != nil || !reflect.DeepEqual(got, c.want) || rights.Filtered() != c.filtered {
			t.Errorf("%s: got %+v (filtered: %v, error: %v), want %+v", name, got, rights.Filtered(), err, c.want)
		}
	}
}

func TestAServiceComesWithItsNeighboursOnly(t *testing.T) {
	got, err := Mapper{}.Service("web").Fetch(shop().Store.View(), ops.RightsOf(acl.AllowAll()))
	want := []Edge{{"web", "api", Denied}, {"web", "ghost", Denied}}
	if err != nil || len(got.Instances) != 2 || len(got.Sidecars) != 2 || len(got.Mesh.Services) != 2 || !reflect.DeepEqual(got.Mesh.Edges, want) {
		t.Errorf("got %+v (error: %v)", got, err)
	}
}

func TestOnlyWhatTheOverviewShowsWakesItsWatchers(t *testing.T) {
	for name, c := range map[string]struct {
		change state.Command
		wakes  bool
	}{
		"a service":    {statetest.Register("a", "new", 1), true},
		"a check":      {check("b", "web", model.Critical), true},
		"an intention": {intend("web", "api", "allow"), true},
		"a node":       {&state.Register{Node: &model.Node{Node: "d", Address: "127.0.0.1"}}, true},
		"a key":        {statetest.SetKey("k", "v"), false},
	} {
		log := shop()
		subscription := log.Store.Subscribe(state.OverviewTopic)
		before, changed := subscription.Current()
		log.Must(c.change)
		woke := false
		select {
		case <-changed:
			woke = true
		default:
		}
		subscription.Release()
		if rose := log.Store.View().Index(state.OverviewTopic) > before.Index(state.OverviewTopic); woke != c.wakes || rose != c.wakes {
			t.Errorf("%s: woke %v, index rose %v; want %v", name, woke, rose, c.wakes)
		}
	}
}

func BenchmarkMeshOf5000Services(b *testing.B) {
	log := statetest.NewLog()
	for i := range 5000 {
		node, name := fmt.Sprint("node-", i%200), fmt.Sprint("service-", i)
		log.Must(statetest.Register(node, name, 80), sidecar(node, name, fmt.Sprint("service-", i/3)), check(node, name, model.Passing))
	}
	for b.Loop() {
		if _, err := (Mapper{}).Mesh().Fetch(log.Store.View(), ops.RightsOf(acl.AllowAll())); err != nil {
			b.Fatal(err)
		}
	}
}
