package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

// Each of these was seen on Consul 1.7.3.
func TestSmallHabitsOfConsulsClients(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	a.Put("/v1/catalog/register", `{"Node":"far","Address":"10.0.0.1","Token":""}`).Want(http.StatusOK)
	a.Put("/v1/catalog/deregister", `{"Node":"far","Token":""}`).Want(http.StatusOK)

	a.Put("/v1/agent/service/register", `{"Name":"web","Check":{"TTL":"1h"}}`).Want(http.StatusOK)
	for path, want := range map[string]string{"name/web": "critical", "id/db": "ServiceId db not found", "id/%00": ""} {
		if got := a.Get("/v1/agent/health/service/" + path).Header.Get("X-Consul-Reason"); got != want {
			t.Errorf("the reason for %s is %q", path, got)
		}
	}

	for body, want := range map[string]string{``: `["serfHealth"]`, `{"TTL":"10s"}`: `["serfHealth"]`, `{"NodeChecks":null}`: `[]`, `{"checks":null}`: `[]`} {
		session := harness.Decode[struct{ ID string }](a.Put("/v1/session/create", body))
		a.Get("/v1/session/info/"+session.ID).Want(http.StatusOK, `"NodeChecks":`+want)
	}

	a.CLI("kv", "put", "-namespace=", "-partition=default", "k", "v").OK()
	a.CLI("kv", "get", "-namespace=team", "k").Fails(1, "Consul Enterprise")

	a.Put("/v1/txn", `[{"KV":{"Verb":"check-index","Key":"k","Index":1}}]`).Want(http.StatusConflict)
	if strings.Contains(a.Log(), "[ERROR]") {
		t.Errorf("a transaction that lost its race is no fault of the agent's:\n%s", a.Log())
	}
}
