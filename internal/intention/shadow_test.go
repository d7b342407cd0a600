package intention

import (
	"testing"

	"github.com/hashicorp/consul/api"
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
