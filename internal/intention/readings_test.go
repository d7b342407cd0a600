package intention_test

import (
	"cmp"
	"net/http"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/intention"
)

func TestNoReadingOfARequestSlipsPastADeny(t *testing.T) {
	type match = api.IntentionHTTPPermission
	header := func(name, exact string) []api.IntentionHTTPHeaderPermission {
		return []api.IntentionHTTPHeaderPermission{{Name: name, Exact: exact}}
	}
	permissions := []*api.IntentionPermission{{Action: api.IntentionActionAllow, HTTP: &match{Header: header("x-role", "root")}}}
	for _, denied := range []match{{PathPrefix: "/admin"}, {PathExact: "/secret"}, {Methods: []string{"DELETE"}}, {Header: header("x-debug", "1")}} {
		permissions = append(permissions, &api.IntentionPermission{Action: api.IntentionActionDeny, HTTP: &denied})
	}
	rule := intention.NewSet([]*api.Intention{{SourceName: "web", DestinationName: "api", Permissions: permissions}}).Find("web", "api")
	for _, c := range []struct {
		request intention.Request
		want    bool
	}{
		{intention.Request{Path: "/projects/a%2Fb"}, true},
		{intention.Request{Path: "/cart;jsessionid=1"}, true},
		{intention.Request{Path: "/x?next=/..;/admin"}, true},
		{intention.Request{Path: "/x/..%2fadmin"}, false},
		{intention.Request{Path: "/x/..;/admin"}, false},
		{intention.Request{Path: "/;x/admin"}, false},
		{intention.Request{Path: "/x/..;a%2Fadmin"}, false},
		{intention.Request{Path: "/secret;x"}, false},
		{intention.Request{Method: "delete"}, false},
		{intention.Request{Method: "get"}, true},
		{intention.Request{Header: http.Header{"X-Debug": {"0", "1"}}}, false},
		{intention.Request{Header: http.Header{"X-Debug": {"0", "2"}}}, true},
		{intention.Request{Path: "/admin", Header: http.Header{"X-Role": {"root"}}}, true},
		{intention.Request{Path: "/admin", Header: http.Header{"X-Role": {"guest", "root"}}}, false},
	} {
		c.request.Method, c.request.Path = cmp.Or(c.request.Method, "GET"), cmp.Or(c.request.Path, "/")
		if got := rule.AllowsEveryReading(c.request, true); got != c.want {
			t.Errorf("%+v is allowed: %v", c.request, got)
		}
	}
}
