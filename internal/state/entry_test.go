package state_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// meshState is a store with shorthands for entries, intentions and instances.
type meshState struct {
	t     rapid.TB
	store *state.Store
}

func newMeshState(t rapid.TB) meshState { return meshState{t, state.NewStore()} }

func (m meshState) apply(cmd state.Command) error {
	index := m.store.View().Applied() + 2 // an empty topic reports 1
	encoded, err := state.Encode(cmd, time.Unix(int64(index), 0))
	if err != nil {
		m.t.Fatal(err)
	}
	return m.store.Apply([]state.Entry{{Index: index, Data: encoded.Data}})[0].Err
}

// do runs "KIND NAME HCL", "delete KIND NAME", "register ID KIND NAME [DESTINATION]" or "deregister ID".
func (m meshState) do(line string) error {
	words := strings.SplitN(line+" ", " ", 3)
	switch rest := strings.Fields(words[2]); words[0] {
	case "delete":
		return m.apply(&state.DeleteEntry{Kind: words[1], Name: rest[0]})
	case "deregister":
		return m.apply(&state.Deregister{Node: "node", ServiceID: words[1]})
	case "register":
		s := &model.Service{ID: words[1], Kind: api.ServiceKind(strings.TrimPrefix(rest[0], "plain")), Service: rest[1]}
		s.Proxy.DestinationServiceName = strings.Join(rest[2:], "")
		s.Normalize()
		return m.apply(&state.Register{Node: &model.Node{Node: "node"}, Services: []*model.Service{s}})
	}
	node, err := document.Parse(fmt.Appendf(nil, "Kind = %q\nName = %q\n%s", words[0], words[1], words[2]))
	if err != nil {
		m.t.Fatal(err)
	}
	e, err := entry.Decode(node)
	if err != nil {
		m.t.Fatal(err)
	}
	return m.apply(&state.SetEntry{Entry: entry.Stored{ConfigEntry: e}})
}

func (m meshState) must(lines ...string) {
	m.t.Helper()
	for _, line := range lines {
		if err := m.do(line); err != nil {
			m.t.Fatalf("%s: %v", line, err)
		}
	}
}

func (m meshState) setIntention(source, destination string, action api.IntentionAction, id string) *state.SetIntention {
	s, err := entry.Source(&api.Intention{SourceName: source, DestinationName: destination, Action: action})
	if err != nil {
		m.t.Fatal(err)
	}
	s.LegacyID = id
	return &state.SetIntention{Destination: destination, Source: s}
}

func TestAWriteThatWouldBreakOtherEntriesIsRefused(t *testing.T) {
	const (
		allHTTP    = `proxy-defaults global Config { protocol = "http" }`
		webHTTP    = `service-defaults web Protocol = "http"`
		perRequest = `service-intentions web Sources { Name = "a" Permissions { Action = "allow" HTTP { PathExact = "/" } } }`
		ingress    = `ingress-gateway in Listeners { Port = 80 Protocol = "http" Services { Name = "web" } }`
		needsToken = `service-intentions web JWT { Providers { Name = "okta" } } Sources { Name = "a" Action = "allow" }`
		id         = `LegacyID = "11111111-2222-3333-4444-555555555555"`
	)
	for _, c := range []struct {
		before      []string
		write, want string
	}{
		{[]string{`service-resolver a Redirect { Service = "b" }`}, `service-resolver b Redirect { Service = "a" }`, `service-resolver "b" is refused`},
		{[]string{`service-resolver c Subsets { v1 {} }`, `service-resolver b Redirect { Service = "c" ServiceSubset = "v1" }`},
			"delete service-resolver c", `service-resolver "c" cannot be deleted: the chain of "b"`},
		{[]string{allHTTP, `service-router a Routes { Destination { Service = "b" } }`, `service-splitter b Splits { Weight = 100 Service = "c" }`},
			`service-defaults c Protocol = "tcp"`, `the chain of "a"`},
		{[]string{allHTTP, `service-router a`}, "delete proxy-defaults global", "does not permit advanced routing"},
		{nil, perRequest, "incompatible with L7"},
		{[]string{webHTTP, perRequest}, "delete service-defaults web", "incompatible with L7"},
		{[]string{allHTTP, perRequest}, "proxy-defaults global", "incompatible with L7"},
		{nil, ingress, "does not match defined listener protocol"},
		{[]string{webHTTP, ingress}, `service-defaults web Protocol = "grpc"`, `ingress-gateway "in"`},
		{[]string{webHTTP}, needsToken, `needs the jwt-provider "okta"`},
		{[]string{webHTTP, `jwt-provider okta JSONWebKeySet { Local { Filename = "f" } }`, needsToken}, "delete jwt-provider okta", `service-intentions "web" needs`},
		{nil, `service-defaults web MutualTLSMode = "permissive"`, "AllowEnablingPermissiveMutualTLS"},
		{[]string{`service-intentions a Sources { Name = "x" Action = "deny" ` + id + ` }`}, `service-intentions b Sources { Name = "x" Action = "deny" ` + id + ` }`, "LegacyID is that of"},
	} {
		m := newMeshState(t)
		m.must(c.before...)
		before := fmt.Sprint(m.store.View().Sizes())
		if err := m.do(c.write); model.KindOf(err) != model.KindInvalid || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", c.write, err, c.want)
		}
		if after := fmt.Sprint(m.store.View().Sizes()); after != before {
			t.Errorf("%s: the tables went from %s to %s", c.write, before, after)
		}
	}
}

func TestAnIntentionKeepsItsIDThroughEveryEdit(t *testing.T) {
	m, id := newMeshState(t), model.NewID()
	expect := func(cmd state.Command, want string) {
		t.Helper()
		if err := m.apply(cmd); err != nil {
			t.Fatal(err)
		}
		view := m.store.View()
		if got := fmt.Sprint(view.IntentionByID(id), view.Intentions(), len(view.Entries(api.ServiceIntentions))); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	expect(m.setIntention("web", "db", "allow", id), "web => db (allow) [web => db (allow)] 1")
	created := m.store.View().IntentionByID(id).CreatedAt
	if err := m.apply(m.setIntention("web", "db", "deny", model.NewID())); err == nil || !strings.Contains(err.Error(), "duplicate intention") {
		t.Fatalf("a second intention for the pair gave %v", err)
	}

	byName := m.setIntention("web", "db", "deny", "")
	byName.Overwrite = true
	expect(byName, "web => db (deny) [web => db (deny)] 1")
	index := m.store.View().Index(state.IntentionsTopic)
	if expect(byName, "web => db (deny) [web => db (deny)] 1"); m.store.View().Index(state.IntentionsTopic) != index {
		t.Error("writing the same intention again moved the index")
	}

	moved := m.setIntention("api", "*", "deny", "")
	moved.Replaces = &state.IntentionRef{Destination: "db", ID: id}
	expect(moved, "api => * (deny) [api => * (deny)] 1")
	if i := m.store.View().IntentionByID(id); !i.CreatedAt.Equal(created) || !i.UpdatedAt.After(created) {
		t.Errorf("made at %v, it now shows %v and %v", created, i.CreatedAt, i.UpdatedAt)
	}
	// The caller was authorized for the destination that it had, not for the one that it has.
	expect(&state.DeleteIntention{Ref: state.IntentionRef{Destination: "db", ID: id}}, "api => * (deny) [api => * (deny)] 1")
	expect(&state.DeleteIntention{Ref: state.IntentionRef{Destination: "*", ID: id}}, "<nil> [] 0")
}

func TestWhatAGatewaysWildcardCovers(t *testing.T) {
	m := newMeshState(t)
	expect := func(gateway, want string) {
		t.Helper()
		var names []string
		for _, link := range m.store.View().GatewayServices(gateway) {
			names = append(names, link.Service.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Fatalf("%s leads to %q, want %q", gateway, got, want)
		}
	}
	m.must("register 1 plain legacy", "register 2 plain consul", "register 3 terminating-gateway out",
		`terminating-gateway out Services = [{Name = "*"}, {Name = "listed"}]`,
		`ingress-gateway in Listeners { Port = 80 Protocol = "http" Services { Name = "*" } }`,
		"register 4 plain web", `service-defaults saas Destination { Addresses = ["saas.test"] Port = 443 }`)
	expect("out", "legacy listed saas web")
	m.must("register 5 connect-proxy web-sidecar web", "deregister 1")
	expect("out", "listed saas")
	expect("in", "")
	m.must(`proxy-defaults global Config { protocol = "http" }`)
	expect("in", "web")
	if got := m.store.View().MeshInstances("saas"); len(got) != 1 || got[0].Service.Service != "out" {
		t.Errorf("saas is reached through %v", got)
	}
	m.must("delete terminating-gateway out")
	expect("out", "")
}

func TestAVirtualIPLastsAsLongAsItsServiceAndIsNotReused(t *testing.T) {
	m := newMeshState(t)
	for _, step := range [][2]string{
		{"register 1 plain web", "invalid IP"},
		{"register 2 connect-proxy web-sidecar web", "240.0.0.1"},
		{"service-resolver Web", "240.0.0.1"},
		{"deregister 2", "240.0.0.1"},
		{"delete service-resolver Web", "invalid IP"},
		{"service-defaults web", "240.0.0.2"},
	} {
		m.must(step[0])
		if ip, _ := m.store.View().VirtualIP("WEB"); ip.String() != step[1] {
			t.Fatalf("after %q the address is %v, want %s", step[0], ip, step[1])
		}
	}
}

var meshServices = []string{"a", "b", "c"}

func (m meshState) takeRandomStep(t *rapid.T) {
	name := rapid.SampledFrom(meshServices)
	pattern := rapid.SampledFrom([]string{"a", "b", "c", "*"})
	a, b, some := name.Draw(t, "a"), name.Draw(t, "b"), pattern.Draw(t, "pattern")
	protocol := rapid.SampledFrom([]string{"http", "http", "tcp"}).Draw(t, "protocol")
	step := rapid.SampledFrom([]string{
		`proxy-defaults global Config { protocol = "$P" }`, `service-defaults $A Protocol = "$P"`,
		`service-defaults $A Destination { Addresses = ["x.test"] Port = 1 }`,
		`service-router $A Routes { Destination { Service = "$B" } }`, `service-splitter $A Splits { Weight = 100 Service = "$B" }`,
		`service-resolver $A Redirect { Service = "$B" }`, `service-resolver $A Failover { "*" { Service = "$B" } }`,
		`service-intentions $S Sources { Name = "$A" Action = "deny" }`, `terminating-gateway out Services { Name = "$S" }`,
		`ingress-gateway in Listeners { Port = 80 Protocol = "http" Services { Name = "$S" } }`,
		"delete service-router $A", "delete service-splitter $A", "delete service-resolver $A", "delete service-defaults $A",
		"delete service-intentions $S", "delete proxy-defaults global", "delete terminating-gateway out", "delete ingress-gateway in",
		"register $A plain $B", "register $A connect-proxy sidecar $B", "register $A terminating-gateway out", "register $A ingress-gateway in",
		"deregister $A", "allow", "manual", "trust",
	}).Draw(t, "step")
	var err error
	switch step {
	case "allow":
		cmd := m.setIntention(a, some, "allow", "")
		cmd.Overwrite = true
		err = m.apply(cmd)
	case "manual":
		err = m.apply(&state.SetManualIPs{Service: a, Addresses: []string{"10.0.0.1"}})
	case "trust":
		err = m.apply(&state.SetCA{Seen: m.store.View().Index(state.CATopic), Public: model.CARoots{TrustDomain: a}})
	default:
		err = m.do(strings.NewReplacer("$A", a, "$B", b, "$S", some, "$P", protocol).Replace(step))
	}
	if kind := model.KindOf(err); err != nil && kind != model.KindInvalid && kind != model.KindNotFound {
		t.Fatal(err)
	}
}

// meshAnswers returns, for each topic, all that may be read under it.
func meshAnswers(t *rapid.T) map[state.Topic]func(*state.View) string {
	show := func(values ...any) string {
		data, err := json.Marshal(values)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	answers := map[state.Topic]func(*state.View) string{
		state.IntentionsTopic:     func(v *state.View) string { return show(v.Intentions()) },
		state.GatewayTopic("in"):  func(v *state.View) string { return show(v.GatewayServices("in")) },
		state.GatewayTopic("out"): func(v *state.View) string { return show(v.GatewayServices("out")) },
	}
	for _, name := range meshServices {
		proxy := &model.Service{Kind: api.ServiceKindConnectProxy, Proxy: model.Proxy{DestinationServiceName: name, Upstreams: []model.Upstream{{DestinationName: "a"}}}}
		answers[state.DefaultsTopic(proxy)] = func(v *state.View) string { return show(v.WithDefaults(proxy)) }
		answers[state.EntryTopic(api.ServiceResolver, name)] = func(v *state.View) string { return show(v.Entry(api.ServiceResolver, name)) }
		answers[state.IngressTopic(name)] = func(v *state.View) string { return show(v.IngressInstances(name)) }
		answers[state.MeshServiceTopic(name)] = func(v *state.View) string { return show(v.MeshInstances(name)) }
		answers[state.VirtualIPTopic(name)] = func(v *state.View) string { return fmt.Sprint(v.VirtualIP(name)) + show(v.ManualIPs(name)) }
		answers[state.IntentionsToTopic(name)] = func(v *state.View) string {
			return fmt.Sprint(v.TrustDomain()) + show(v.IntentionsTo(name), v.IntentionRule("a", name).Reason())
		}
		answers[state.ChainTopic(name)] = func(v *state.View) string {
			domain, _ := v.TrustDomain()
			compiled, err := chain.Compile(v, chain.Request{Service: name, Datacenter: "dc1", TrustDomain: domain})
			if err != nil {
				t.Fatalf("the state holds a chain that does not compile: %v", err)
			}
			return show(compiled)
		}
	}
	return answers
}

func (m meshState) reloaded(view *state.View) *state.View {
	var stored bytes.Buffer
	if err := view.Write(&stored); err != nil {
		m.t.Fatal(err)
	}
	loaded, err := state.ReadView(&stored)
	if err != nil {
		m.t.Fatal(err)
	}
	return loaded
}

func TestAChangedMeshAnswerWakesItsWatchersWithAHigherIndex(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, answers := newMeshState(t), meshAnswers(t)
		m.must(`proxy-defaults global Config { protocol = "http" }`) // or most routers would be refused
		subscriptions, known := map[state.Topic]*state.Subscription{}, map[state.Topic]string{}
		for topic, answer := range answers {
			subscriptions[topic], known[topic] = m.store.Subscribe(topic), answer(m.store.View())
		}
		for range 25 {
			before, woken := m.store.View(), map[state.Topic]<-chan struct{}{}
			for topic, subscription := range subscriptions {
				_, woken[topic] = subscription.Current()
			}
			m.takeRandomStep(t)
			for topic, answer := range answers {
				was, is, now := before.Index(topic), m.store.View().Index(topic), answer(m.store.View())
				if is < was || is == was && now != known[topic] {
					t.Fatalf("%v went from %s at %d to %s at %d", topic, known[topic], was, now, is)
				}
				known[topic] = now
				select {
				case <-woken[topic]:
				default:
					if is != was {
						t.Fatalf("%v moved to %d and woke nobody", topic, is)
					}
				}
			}
		}
	})
}

func TestSnapshotsAndExtractsGiveTheSameMeshAnswers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newMeshState(t)
		for range 25 {
			m.takeRandomStep(t)
		}
		// Both go on from here, which shows that the secondary indexes were built again.
		restored := newMeshState(t)
		restored.store.Replace(m.reloaded(m.store.View()))
		for _, line := range []string{"service-defaults a", "register a plain b", "delete service-resolver b", "delete terminating-gateway out"} {
			if want, got := m.do(line), restored.do(line); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("%s: %v after a snapshot, and %v without", line, got, want)
			}
		}
		view := m.store.View()
		for topic, answer := range meshAnswers(t) {
			copies := []*state.View{restored.store.View()}
			if state.Replicable(topic) {
				copies = append(copies, m.reloaded(view.Extract(topic)))
			}
			for _, other := range copies {
				if answer(other) != answer(view) || other.Index(topic) != view.Index(topic) {
					t.Fatalf("%v is %s at %d in a copy, and %s at %d", topic, answer(other), other.Index(topic), answer(view), view.Index(topic))
				}
			}
		}
	})
}

func TestAnUnrelatedEntryMovesNoMeshIndex(t *testing.T) {
	m := newMeshState(t)
	m.must(`service-resolver web Redirect { Service = "a" }`, `service-intentions web Sources { Name = "x" Action = "deny" }`)
	before := m.store.View()
	m.must(`service-resolver b`, `service-intentions b Sources { Name = "web" Action = "deny" }`, `service-resolver web Redirect { Service = "a" }`)
	for _, topic := range []state.Topic{state.ChainTopic("web"), state.IntentionsToTopic("web")} {
		if was, is := before.Index(topic), m.store.View().Index(topic); is != was {
			t.Errorf("%v went from %d to %d", topic, was, is)
		}
	}
}

func TestARestrictedNodeGetsOnlyTheMeshConfigThatItsTokenMaySee(t *testing.T) {
	m := newMeshState(t)
	m.must(`service-defaults db Protocol = "grpc" Meta { owner = "private" }`, `service-resolver moved Redirect { Service = "secret" }`,
		`service-intentions db Sources { Name = "web" Action = "allow" }`)
	rights := acl.Compile(false, []acl.Rule{
		{Resource: acl.Service, Name: "web", Level: acl.Write}, {Resource: acl.Service, Name: "moved", Level: acl.Read},
	}).For("test")
	sidecarOf := func(service string) *model.Service {
		return &model.Service{Kind: api.ServiceKindConnectProxy, Proxy: model.Proxy{DestinationServiceName: service, Upstreams: []model.Upstream{{DestinationName: "db"}}}}
	}
	for topic, allowed := range map[state.Topic]bool{
		state.IntentionsToTopic("web"): true, state.IntentionsToTopic("db"): false,
		state.ChainTopic("web"): true, state.ChainTopic("moved"): false,
		state.DefaultsTopic(sidecarOf("web")): true, state.DefaultsTopic(sidecarOf("db")): false,
		state.VirtualIPTopic("db"): true,
	} {
		extract, err := m.store.View().ExtractFor(topic, rights)
		if (err == nil) != allowed {
			t.Errorf("%q: got %v", topic, err)
		}
		if err != nil {
			continue
		}
		var sent bytes.Buffer
		if err := extract.Write(&sent); err != nil {
			t.Fatal(err)
		}
		if _, hasIP := extract.VirtualIP("db"); hasIP || strings.Contains(sent.String(), "private") {
			t.Errorf("%q shows db to a token that may not read it", topic)
		}
	}
}
