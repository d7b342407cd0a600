package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

func holdsAll(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%s is not in:\n%s", part, text)
		}
	}
	return nil
}

func awaitProxyMetrics(t *testing.T, address string, lines ...string) {
	t.Helper()
	scraper := newHTTPCaller(t, address)
	harness.Eventually(t, "the proxy's metrics", func() error {
		text, err := scraper.text("/metrics")
		return cmp.Or(err, holdsAll(text, lines...))
	})
}

func TestProxyReportsRequests(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	metrics, log := harness.Loopback(harness.Port(t)), filepath.Join(t.TempDir(), "access.log")
	declareProtocol(a, "api", "http")
	denyPath(a, "/admin")
	web, called := webCalling(a, "http", serveHTTP(t, mirrorApp("api", http.StatusOK)), "-metrics-addr", metrics, "-access-log", log)
	caller := newHTTPCaller(t, web.Upstream["api"])
	for path, status := range map[string]int{"/a?key=hunter2": http.StatusOK, "/b": http.StatusOK, "/admin": http.StatusForbidden} {
		harness.Check(t, caller.gets(path, status, "")())
	}
	awaitProxyMetrics(t, metrics,
		`consul_proxy_requests{destination="api",direction="inbound",outcome="2xx",source="web"} 2`,
		`consul_proxy_requests{destination="api",direction="inbound",outcome="denied",source="web"} 1`,
		`consul_proxy_request_time_count{destination="api",direction="inbound",source="web"} 3`)
	a.CLI("connect", "proxy", "-sidecar-for", "api", "-metrics-addr", metrics).Fails(1, "listening for metrics")

	called.Stop()
	written, err := os.ReadFile(log)
	harness.Check(t, err)
	harness.Check(t, holdsAll(string(written), `"source":"web","destination":"api","outcome":"denied"`, `"path":"/a","response_code":200`))
	if lines := strings.Count(string(written), "\n"); lines != 3 || strings.Contains(string(written), "hunter2") {
		t.Errorf("the access log should have three lines and no query:\n%s", written)
	}
}

func TestProxyReportsConnectionsAsItsRegistrationSays(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	a.Put("/v1/config", `{"Kind":"proxy-defaults","Name":"global","AccessLogs":{"Enabled":true}}`).Want(http.StatusOK)
	metrics := harness.Loopback(harness.Port(t))
	a.Sidecar(harness.Workload{Name: "db", Amend: func(r *api.AgentServiceRegistration) {
		r.Connect.SidecarService.Proxy.Config = map[string]any{"envoy_prometheus_bind_addr": metrics}
	}})
	web := a.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"db"}})
	open := harness.OpenEcho(t, web.Upstream["db"])
	awaitProxyMetrics(t, metrics, `consul_proxy_connections_open{destination="db",direction="inbound",source="web"} 1`)

	a.SetIntention("web", "db", api.IntentionActionDeny)
	requireCut(t, open, harness.Patience)
	harness.Check(t, callFails(web.Upstream["db"])())
	awaitProxyMetrics(t, metrics,
		`consul_proxy_connections{destination="db",direction="inbound",outcome="connected",source="web"} 1`,
		`consul_proxy_connections{destination="db",direction="inbound",outcome="denied",source="web"} 1`,
		`consul_proxy_connections_open{destination="db",direction="inbound",source="web"} 0`,
		`consul_proxy_bytes{destination="db",direction="inbound",flow="to_source",source="web"} 3`)
	web.WaitLog(`"direction":"outbound","source":"web","destination":"db","outcome":"connected","protocol":"tcp"`)
}
