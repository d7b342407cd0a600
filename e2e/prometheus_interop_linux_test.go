//go:build interop

package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// prometheusDiscovers checks that the targets from Legate are just these
// services' IDs, and that each has the given labels, less "__meta_consul_".
func prometheusDiscovers(prometheus harness.Site, want map[string]map[string]string) func() error {
	type targets struct {
		Data struct {
			ActiveTargets []struct{ DiscoveredLabels map[string]string }
		}
	}
	return func() error {
		response := prometheus.Get("/api/v1/targets")
		if err := response.Is(http.StatusOK); err != nil {
			return err
		}
		got := map[string]map[string]string{}
		for _, target := range harness.Decode[targets](response).Data.ActiveTargets {
			if id := target.DiscoveredLabels["__meta_consul_service_id"]; id != "" {
				got[id] = target.DiscoveredLabels
			}
		}
		if len(got) != len(want) {
			return fmt.Errorf("%d targets, want %d: %v", len(got), len(want), got)
		}
		for id, labels := range want {
			for name, value := range labels {
				if got[id]["__meta_consul_"+name] != value {
					return fmt.Errorf("%s lacks %s=%q: %v", id, name, value, got[id])
				}
			}
		}
		return nil
	}
}

func TestInteropPrometheusDiscoversAndScrapes(t *testing.T) {
	t.Parallel()
	harness.Isolated(t, func(t *testing.T) {
		g := newGuide(t)
		cluster, agent := g.startCluster(1, `node_meta { rack = "r7" }`)
		register := func(name string, port int, tags ...string) {
			harness.Check(t, agent.API().Agent().ServiceRegister(&api.AgentServiceRegistration{
				Name: name, Port: port, Tags: tags, Meta: map[string]string{"version": "3"},
				Check: &api.AgentServiceCheck{TTL: "10m", Status: api.HealthPassing},
			}))
		}
		shopPort := guideWebServer(t, "orders_total 42\n")
		register("shop", shopPort, "zebra", "metrics", "apple")
		register("leaving", guideWebServer(t, ""), "metrics")
		register("untagged", guideWebServer(t, ""))

		const address = "127.0.0.4:9090"
		process := harness.Start(t, harness.Command{Path: harness.Tool(t, "prometheus"), Args: []string{
			"--web.listen-address=" + address, "--storage.tsdb.path=" + t.TempDir(),
			"--config.file=" + g.save("prometheus.yml", "TOKEN", g.token("prometheus"), "scrape_interval: 15s", "scrape_interval: 1s"),
		}})
		prometheus := harness.NewSite(t, address)
		harness.Eventually(t, "the tagged services", prometheusDiscovers(prometheus, map[string]map[string]string{
			"leaving": {"health": "passing"},
			"shop": {
				"service": "shop", "service_port": strconv.Itoa(shopPort), "tags": ",zebra,metrics,apple,", "service_metadata_version": "3",
				"health": "passing", "dc": "dc1", "node": agent.Name, "address": agent.Host, "tagged_address_lan": agent.Host, "metadata_rack": "r7",
			},
		}))
		for _, query := range []string{`orders_total{job="shop"} == 42`, `consul_runtime_num_goroutines{job="legate"} > 0`} {
			harness.Eventually(t, query, func() error {
				return prometheus.Get("/api/v1/query?query="+url.QueryEscape(query)).Is(http.StatusOK, `"value":`)
			})
		}

		agent.Put("/v1/agent/check/fail/service:shop", "").Want(http.StatusOK)
		agent.Put("/v1/agent/service/deregister/leaving", "").Want(http.StatusOK)
		register("new", guideWebServer(t, ""), "metrics")
		harness.Eventually(t, "the changes", prometheusDiscovers(prometheus, map[string]map[string]string{
			"shop": {"health": "critical"},
			"new":  {"health": "passing"},
		}))
		guideWantNoErrors(t, cluster)
		guideWantNoLines(t, "Prometheus", process.Log(), "level=error")
	})
}
