package e2e

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
)

func TestTheMeshAndDNSOutliveEveryServer(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 2, harness.Config{HCL: memberEncrypt})
	front, back := cluster.Clients[0], cluster.Clients[1]
	back.Sidecar(harness.Workload{Name: "db"})
	upstream := front.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"db"}}).Upstream["db"]
	open := harness.OpenEcho(t, upstream)
	resolves := dnsGives(front, "db-sidecar-proxy.service.consul", dnsAnswer(front, "udp", "db-sidecar-proxy.service.consul"))
	allWorks := func() error {
		time.Sleep(100 * time.Millisecond) // each call costs two TLS handshakes
		return errors.Join(open.Ping(), answeredBy(upstream, "db")(), resolves())
	}
	if answer := dnsAnswer(front, "udp", "db-sidecar-proxy.service.consul"); !strings.HasPrefix(answer, "127.") {
		t.Fatalf("DNS gives %s", answer)
	}

	for _, server := range cluster.Servers {
		server.Kill()
	}
	harness.Throughout(t, 20*time.Second, "traffic with no server", allWorks)
	front.Get("/v1/health/service/db-sidecar-proxy?passing").Want(http.StatusOK, back.Name)
	front.Get("/v1/agent/ready").Want(http.StatusServiceUnavailable)
	front.Put("/v1/kv/k", "v").Want(http.StatusInternalServerError, "No known Consul servers")

	cluster.Start()
	front.Put("/v1/kv/k", "v").Want(http.StatusOK)
	// A node that had not come back would fail once the new leader's 15 s are over.
	harness.Throughout(t, 16*time.Second, "every node to stay alive", func() error {
		return errors.Join(allWorks(), membersAre(cluster.Servers[0], membersAlive(cluster.Agents()...)))
	})
	membersNeverFailed(t, cluster.Servers, cluster.Agents()...)
}

func TestAServerThatWasStalledFailsNoNode(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1, 1, harness.Config{HCL: memberEncrypt})
	server, client := cluster.Servers[0], cluster.Clients[0]
	server.Pause()
	client.WaitLog("nothing was heard")
	harness.Throughout(t, 4*time.Second, "the client to be without a link", func() error {
		return client.Get("/v1/agent/ready").Is(http.StatusServiceUnavailable)
	})
	server.Resume()
	membersWaitReady(t, client)
	harness.Throughout(t, time.Second, "both to stay alive", func() error { return membersAre(server, membersAlive(server, client)) })
	membersNeverFailed(t, cluster.Servers, server, client)
}

func TestAClientHearsFromItsServersThatTheMeshIsOff(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, 1, 1, harness.Config{HCL: memberEncrypt + "enable_debug = true\n"})
	cluster.Servers[0].HCL += "connect { enabled = false }"
	client := cluster.Start().Clients[0]
	ask := func() {
		for _, path := range []string{"/v1/agent/connect/ca/roots", "/v1/agent/connect/ca/leaf/web"} {
			began := time.Now()
			client.Get(path).Want(http.StatusInternalServerError, "connect.enabled")
			if took := time.Since(began); took > 3*time.Second {
				t.Errorf("%s took %s", path, took)
			}
		}
	}
	ask()
	goroutines, log := client.Goroutines(), client.Log()
	for range 50 {
		ask()
	}
	harness.Eventually(t, "the client to be idle", func() error {
		if now := client.Goroutines(); now > goroutines {
			return errors.New("it runs more goroutines than before")
		}
		return nil
	})
	if more := strings.TrimPrefix(client.Log(), log); strings.Contains(more, "connect") {
		t.Errorf("the client went on to log:\n%s", more)
	}
}
