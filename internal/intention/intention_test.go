package intention

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/hashicorp/consul/api"
	"pgregory.net/rapid"
)

const (
	allow = api.IntentionActionAllow
	deny  = api.IntentionActionDeny
)

type (
	match  = api.IntentionHTTPPermission
	header = api.IntentionHTTPHeaderPermission
)

func between(source, destination string, action api.IntentionAction) *api.Intention {
	return &api.Intention{SourceName: source, DestinationName: destination, Action: action, Precedence: Precedence(source, destination)}
}

func ruleOf(permissions ...*api.IntentionPermission) *Rule {
	return newRule(&api.Intention{SourceName: "web", DestinationName: "db", Precedence: 9, Permissions: permissions})
}

func TestPrecedenceHasConsulsNumbers(t *testing.T) {
	got := []int{Precedence("web", "db"), Precedence("*", "db"), Precedence("web", "*"), Precedence("*", "*")}
	if want := []int{9, 8, 6, 5}; !slices.Equal(got, want) {
		t.Errorf("precedences = %v, want %v", got, want)
	}
}

func TestAReasonNamesTheIntentionThatDecided(t *testing.T) {
	legacy := between("web", "*", allow)
	legacy.ID = "7f0e"
	for want, rule := range map[string]*Rule{
		"Default behavior configured by ACLs":                                                     nil,
		"Matched L4 intention: default/web => default/db (Precedence: 9, Action: ALLOW)":          newRule(between("web", "db", allow)),
		"Matched L4 intention: default/* => default/db (Precedence: 8, Action: DENY)":             newRule(between("*", "db", deny)),
		"Matched L4 intention: default/web => default/* (ID: 7f0e, Precedence: 6, Action: ALLOW)": newRule(legacy),
		"Matched L7 intention: default/web => default/db (Precedence: 9, Permissions: 1)":         ruleOf(&api.IntentionPermission{Action: deny}),
	} {
		if got := rule.Reason(); got != want {
			t.Errorf("the reason is %q, want %q", got, want)
		}
	}
}

func TestConnections(t *testing.T) {
	fromPeer := between("web", "db", allow)
	fromPeer.SourcePeer = "east"
	perRequest := between("web", "db", "")
	perRequest.Permissions = []*api.IntentionPermission{{Action: allow, HTTP: &match{PathPrefix: "/"}}}
	for _, c := range []struct {
		name               string
		intentions         []*api.Intention
		defaultAllow, want bool
	}{
		{"default allow", nil, true, true},
		{"default deny", []*api.Intention{between("api", "db", allow)}, false, false},
		{"an exact allow beats a wildcard deny", []*api.Intention{between("*", "db", deny), between("web", "db", allow)}, false, true},
		{"an exact destination beats an exact source", []*api.Intention{between("web", "*", deny), between("*", "db", allow)}, false, true},
		{"deny all", []*api.Intention{between("*", "*", deny)}, true, false},
		{"a peer's service is another caller", []*api.Intention{fromPeer}, false, false},
		{"HTTP permissions deny a bare connection", []*api.Intention{perRequest}, true, false},
		{"an unknown action denies", []*api.Intention{between("web", "db", "permit")}, true, false},
	} {
		if got := NewSet(c.intentions).Find("web", "db").AllowsConnection(c.defaultAllow); got != c.want {
			t.Errorf("%s: allowed = %v, want %v", c.name, got, c.want)
		}
	}
}

func TestFindIsTheFirstMatchInSortedOrder(t *testing.T) {
	name := rapid.SampledFrom([]string{"a", "b", "c", "*"})
	one := rapid.Custom(func(t *rapid.T) *api.Intention {
		return between(name.Draw(t, "source"), name.Draw(t, "destination"), allow)
	})
	rapid.Check(t, func(t *rapid.T) {
		intentions := rapid.SliceOfDistinct(one, (*api.Intention).String).Draw(t, "intentions")
		source, destination := name.Draw(t, "caller"), name.Draw(t, "callee")
		var got, want *api.Intention
		if rule := NewSet(intentions).Find(source, destination); rule != nil {
			got = rule.Intention
		}
		Sort(intentions)
		for _, i := range slices.Backward(intentions) {
			if (i.SourceName == source || i.SourceName == "*") && (i.DestinationName == destination || i.DestinationName == "*") {
				want = i
			}
		}
		if got != want {
			t.Fatalf("Find = %v, want %v", got, want)
		}
	})
}

func TestADeniedPathHasNoOtherSpelling(t *testing.T) {
	rule := ruleOf(
		&api.IntentionPermission{Action: deny, HTTP: &match{PathPrefix: "/admin"}},
		&api.IntentionPermission{Action: allow, HTTP: &match{PathPrefix: "/"}})
	for path, want := range map[string]bool{
		"/admin": false, "//admin": false, "/x/../admin": false, "/%61dmin": false, "/x/%2e%2E/admin": false,
		`/x\..\admin`: false, "/./admin?x=1": false, "admin": false,
		"/": true, "/x?/../admin": true, "/admin/../x": true, "/%2561dmin": true,
	} {
		if got := rule.AllowsRequest(Request{Method: "GET", Path: path}, false); got != want {
			t.Errorf("%s: allowed = %v, want %v", path, got, want)
		}
	}
}

func TestANormalPathStaysAsItIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		once := NormalizePath(rapid.StringMatching(`(/|\.|%|2e|2f|25|6|1|%36|%31|a|\\){0,12}`).Draw(t, "path"))
		if twice := NormalizePath(once); twice != once {
			t.Fatalf("%q became %q", once, twice)
		}
	})
}

func TestWhatAPermissionMatches(t *testing.T) {
	request := Request{Method: "PUT", Host: "db.test", Path: "/v1/items/?all", Header: http.Header{"X-Role": {"Admin"}, "X-Many": {"a", "b"}}}
	for _, c := range []struct {
		match match
		want  bool
	}{
		{match{PathExact: "/v1/items/"}, true},
		{match{PathExact: "/v1/items"}, false},
		{match{PathRegex: "/v1|/v1/.*"}, true},
		{match{PathRegex: "items"}, false},
		{match{PathRegex: "("}, false},
		{match{PathPrefix: "/v1", Methods: []string{"GET", "PUT"}}, true},
		{match{PathPrefix: "/v1", Methods: []string{"GET"}}, false},
		{match{Header: []header{{Name: "x-role", Exact: "admin"}}}, false},
		{match{Header: []header{{Name: "x-role", Exact: "admin", IgnoreCase: true}}}, true},
		{match{Header: []header{{Name: "x-role", Prefix: "Ad"}, {Name: "x-role", Suffix: "min"}, {Name: "x-role", Contains: "dm"}}}, true},
		{match{Header: []header{{Name: "x-role", Present: true}, {Name: "x-none", Present: true}}}, false},
		{match{Header: []header{{Name: "x-none", Present: true, Invert: true}}}, true},
		{match{Header: []header{{Name: "x-none", Exact: "a", Invert: true}}}, true},
		{match{Header: []header{{Name: "x-many", Exact: "a"}}}, false},
		{match{Header: []header{{Name: "host", Regex: `\w+\.test`}}}, true},
	} {
		if got := ruleOf(&api.IntentionPermission{Action: allow, HTTP: &c.match}).AllowsRequest(request, false); got != c.want {
			t.Errorf("%+v: matched = %v, want %v", c.match, got, c.want)
		}
	}
}

func TestTheDefaultDecidesWhenNoPermissionMatches(t *testing.T) {
	rule := ruleOf(&api.IntentionPermission{Action: deny, HTTP: &match{PathExact: "/x"}})
	for _, defaultAllow := range []bool{false, true} {
		if got := rule.AllowsRequest(Request{Path: "/y"}, defaultAllow); got != defaultAllow {
			t.Errorf("allowed = %v under the default %v", got, defaultAllow)
		}
	}
}

func TestAnEntrysTokenRequirementGuardsItsAllows(t *testing.T) {
	rule := NewSet(FromEntry(&api.ServiceIntentionsConfigEntry{
		Name:    "db",
		JWT:     &api.IntentionJWTRequirement{Providers: []*api.IntentionJWTProvider{{Name: "okta"}}},
		Sources: []*api.SourceIntention{{Name: "web", Action: allow}},
	})).Find("web", "db")
	if rule.AllowsConnection(true) || rule.AllowsRequest(Request{Path: "/"}, true) {
		t.Error("a caller without a token was allowed")
	}
	if !rule.AllowsRequest(Request{Path: "/", MeetsJWT: func(r *api.IntentionJWTRequirement) bool { return r.Providers[0].Name == "okta" }}, false) {
		t.Error("a caller with a token was denied")
	}
}

func BenchmarkDecideAmong200(b *testing.B) {
	intentions := []*api.Intention{between("*", "*", deny)}
	for i := range 199 {
		intentions = append(intentions, between(fmt.Sprint("service-", i), "db", allow))
	}
	set := NewSet(intentions)
	for b.Loop() {
		if set.Find("stranger", "db").AllowsConnection(true) {
			b.Fatal("allowed")
		}
	}
}
