//go:build interop

package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

func TestInteropProxyExchangesTrafficWithConsulsProxy(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	theirs := a.Sidecar(harness.Workload{Name: "theirs", Upstreams: []string{"ours"}, Binary: harness.Tool(t, "consul")})
	ours := a.Sidecar(harness.Workload{Name: "ours", Upstreams: []string{"theirs"}})
	paths := []string{theirs.Upstream["ours"], ours.Upstream["theirs"]}
	for _, path := range paths {
		echoMebibyte(t, path)
		countAnswers(t, path, 5) // the later ones offer a session to resume
	}
	a.SetIntention("*", "*", api.IntentionActionDeny)
	for _, path := range paths {
		harness.Eventually(t, "the deny", callFails(path))
	}
}

func TestInteropProxyWorksAgainstAConsulAgent(t *testing.T) {
	t.Parallel()
	a := harness.Consul(t, harness.Config{})
	local, port := harness.Loopback(harness.Echo(t, "db")), harness.Port(t)
	a.Spawn("connect", "proxy", "-service=db", "-service-addr="+local, "-listen="+harness.Loopback(harness.Port(t)), "-register")
	a.Put("/v1/agent/service/register", fmt.Sprintf(`{"Name": "web", "Port": 1, "Address": "127.0.0.1", "Connect": {"SidecarService": {
		"Proxy": {"Upstreams": [{"DestinationName": "db", "LocalBindPort": %d}]}}}}`, port)).Want(http.StatusOK)
	a.Spawn("connect", "proxy", "-sidecar-for=web")
	echoMebibyte(t, harness.Loopback(port))

	open := harness.OpenEcho(t, harness.Loopback(port))
	a.CLI("intention", "create", "-deny", "web", "db").OK()
	requireCut(t, open, 5*time.Second)
}

func TestInteropCLIStepsAreWhatConsulPrints(t *testing.T) {
	t.Parallel()
	consul := harness.Tool(t, "consul")
	t.Run("its CLI on its agent", func(t *testing.T) {
		runCLISteps(t, harness.Consul(t, harness.Config{Name: "n1"}), consul, consulCLISteps)
	})
	t.Run("its CLI on our agent", func(t *testing.T) {
		runCLISteps(t, harness.Dev(t, harness.Config{Name: "n1"}), consul, consulCLISteps)
	})
}

func TestInteropProxyRoutesByAConsulAgentsChain(t *testing.T) {
	t.Parallel()
	a := harness.Consul(t, harness.Config{})
	a.Put("/v1/config", `{"Kind":"proxy-defaults","Name":"global","Config":{"protocol":"http"}}`).Want(http.StatusOK)
	a.Put("/v1/config", `{"Kind":"service-router","Name":"api","Routes":[
		{"Match":{"HTTP":{"PathPrefix":"/slow"}},"Destination":{"RequestTimeout":"100ms"}},
		{"Match":{"HTTP":{"PathPrefix":"/admin"}},"Destination":{"Service":"admin"}}]}`).Want(http.StatusOK)
	for _, name := range []string{"api", "admin"} {
		local := harness.Loopback(serveHTTP(t, mirrorApp(name, http.StatusOK)))
		a.Spawn("connect", "proxy", "-service", name, "-service-addr", local, "-listen", harness.Loopback(harness.Port(t)), "-register")
	}
	caller := newHTTPCaller(t, harness.Loopback(harness.Port(t)))
	a.Spawn("connect", "proxy", "-service=web", "-upstream=api:"+caller.address)
	harness.Eventually(t, "the route", caller.gets("/admin", http.StatusOK, "admin"))
	harness.Eventually(t, "the rest", caller.gets("/", http.StatusOK, "api"))
	harness.Check(t, caller.gets("/slow", http.StatusGatewayTimeout, "")())
}
