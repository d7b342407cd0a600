package acl

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/model"
)

func authorizerOf(t testing.TB, defaultAllow bool, policies ...string) *Authorizer {
	t.Helper()
	var sets [][]Rule
	for _, text := range policies {
		policy, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		sets = append(sets, policy.Rules)
	}
	return Compile(defaultAllow, sets...).For("a-token")
}

func TestDecisions(t *testing.T) {
	type P = []Permission
	builtIn := BuiltInPolicies()
	for _, tc := range []struct {
		name            string
		defaultAllow    bool
		policies        []string
		allowed, denied P
	}{
		{name: "default deny", denied: P{Key.Read("a"), Operator.Read(""), Service.WriteAny()}},
		{
			name: "default allow leaves out ACLs", defaultAllow: true,
			allowed: P{Key.Write("a"), Operator.Write(""), Service.WriteAll()}, denied: P{ACL.Read("")},
		},
		{
			name:     "the longest prefix wins, even over a deny, and an exact rule over it",
			policies: []string{`key_prefix "a" {policy="deny"} key_prefix "ab" {policy="write"} key "abc" {policy="read"}`},
			allowed:  P{Key.Write("abcd"), Key.Read("abc"), Key.ReadTree("ab"), Key.WriteTree("abd")},
			denied:   P{Key.Read("ac"), Key.Write("abc"), Key.WriteTree("ab")},
		},
		{
			name:     "deny beats write across policies",
			policies: []string{`node "n" {policy="write"}`, `node "n" {policy="deny"}`, `node "n" {policy="read"}`},
			denied:   P{Node.Read("n")},
		},
		{name: "a repeated cluster-wide rule cannot undo a deny", policies: []string{`operator = "deny" operator = "read"`}, denied: P{Operator.Read("")}},
		{name: "nor can a repeated setting", policies: []string{`key "a" {policy="deny" policy="read"}`}, denied: P{Key.Read("a")}},
		{
			name: "list is between read and write", policies: []string{`key_prefix "l" {policy="list"} key_prefix "r" {policy="read"}`},
			allowed: P{Key.List("l"), Key.Read("l")}, denied: P{Key.Write("l"), Key.List("r")},
		},
		{
			name:     "a service rule implies reading intentions, never writing them",
			policies: []string{`service "a" {policy="write"} service "b" {policy="read" intentions="write"} service "c" {policy="deny"}`},
			allowed:  P{Intention.Read("a"), Intention.Write("b"), Intention.Read("*")},
			denied:   P{Intention.Write("a"), Intention.Read("c"), Intention.Write("*")},
		},
		{name: "mesh falls back on operator", policies: []string{`operator = "write" peering = "deny"`}, allowed: P{Mesh.Write("")}, denied: P{Peering.Read("")}},
		{
			name: "global management", policies: []string{builtIn[0].Rules},
			allowed: P{ACL.Write(""), Key.WriteAll(), Intention.Write("*"), Keyring.Write(""), Session.Write("n"), Event.Write("e"), Query.Write("q"), Agent.Write("n")},
		},
		{
			name: "global read-only", policies: []string{builtIn[1].Rules},
			allowed: P{ACL.Read(""), Key.ReadAll(), Intention.Read("a")}, denied: P{ACL.Write(""), Service.WriteAny(), Intention.Write("a")},
		},
	} {
		rights := authorizerOf(t, tc.defaultAllow, tc.policies...)
		for _, p := range tc.allowed {
			if !rights.Allows(p) {
				t.Errorf("%s: %s is denied", tc.name, p)
			}
		}
		for _, p := range tc.denied {
			if rights.Allows(p) {
				t.Errorf("%s: %s is allowed", tc.name, p)
			}
		}
	}
}

// plainDecision applies the documented precedence by looking at every rule.
func plainDecision(rules []Rule, name string, wanted Level, defaultAllow bool) bool {
	best, level := -1, noRule
	for _, rule := range rules {
		rank := len(rule.Name)
		if !rule.Prefix {
			rank = 1 << 10
		}
		switch matches := rule.Name == name || rule.Prefix && strings.HasPrefix(name, rule.Name); {
		case matches && rank > best:
			best, level = rank, rule.Level
		case matches && rank == best:
			level = max(level, rule.Level)
		}
	}
	if level == noRule {
		return defaultAllow
	}
	return level != Deny && level >= wanted
}

func TestLookupsAgreeWithAScanOfTheRules(t *testing.T) {
	// Rules use a and b, so with c these names cover every case that rules can tell apart.
	names := []string{""}
	for i := 0; len(names[i]) < 4; i++ {
		names = append(names, names[i]+"a", names[i]+"b", names[i]+"c")
	}
	short := rapid.StringMatching(`[ab]{0,3}`)
	rapid.Check(t, func(t *rapid.T) {
		rules := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Rule {
			return Rule{
				Resource: Key, Name: short.Draw(t, "name"), Prefix: rapid.Bool().Draw(t, "prefix"),
				Level: rapid.SampledFrom([]Level{Read, List, Write, Deny}).Draw(t, "level"),
			}
		}), 0, 12).Draw(t, "rules")
		defaultAllow, tree := rapid.Bool().Draw(t, "defaultAllow"), short.Draw(t, "tree")
		rights := Compile(defaultAllow, rules).For("")
		wholeTree, somewhere := true, false
		for _, name := range names {
			write := plainDecision(rules, name, Write, defaultAllow)
			if rights.Allows(Key.Write(name)) != write || rights.Allows(Key.Read(name)) != plainDecision(rules, name, Read, defaultAllow) {
				t.Fatalf("wrong decision on %q", name)
			}
			wholeTree = wholeTree && (write || !strings.HasPrefix(name, tree))
			somewhere = somewhere || write
		}
		if got := rights.Allows(Key.WriteTree(tree)); got != wholeTree {
			t.Fatalf("WriteTree(%q) = %v", tree, got)
		}
		if got := rights.Allows(Key.WriteAny()); got != somewhere {
			t.Fatalf("WriteAny = %v", got)
		}
	})
}

func TestADenialNamesTheTokenThePermissionAndTheObject(t *testing.T) {
	err := authorizerOf(t, false, `node "n" {policy="read"}`).Require(Node.Read("n"), Service.Write("web\n"))
	want := `Permission denied: token with AccessorID 'a-token' lacks permission 'service:write' on "web\n"`
	if _, ok := errors.AsType[*Denial](err); !ok || model.KindOf(err) != model.KindDenied || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func TestCompiler(t *testing.T) {
	compiler := NewCompiler("dc1", false)
	here := &model.Policy{Rules: `key "here" {policy="read"}`, Datacenters: []string{"DC1"}}
	there := &model.Policy{Rules: `key "there" {policy="read"}`, Datacenters: []string{"dc2"}}
	roles := []*model.Role{{Grants: model.Grants{
		NodeIdentities:    []model.NodeIdentity{{NodeName: "n1", Datacenter: "dc1"}, {NodeName: "n2", Datacenter: "dc2"}},
		TemplatedPolicies: []model.TemplatedPolicy{{TemplateName: "builtin/dns"}},
	}}}
	compile := func(accessor, service string, policies ...*model.Policy) (*Authorizer, error) {
		return compiler.Compile(&model.Token{AccessorID: accessor, Grants: model.Grants{
			ServiceIdentities: []model.ServiceIdentity{{ServiceName: service}, {ServiceName: "far", Datacenters: []string{"dc2"}}},
		}}, roles, policies)
	}
	first, err := compile("one", "web", here, there)
	if err != nil {
		t.Fatal(err)
	}
	for p, want := range map[Permission]bool{
		Key.Read("here"): true, Key.Read("there"): false, Node.Write("n1"): true, Node.Write("n2"): false, Query.Read("q"): true,
		Service.Write("web"): true, Service.Write("web-sidecar-proxy"): true, Service.Write("far"): false, Service.ReadAll(): true,
	} {
		if first.Allows(p) != want {
			t.Errorf("%s: got %v", p, !want)
		}
	}
	if same, _ := compile("two", "web", there, here); same.rights != first.rights || same.Accessor() != "two" {
		t.Error("tokens with the same rules do not share them under their own accessors")
	}
	if other, _ := compile("three", "db", here); other.Allows(Service.Write("web")) {
		t.Error("a token got the rights of another identity")
	}
	if _, err := compile("four", "web", &model.Policy{Rules: `key "a" {later="deny"}`}); err == nil {
		t.Error("a policy that cannot be read was skipped")
	}
}

func TestATemplateRefusesANameThatCouldCarryRules(t *testing.T) {
	for _, template := range Templates() {
		if _, err := template.Fill(`x" {policy="read"} acl="write" service "y`); err == nil {
			t.Errorf("%s took the name", template.Name)
		}
		if _, err := template.Fill(""); (err != nil) != template.TakesName() {
			t.Errorf("%s with no name: %v", template.Name, err)
		}
	}
}

func BenchmarkAllows(b *testing.B) {
	var rules []Rule
	for i := range 1000 {
		rules = append(rules, Rule{Resource: Service, Name: fmt.Sprintf("team-%d-", i), Prefix: true, Level: Read})
	}
	rights := Compile(false, rules).For("")
	for b.Loop() {
		if !rights.Allows(Service.Read("team-500-web")) {
			b.Fatal("denied")
		}
	}
}
