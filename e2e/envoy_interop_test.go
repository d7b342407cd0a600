//go:build envoy

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// envoySidecar registers a service with one upstream, runs an Envoy for it, and returns the upstream's address.
func envoySidecar(t *testing.T, agent *harness.Agent, service string, port int, upstream string) string {
	local := harness.Port(t)
	agent.Put("/v1/agent/service/register", fmt.Sprintf(`{"Name": %q, "Address": "127.0.0.1", "Port": %d, "Connect": {"SidecarService": {
		"Port": %d, "Proxy": {"Upstreams": [{"DestinationName": %q, "LocalBindPort": %d}]}}}}`, service, port, harness.Port(t), upstream, local)).Want(200)
	agent.Spawn("connect", "envoy", "-sidecar-for", service, "-envoy-binary", harness.Tool(t, "envoy"), "-grpc-addr", agent.At(agent.GRPC),
		"-admin-bind", harness.Loopback(harness.Port(t)), "--", "--concurrency", "1").WaitListening(harness.Loopback(local))
	return harness.Loopback(local)
}

// envoyHalfClose sends its last byte before it reads the reply.
func envoyHalfClose(address string) error {
	echo, err := harness.DialEcho(address)
	if err != nil {
		return err
	}
	defer func() { _ = echo.Close() }()
	if _, err := io.WriteString(echo, "last"); err != nil {
		return err
	}
	if err := echo.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		return err
	}
	if reply, err := io.ReadAll(echo); string(reply) != "last" {
		return errors.Join(err, fmt.Errorf("the reply is %q", reply))
	}
	return nil
}

// TestInteropEnvoy needs an Envoy on PATH, which no package source of CI has: go test -tags envoy -run InteropEnvoy ./e2e
func TestInteropEnvoy(t *testing.T) {
	t.Parallel()
	agent := harness.New(t, harness.Config{Args: []string{"-dev"}})
	agent.HCL = fmt.Sprintf("ports { grpc = %d }", agent.GRPC)
	agent.Start().WaitLeader()
	agent.Put("/v1/config", `{"Kind": "service-defaults", "Name": "api", "Protocol": "http"}`).Want(200)
	agent.Put("/v1/config", `{"Kind": "service-intentions", "Name": "api", "Sources": [{"Name": "*", "Permissions": [
		{"Action": "deny", "HTTP": {"PathPrefix": "/admin"}}, {"Action": "allow", "HTTP": {"PathPrefix": "/"}}]}]}`).Want(200)
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Values("X-Forwarded-Client-Cert"))
	}))
	t.Cleanup(app.Close)

	// Envoy calls Envoy and the built-in proxy, which calls Envoy.
	db := agent.Sidecar(harness.Workload{Name: "db", Upstreams: []string{"web"}})
	toDB := envoySidecar(t, agent, "api", app.Listener.Addr().(*net.TCPAddr).Port, "db")
	site := harness.NewSite(t, envoySidecar(t, agent, "web", harness.Echo(t, "web"), "api"))
	callsWork := func() {
		harness.Eventually(t, "calls over TCP", func() error { return errors.Join(envoyHalfClose(toDB), envoyHalfClose(db.Upstream["web"])) })
		harness.Eventually(t, "a call over HTTP", func() error { return site.Get("/").Is(http.StatusOK, "/svc/web") })
	}
	callsWork()
	if seen := site.Get("/", "X-Forwarded-Client-Cert: forged").Want(http.StatusOK).Body; strings.Contains(seen, "forged") {
		t.Errorf("the application saw %s", seen)
	}
	for _, path := range []string{"/admin", "//admin", "/x/../admin", "/%61dmin"} {
		site.Get(path).Want(http.StatusForbidden)
	}

	agent.CLI("connect", "ca", "rotate").OK()
	callsWork()
	agent.SetIntention("db", "web", api.IntentionActionDeny)
	harness.Eventually(t, "the deny", func() error {
		if envoyHalfClose(db.Upstream["web"]) == nil {
			return errors.New("db still reaches web")
		}
		return nil
	})
	if strings.Contains(agent.Log(), "rejected its configuration") {
		t.Error("Envoy rejected an update")
	}
}
