package connect

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/intention"
)

func closingPath(prefix string) policy {
	return policy{service: "db", defaultAllow: true, intentions: intention.NewSet([]*api.Intention{{
		SourceName: "web", DestinationName: "db",
		Permissions: []*api.IntentionPermission{{Action: api.IntentionActionDeny, HTTP: &api.IntentionHTTPPermission{PathPrefix: prefix}}},
	}})}
}

func TestAdmitDecidesOnEveryReadingOfAPath(t *testing.T) {
	db := offlineService(t, newRoot(t, time.Hour), "db")
	db.callers.setPolicy(closingPath("/admin"))
	for _, tt := range []struct{ caller, sent, served string }{
		{"web", "/x/../a//b?/admin", "/a/b"},
		{"web", "/a%2fb", "/a%2Fb"},
		{"other", "/x/..//admin", "/x/..//admin"},
		{"web", "//admin", ""},
		{"web", `/x\..\admin`, ""},
		{"web", "/x%2f..%2Fadmin", ""},
		{"web", "/%2Fadmin", ""},
		{"web", "http://db//%61dmin", ""},
	} {
		admission, err := db.Admit(identity(tt.caller), httptest.NewRequest(http.MethodGet, tt.sent, nil), func(error) {})
		if tt.served == "" && !errors.Is(err, ErrDenied) || tt.served != "" && (err != nil || admission.Path != tt.served) {
			t.Errorf("%s asks for %s: %+v, %v; want the path %q", tt.caller, tt.sent, admission, err, tt.served)
		}
	}
}

func TestANewDenyRevokesOnlyTheOpenRequestsThatItNames(t *testing.T) {
	db := offlineService(t, newRoot(t, time.Hour), "db")
	revoked := map[string]error{}
	admit := func(path string) *Admission {
		admission, err := db.Admit(identity("web"), httptest.NewRequest(http.MethodGet, path, nil), func(err error) { revoked[path] = err })
		check(t, err)
		return admission
	}
	admit("/feed/open")
	admit("/other")
	admit("/feed/done").Release()
	db.callers.setPolicy(closingPath("/feed"))
	if len(revoked) != 1 || !errors.Is(revoked["/feed/open"], ErrDenied) {
		t.Errorf("revoked: %v", revoked)
	}
	check(t, db.Close())
	if !errors.Is(revoked["/other"], ErrClosed) {
		t.Errorf("after Close: %v", revoked)
	}
}
