package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/diagnose"
)

// explainMesh is web calling db, each through its sidecar.
type explainMesh struct {
	*harness.Agent
	t       *testing.T
	web, db *harness.Sidecar
}

func startExplainMesh(t *testing.T, config harness.Config) explainMesh {
	a := harness.Dev(t, config)
	m := explainMesh{Agent: a, t: t, db: a.Sidecar(harness.Workload{Name: "db"})}
	m.web = a.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"db"}})
	return m
}

func (m explainMesh) register(s *harness.Sidecar, change func(*api.AgentServiceRegistration)) {
	change(s.Registration)
	harness.Check(m.t, m.API().Agent().ServiceRegister(s.Registration))
}

// firstFault returns the first step that did not pass, as the command prints it in JSON.
func firstFault(t *testing.T, result harness.Result) diagnose.Finding {
	t.Helper()
	var explanation diagnose.Explanation
	harness.Check(t, json.Unmarshal([]byte(result.Stdout), &explanation))
	for _, step := range explanation.Steps {
		if step.Status == diagnose.Failed || step.Status == diagnose.Unknown {
			return step
		}
	}
	return diagnose.Finding{}
}

func TestExplainNamesWhatBreaksACall(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		breakIt          func(explainMesh)
		step, cause, fix string
	}{
		"the destination is gone": {
			func(m explainMesh) { m.Put("/v1/agent/service/deregister/db", "").Want(200) },
			"registration", "db is not registered", "legate run -service db",
		},
		"its check is critical": {
			func(m explainMesh) {
				m.Put("/v1/agent/check/register", `{"Name":"ready","ServiceID":"db","TTL":"1h"}`).Want(200)
			},
			"health", `the check "ready" is critical`, "check/pass/ready",
		},
		"its check warns, and its weight for that is 0": {
			func(m explainMesh) {
				m.register(m.db, func(r *api.AgentServiceRegistration) { r.Weights = &api.AgentWeights{Passing: 1} })
				m.Put("/v1/agent/check/register", `{"Name":"ready","ServiceID":"db","TTL":"1h","Status":"warning"}`).Want(200)
			},
			"health", "its weight is 0", "check/pass/ready",
		},
		"it is in maintenance": {
			func(m explainMesh) { m.CLI("maint", "-enable", "-service", "db", "-reason", "upgrade").OK() },
			"health", "in maintenance (upgrade)", "legate maint -disable -service db",
		},
		"it has no sidecar": {
			func(m explainMesh) { m.Put("/v1/agent/service/deregister/db-sidecar-proxy", "").Want(200) },
			"sidecars", "db has no sidecar", "legate connect proxy -sidecar-for db",
		},
		"the source has no upstream": {
			func(m explainMesh) {
				m.register(m.web, func(r *api.AgentServiceRegistration) { r.Connect.SidecarService.Proxy.Upstreams = nil })
			},
			"upstream", "has no upstream for db", `destination_name = "db"`,
		},
		"the source's sidecar is dead": {
			func(m explainMesh) { m.web.Kill() },
			"upstream", "the sidecar of web is not running", "legate connect proxy -sidecar-for web",
		},
		"a subset is empty": {
			func(m explainMesh) {
				m.Put("/v1/config", `{"Kind":"service-resolver","Name":"db","DefaultSubset":"v2","Subsets":{"v2":{"Filter":"Service.Meta.v == 2"}}}`).Want(200)
			},
			"route", "the subset v2 of db, which has no healthy instance", "service-resolver -name db",
		},
		"a redirect leads nowhere": {
			func(m explainMesh) {
				m.Put("/v1/config", `{"Kind":"service-resolver","Name":"db","Redirect":{"Service":"pg"}}`).Want(200)
			},
			"health", "send calls for db to pg, which is not registered", "-service pg",
		},
		"a stranger has the port": {
			func(m explainMesh) {
				stranger := httptest.NewUnstartedServer(http.NotFoundHandler())
				stranger.TLS = &tls.Config{}
				stranger.StartTLS()
				m.t.Cleanup(stranger.Close)
				var port int
				_, err := fmt.Sscanf(stranger.URL, "https://127.0.0.1:%d", &port)
				harness.Check(m.t, err)
				m.db.Kill()
				m.register(m.db, func(r *api.AgentServiceRegistration) { r.Connect.SidecarService.Port = port })
			},
			"certificates", "a certificate that this mesh does not trust", "-sidecar-for db",
		},
		"an intention denies": {
			func(m explainMesh) {
				m.SetIntention("*", "db", api.IntentionActionDeny)
				m.SetIntention("web", "*", api.IntentionActionAllow)
			},
			"intention", "* => db (deny, precedence 8) decides, and outranks web => * (allow, precedence 6)", "legate intention create -allow -replace web db",
		},
		"the destination's sidecar has just died": {
			func(m explainMesh) {
				m.register(m.db, func(r *api.AgentServiceRegistration) {
					r.Connect.SidecarService.Check = &api.AgentServiceCheck{CheckID: "slow", TTL: "1h", Status: api.HealthPassing}
				})
				m.Put("/v1/agent/check/deregister/service:db-sidecar-proxy:1", "")
				m.db.Kill()
			},
			"port", "nothing listens at", "legate connect proxy -sidecar-for db",
		},
		"nothing listens behind the sidecar": {
			func(m explainMesh) {
				m.register(m.db, func(r *api.AgentServiceRegistration) { r.Port = harness.Port(m.t) })
			},
			"port", "db does not listen behind it", "start db there",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := startExplainMesh(t, harness.Config{})
			harness.OpenEcho(t, m.web.Upstream["db"])
			m.CLI("explain", "web", "db").OK()
			c.breakIt(m)
			harness.Eventually(t, "explain to name the cause", func() error {
				fault := firstFault(t, m.CLI("explain", "-format=json", "web", "db"))
				if fault.Name != c.step || !strings.Contains(fault.Detail, c.cause) || !strings.Contains(fault.Cure, c.fix) {
					return fmt.Errorf("it says %+v", fault)
				}
				return nil
			})
			m.CLI("explain", "web", "db").Fails(1, c.cause, c.fix, "web cannot call db")
		})
	}
}

func TestExplainSaysThatTheMeshIsOff(t *testing.T) {
	t.Parallel()
	harness.Dev(t, harness.Config{HCL: "connect { enabled = false }"}).CLI("explain", "web", "db").Fails(1, "the mesh is off", "connect.enabled")
}

func TestExplainsCureWorksAndItShowsOnlyWhatTheTokenMayRead(t *testing.T) {
	t.Parallel()
	m := startExplainMesh(t, importConfig("root"))
	m.Put("/v1/agent/service/register", `{"Name":"dba"}`).Want(200)
	m.CLI("explain", "web", "dbx").Fails(1, "did you mean", "db", "legate explain web db")

	fault := firstFault(t, m.CLI("explain", "-format=json", "web", "db"))
	if !strings.Contains(fault.Detail, "the default is to deny") {
		t.Fatalf("explain says %+v", fault)
	}
	m.CLI(strings.Fields(fault.Cure)[1:]...).OK()
	m.CLI("explain", "web", "db").OK()
	harness.OpenEcho(t, m.web.Upstream["db"])

	m.Put("/v1/acl/policy", `{"Name":"few","Rules":"service \"web\" { policy = \"read\" } service \"db\" { policy = \"read\" } service \"dbx\" { policy = \"read\" }"}`).Want(200)
	token := harness.Decode[api.ACLToken](m.Put("/v1/acl/token", `{"Policies":[{"Name":"few"}]}`)).SecretID
	m.CLI("explain", "-token", token, "web", "dba").Fails(1, "Permission denied")
	hidden := m.CLI("explain", "-token", token, "web", "db")
	hidden.Fails(1, "may not see the instances of web", "node:read")
	m.Put("/v1/acl/policy", `{"Name":"nodes","Rules":"node_prefix \"\" { policy = \"read\" }"}`).Want(200)
	token = harness.Decode[api.ACLToken](m.Put("/v1/acl/token", `{"Policies":[{"Name":"few"},{"Name":"nodes"}]}`)).SecretID
	mistyped := m.CLI("explain", "-token", token, "web", "dbx")
	unreadable := regexp.MustCompile(`\bdba\b`) // a whole word: the random trust domain may hold these letters
	if strings.Contains(hidden.Stdout, m.Name) || unreadable.MatchString(mistyped.Stdout) || !strings.Contains(mistyped.Stdout, "did you mean db?") {
		t.Errorf("explain shows what the token may not read:\n%s\n%s", hidden.Stdout, mistyped.Stdout)
	}
}
