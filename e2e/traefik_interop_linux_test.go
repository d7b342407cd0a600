//go:build interop

package e2e

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/e2e/harness"
)

type traefik struct {
	*harness.Process
	t *testing.T
}

func startTraefik(g *guide) traefik {
	g.t.Helper()
	g.install("traefik", harness.Tool(g.t, "traefik"))
	return traefik{t: g.t, Process: harness.Start(g.t, g.command(g.block("Start Traefik"), "TOKEN="+g.token("traefik")))}
}

func (p traefik) site() harness.Site { return harness.NewSite(p.t, "127.0.0.3:8000") }

func (p traefik) get(host string) harness.Response { return p.site().Get("/", "Host: "+host) }

// routes checks that requests for host have just these outcomes, which are bodies or, for failures, statuses.
func (p traefik) routes(host string, want ...string) func() error {
	return func() error {
		seen := map[string]bool{}
		for range 2 * len(want) {
			if response := p.get(host); response.Status == http.StatusOK {
				seen[response.Body] = true
			} else {
				seen[fmt.Sprint(response.Status)] = true
			}
		}
		if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
			return fmt.Errorf("%s gave %q, want %q", host, got, want)
		}
		return nil
	}
}

func traefikTags(service, host string, more ...string) []string {
	return append(more, "traefik.enable=true", fmt.Sprintf("traefik.http.routers.%s.rule=Host(`%s`)", service, host))
}

func TestInteropTraefikFollowsTheCatalog(t *testing.T) {
	t.Parallel()
	harness.Isolated(t, func(t *testing.T) {
		g := newGuide(t)
		cluster, agent := g.startCluster(1, "")
		proxy := startTraefik(g)
		harness.Eventually(t, "Traefik to start", proxy.routes("shop.example", "404"))

		// Traefik polls every 15 s when it does not watch, so only a watch that woke is this quick.
		follows := func(what string, check func() error) {
			t.Helper()
			harness.Within(t, 10*time.Second, what, check)
		}
		ports := map[string]int{"a": guideWebServer(t, "a"), "b": guideWebServer(t, "b")}
		register := func(host string) {
			for id, port := range ports {
				harness.Check(t, agent.API().Agent().ServiceRegister(&api.AgentServiceRegistration{
					ID: id, Name: "shop", Port: port, Tags: traefikTags("shop", host),
					Check: &api.AgentServiceCheck{TTL: "10m", Status: api.HealthPassing},
				}))
			}
		}
		register("shop.example")
		follows("new instances", proxy.routes("shop.example", "a", "b"))
		agent.Put("/v1/agent/check/fail/service:a", "").Want(http.StatusOK)
		follows("a critical instance", proxy.routes("shop.example", "b"))
		agent.Put("/v1/agent/check/warn/service:a", "").Want(http.StatusOK)
		follows("an instance that warns", proxy.routes("shop.example", "a", "b"))
		agent.CLI("maint", "-enable", "-service=b").OK()
		follows("maintenance", proxy.routes("shop.example", "a"))
		register("store.example")
		follows("changed tags", proxy.routes("store.example", "a"))
		harness.Check(t, proxy.routes("shop.example", "404")())
		agent.CLI("services", "deregister", "-id=a").OK()
		follows("a deregistration", proxy.routes("store.example", "404"))

		guideWantNoErrors(t, cluster)
		guideWantNoLines(t, "Traefik", proxy.Log(), "ERR")
	})
}

func TestInteropTraefikCallsIntoTheMesh(t *testing.T) {
	t.Parallel()
	harness.Isolated(t, func(t *testing.T) {
		const inMesh = "traefik.consulcatalog.connect=true"
		g := newGuide(t)
		cluster, agent := g.startCluster(1, "")

		// The sidecar has no tags of its own, and its application speaks only HTTP/1.1.
		shop := agent.Sidecar(harness.Workload{Name: "shop", Port: guideWebServer(t, "shop"), Token: aclServiceToken(t, agent, "shop", "").SecretID})
		shop.Registration.Tags = traefikTags("shop", "shop.example", inMesh)
		harness.Check(t, agent.API().Agent().ServiceRegister(shop.Registration))

		listener, err := sdkService(t, agent.APIAs(aclServiceToken(t, agent, "native", "").SecretID), "native").Listen(t.Context(), "127.0.0.1:0",
			connect.ListenOptions{Register: &connect.Registration{Tags: traefikTags("native", "native.example", inMesh)}})
		harness.Check(t, err)
		native := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			caller, _ := connect.Caller(r)
			w.Header().Set("Caller-Leaf", base64.StdEncoding.EncodeToString(r.TLS.PeerCertificates[0].Raw))
			fmt.Fprint(w, "called by ", caller.Service)
		})}}
		native.Start()
		t.Cleanup(native.Close)

		proxy := startTraefik(g)
		answers := map[string]string{"shop": "shop", "native": "called by traefik"}
		refused := func(service string) func() error {
			return func() error {
				if response := proxy.get(service + ".example"); response.Status < http.StatusInternalServerError {
					return fmt.Errorf("status %d: %s", response.Status, response.Body)
				}
				return nil
			}
		}
		for service, answer := range answers {
			harness.Eventually(t, "the default deny", refused(service))
			agent.SetIntention("traefik", service, api.IntentionActionAllow)
			harness.Eventually(t, "an allowed call", proxy.routes(service+".example", answer))
			// Traefik has kept that connection open.
			agent.SetIntention("traefik", service, api.IntentionActionDeny)
			harness.Eventually(t, "a deny", refused(service))
		}

		for service := range answers {
			agent.SetIntention("traefik", service, api.IntentionActionAllow)
		}
		agent.CLI("connect", "ca", "rotate").OK()
		harness.Eventually(t, "Traefik to call with a leaf from the new root", func() error {
			der, err := base64.StdEncoding.DecodeString(proxy.get("native.example").Header.Get("Caller-Leaf"))
			harness.Check(t, err)
			leaf, err := x509.ParseCertificate(der)
			if err == nil {
				_, err = leaf.Verify(x509.VerifyOptions{Roots: caActivePool(caRoots(agent))})
			}
			return err
		})
		for service, answer := range answers {
			harness.Eventually(t, "a call under the new root", proxy.routes(service+".example", answer))
		}

		// Declared as HTTP, the service's sidecar decides each of Traefik's requests.
		agent.Put("/v1/config", `{"Kind":"service-defaults","Name":"shop","Protocol":"http"}`).Want(http.StatusOK)
		agent.Put("/v1/config", `{"Kind":"service-intentions","Name":"shop","Sources":[{"Name":"traefik","Permissions":[
			{"Action":"deny","HTTP":{"PathPrefix":"/admin"}}, {"Action":"allow","HTTP":{"PathPrefix":"/"}}]}]}`).Want(http.StatusOK)
		harness.Eventually(t, "a denied path", func() error { return proxy.site().Get("/admin", "Host: shop.example").Is(http.StatusForbidden) })
		harness.Eventually(t, "an allowed path", proxy.routes("shop.example", "shop"))
		guideWantNoErrors(t, cluster)
	})
}
