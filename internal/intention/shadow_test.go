package intention

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/hashicorp/consul/api"
	"pgregory.net/rapid"
)

func TestAllowsSomeSeesAnAllowUnderADeny(t *testing.T) {
	type match = api.IntentionHTTPPermission
	header := []api.IntentionHTTPHeaderPermission{{Name: "X-Debug", Present: true}}
	for name, c := range map[string]struct {
		deny, allow match
		want        bool
	}{
		"every path":        {match{PathRegex: "^.*$"}, match{PathPrefix: "/a"}, false},
		"a path below":      {match{PathPrefix: "/a"}, match{PathExact: "/a/b"}, false},
		"a prefix below":    {match{PathPrefix: "/a"}, match{PathPrefix: "/a/b"}, false},
		"a matching path":   {match{PathRegex: "/a/[a-z]"}, match{PathExact: "/a/b"}, false},
		"fewer methods":     {match{Methods: []string{"GET", "PUT"}}, match{Methods: []string{"GET"}}, false},
		"the same header":   {match{Header: header}, match{Header: header, PathExact: "/"}, false},
		"a prefix above":    {match{PathPrefix: "/a/b"}, match{PathPrefix: "/a"}, true},
		"one path of many":  {match{PathExact: "/a"}, match{PathPrefix: "/a"}, true},
		"another method":    {match{Methods: []string{"PUT"}}, match{PathPrefix: "/"}, true},
		"a header left out": {match{PathPrefix: "/", Header: header}, match{PathPrefix: "/"}, true},
	} {
		permissions := []*api.IntentionPermission{{Action: api.IntentionActionDeny, HTTP: &c.deny}, {Action: api.IntentionActionAllow, HTTP: &c.allow}}
		if got := AllowsSome(permissions, false); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
		if got, want := AllowsSome(permissions[:1], true), name != "every path"; got != want {
			t.Errorf("%s, with only the default to allow: got %v, want %v", name, got, want)
		}
	}
}

func permit(action api.IntentionAction, match api.IntentionHTTPPermission) *api.IntentionPermission {
	return &api.IntentionPermission{Action: action, HTTP: &match}
}

func TestAllowsSomeSeesAnAllowUnderSeveralDenies(t *testing.T) {
	type match = api.IntentionHTTPPermission
	type headers = []api.IntentionHTTPHeaderPermission
	get, put := []string{"GET"}, []string{"PUT"}
	for name, c := range map[string]struct {
		denies []match // each is needed
		allow  match
	}{
		"methods":             {[]match{{Methods: get}, {Methods: put}}, match{Methods: []string{"GET", "PUT"}}},
		"a header or not":     {[]match{{Header: headers{{Name: "x-a", Exact: "1"}}}, {Header: headers{{Name: "X-A", Exact: "1", Invert: true}}}}, match{}},
		"a choice of paths":   {[]match{{PathPrefix: "/users"}, {PathPrefix: "/orders"}}, match{PathRegex: "^/(users|orders)/[0-9]+$"}},
		"a path and below it": {[]match{{PathExact: "/a"}, {PathRegex: "/a/.*"}}, match{PathRegex: "/a(/.*)?"}},
		"methods and paths": {[]match{{Methods: get}, {Methods: put, PathExact: "/v1"}, {Methods: put, PathExact: "/v2"}},
			match{Methods: []string{"GET", "PUT"}, PathRegex: "/v[12]"}},
	} {
		for without := -1; without < len(c.denies); without++ {
			var permissions []*api.IntentionPermission
			for i, deny := range c.denies {
				if i != without {
					permissions = append(permissions, permit(api.IntentionActionDeny, deny))
				}
			}
			if got := AllowsSome(append(permissions, permit(api.IntentionActionAllow, c.allow)), false); got != (without >= 0) {
				t.Errorf("%s, without deny %d: got %v", name, without, got)
			}
		}
	}
}

func TestAllowsSomeCountsAnAllowThatNeedsAJWTAsADeny(t *testing.T) {
	if AllowsSome([]*api.IntentionPermission{{Action: api.IntentionActionAllow, JWT: &api.IntentionJWTRequirement{}}}, true) {
		t.Error("a request may pass with a JWT that nothing verifies")
	}
}

func TestAllowsSomeGivesUpOnTooManyCases(t *testing.T) {
	// Each pair doubles the cases, and only the first two denies settle any.
	header := func(i int, invert bool) api.IntentionHTTPHeaderPermission {
		return api.IntentionHTTPHeaderPermission{Name: fmt.Sprint("X-", i), Present: true, Invert: invert}
	}
	deny := func(headers ...api.IntentionHTTPHeaderPermission) *api.IntentionPermission {
		return permit(api.IntentionActionDeny, api.IntentionHTTPPermission{Header: headers})
	}
	permissions := []*api.IntentionPermission{deny(header(0, false)), deny(header(0, true))}
	for i := 1; i < 100; i += 2 {
		permissions = append(permissions, deny(header(i, false), header(i+1, false)))
	}
	if !AllowsSome(permissions, true) {
		t.Error("it claims to have tried 2^50 cases")
	}
}

func TestAllowsSomeIsNeverFalseWhereARequestPasses(t *testing.T) {
	atoms := rapid.SampledFrom([]string{"/", "/", "a", "b", "[ab]", "(a|b/)", "(/.*)?", ".*", ".+", "a*", "a?", "(?i:a)", "^", "$", "|"})
	permission := rapid.Custom(func(t *rapid.T) *api.IntentionPermission {
		match := api.IntentionHTTPPermission{Methods: rapid.SliceOfN(rapid.SampledFrom([]string{"GET", "PUT"}), 0, 2).Draw(t, "methods")}
		switch path := rapid.StringMatching("/[ab]{0,2}").Draw(t, "path"); rapid.IntRange(0, 4).Draw(t, "form") {
		case 1:
			match.PathExact = path
		case 2:
			match.PathPrefix = path
		case 3, 4:
			for _, atom := range rapid.SliceOfN(atoms, 1, 4).Draw(t, "pattern") {
				match.PathRegex += atom
			}
		}
		if name := rapid.SampledFrom([]string{"", "", "A", "B"}).Draw(t, "header"); name != "" {
			match.Header = []api.IntentionHTTPHeaderPermission{{Name: name, Exact: "1", Invert: rapid.Bool().Draw(t, "invert")}}
		}
		return permit(rapid.SampledFrom([]api.IntentionAction{"deny", "deny", "allow"}).Draw(t, "action"), match)
	})
	paths := []string{"/"}
	for i := 0; len(paths[i]) < 4; i++ {
		paths = append(paths, paths[i]+"a", paths[i]+"b", paths[i]+"A", paths[i]+"/")
	}
	rapid.Check(t, func(t *rapid.T) {
		permissions, defaultAllow := rapid.SliceOfN(permission, 1, 6).Draw(t, "permissions"), rapid.Bool().Draw(t, "default")
		if AllowsSome(permissions, defaultAllow) {
			return
		}
		rule := newRule(&api.Intention{Permissions: permissions})
		for _, path := range paths {
			for _, method := range []string{"GET", "PUT", "POST"} {
				for _, header := range []http.Header{{}, {"A": {"1"}}, {"B": {"1"}}, {"A": {"1"}, "B": {"1"}}} {
					if rule.AllowsRequest(Request{Method: method, Path: path, Header: header}, defaultAllow) {
						t.Fatalf("%s %s with %v passes", method, path, header)
					}
				}
			}
		}
	})
}
