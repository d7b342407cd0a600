//go:build interop

package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/audit"
)

// nomadShopJob has one of everything that Nomad compares with what the agent lists.
const nomadShopJob = `
job "shop" {
  update {
    min_healthy_time = "1s"
  }
  group "shop" {
    consul {}
    network {
      port "http" {
        static = %d
      }
    }
    service {
      name = "shop"
      port = "http"
      tags = ["zebra", "apple"]
      meta {
        version = "3"
      }
      tagged_addresses {
        public = "127.0.0.99:80"
      }
      weights {
        passing = 5
        warning = 2
      }
      check {
        name     = "answers"
        type     = "http"
        path     = "/health"
        interval = "1s"
        timeout  = "1s"
        header {
          Accept = ["text/plain"]
        }
      }
    }
    task "shop" {
      driver = "raw_exec"
      config {
        command = "sleep"
        args    = ["600"]
      }
      service {
        name = "shop-door"
        check {
          name     = "open"
          type     = "script"
          command  = "grep"
          args     = ["door=open", "${NOMAD_TASK_DIR}/settings"]
          interval = "1s"
          timeout  = "5s"
        }
      }
      template {
        destination = "local/settings"
        change_mode = "noop"
        data        = "door={{ key \"shop/door\" }} db=[{{ range service \"db\" }}{{ .Address }}:{{ .Port }}{{ end }}]"
      }
    }
  }
}`

// nomadAudited returns the events of the agent's audit log for one path.
func nomadAudited(t *testing.T, agent *harness.Agent, path string) (events []audit.Event) {
	t.Helper()
	log, err := os.ReadFile(filepath.Join(agent.DataDir, "audit", "audit.json"))
	harness.Check(t, err)
	for line := range strings.Lines(string(log)) {
		var event audit.Event
		// The last line may be half written.
		if json.Unmarshal([]byte(line), &event) == nil && event.Path == path {
			events = append(events, event)
		}
	}
	return events
}

// nomadWantSettled requires that Nomad registered nothing twice, as it does
// with whatever the agent does not list exactly as it was sent.
func nomadWantSettled(t *testing.T, agent *harness.Agent) {
	t.Helper()
	for _, path := range []string{"/v1/agent/service/register", "/v1/agent/check/register"} {
		seen := map[string]bool{}
		for _, event := range nomadAudited(t, agent, path) {
			if id := event.Object["ID"]; seen[id] {
				t.Errorf("Nomad sent %s again to %s", id, path)
			}
			seen[event.Object["ID"]] = true
		}
		if len(seen) == 0 {
			t.Errorf("the audit log has no line for %s", path)
		}
	}
}

func TestInteropNomadKeepsServicesChecksAndTemplates(t *testing.T) {
	t.Parallel()
	harness.Isolated(t, func(t *testing.T) {
		g := newGuide(t)
		cluster, agent := startLegateForNomad(g)
		nomad := startNomad(g)
		setUp := func() (all string) {
			for _, list := range []string{"auth-methods", "binding-rules", "policies", "roles"} {
				all += agent.Get("/v1/acl/" + list).Want(http.StatusOK).Body
			}
			return all
		}
		first := setUp()
		aclWantText(t, first, "nomad-workloads", "${value.nomad_service}", "policy-nomad-tasks", "nomad-default-tasks")
		if g.run("Trust Nomad's workload identities"); setUp() != first {
			t.Errorf("a second `nomad setup consul` changed\n%s\nto\n%s", first, setUp())
		}

		agent.Put("/v1/agent/service/register", `{"Name":"db","Port":5432,"Check":{"TTL":"10m","Status":"passing"}}`).Want(http.StatusOK)
		agent.Put("/v1/kv/shop/door", "open").Want(http.StatusOK)
		before, port := nomadTraces(agent), guideWebServer(t, "well")
		nomad.run(fmt.Sprintf(nomadShopJob, port))
		harness.Eventually(t, "the template", nomad.fileHas("shop", "shop/local/settings", "door=open db=[127.0.0.1:5432]"))
		harness.Eventually(t, "Nomad to see the checks pass", func() error {
			return nomad.Get("/v1/job/shop/deployment").Is(http.StatusOK, `"Status":"successful"`)
		})
		for _, service := range []string{"shop", "shop-door", "nomad-client"} {
			harness.Eventually(t, service+" to pass", func() error { return membersPassing(cluster.Servers[0], service, 1) })
		}
		shop := harness.Decode[[]api.ServiceEntry](agent.Get("/v1/health/service/shop"))[0].Service
		if shop.Port != port || !slices.Equal(shop.Tags, []string{"zebra", "apple"}) || shop.Meta["version"] != "3" ||
			shop.TaggedAddresses["public"].Address != "127.0.0.99" || shop.Weights != (api.AgentWeights{Passing: 5, Warning: 2}) {
			t.Errorf("the catalog has %+v", shop)
		}
		aclWantText(t, agent.Get("/v1/acl/tokens?authmethod=nomad-workloads").Want(http.StatusOK).Body,
			`"ServiceName":"shop"`, `"ServiceName":"shop-door"`, `"Name":"nomad-default-tasks"`)

		agent.Put("/v1/kv/shop/door", "shut").Want(http.StatusOK)
		agent.Put("/v1/agent/check/fail/service:db", "").Want(http.StatusOK)
		harness.Eventually(t, "the template to follow", nomad.fileHas("shop", "shop/local/settings", "door=shut db=[]"))
		harness.Eventually(t, "the script check to fail", func() error { return membersPassing(agent, "shop-door", 0) })
		// Any job's change makes Nomad compare all of its services again.
		nomad.run(strings.ReplaceAll(fmt.Sprintf(nomadShopJob, guideWebServer(t, "well")), `"shop`, `"kiosk`))
		agent.Put("/v1/kv/kiosk/door", "open").Want(http.StatusOK)
		harness.Eventually(t, "a second job", func() error { return membersPassing(agent, "kiosk-door", 1) })
		nomad.stop("kiosk")
		nomadWantSettled(t, agent)
		nomad.wantNoComplaints()

		agent.Restart().WaitLeader()
		agent.Put("/v1/kv/shop/door", "open").Want(http.StatusOK)
		harness.Eventually(t, "the template and the check, after the agent's restart", func() error { return membersPassing(agent, "shop-door", 1) })
		nomad.stop("shop")
		nomadWantTraces(t, agent, before)

		harness.Run(t, g.command("nomad setup consul -y -destroy")).OK()
		aclWantText(t, setUp(), "!nomad-workloads", "!policy-nomad-tasks", "!nomad-default-tasks")
		guideWantNoErrors(t, cluster)
	})
}

// nomadGivesUUID checks that address answers with a UUID.
func nomadGivesUUID(t *testing.T, address string) func() error {
	return func() error {
		response := harness.NewSite(t, address).Get("/")
		if err := response.Is(http.StatusOK); err != nil {
			return err
		}
		return uuid.Validate(strings.TrimSpace(response.Body))
	}
}

// nomadWantMutualTLS requires that the one instance of uuid-api has a mesh certificate, and serves no caller without one.
func nomadWantMutualTLS(t *testing.T, agent *harness.Agent) {
	t.Helper()
	instance := harness.Decode[[]api.ServiceEntry](agent.Get("/v1/health/connect/uuid-api"))[0].Service
	// A mesh certificate has no host name to verify; its URI is checked below.
	conn, err := tls.Dial("tcp", net.JoinHostPort(instance.Address, strconv.Itoa(instance.Port)), &tls.Config{InsecureSkipVerify: true})
	harness.Check(t, err)
	defer func() { _ = conn.Close() }()
	aclWantText(t, fmt.Sprint(conn.ConnectionState().PeerCertificates[0].URIs), "spiffe://"+caRoots(agent).TrustDomain+"/ns/default/dc/dc1/svc/uuid-api")
	_, err = conn.Read(make([]byte, 1))
	aclWantText(t, fmt.Sprint(err), "certificate required")
}

func TestInteropNomadRunsTheExampleAndLeavesNothing(t *testing.T) {
	t.Parallel()
	harness.Example(t, "uuid")
	harness.Isolated(t, func(t *testing.T) {
		const frontEnd, runs = "127.0.0.1:9800", 20
		g := newGuide(t)
		g.installUUID()
		cluster, agent := startLegateForNomad(g)
		nomad := startNomad(g)
		before, subscriptions := nomadTraces(agent), aclMetric(t, agent, "watch_subscriptions")

		g.run("Run the example")
		harness.Eventually(t, "a UUID", nomadGivesUUID(t, frontEnd))
		nomadWantMutualTLS(t, agent)
		agent.SetIntention("uuid-fe", "uuid-api", api.IntentionActionDeny)
		harness.Eventually(t, "the deny", func() error {
			return harness.NewSite(t, frontEnd).Get("/").Is(http.StatusBadGateway, "bad certificate")
		})
		agent.SetIntention("uuid-fe", "uuid-api", api.IntentionActionAllow)
		nomad.stop("uuid")

		job, err := os.ReadFile(filepath.Join(harness.Root(t), "examples", "uuid", "uuid.nomad.hcl"))
		harness.Check(t, err)
		for run := 2; run <= runs; run++ {
			nomad.run(string(job))
			harness.Eventually(t, fmt.Sprint("a UUID in run ", run), nomadGivesUUID(t, frontEnd))
			nomad.stop("uuid")
		}

		nomadWantTraces(t, agent, before)
		if logins := len(nomadAudited(t, agent, "/v1/acl/login")); logins != 2*runs {
			t.Errorf("%d logins for %d runs of two services", logins, runs)
		}
		// A subscription lingers for a while. One that leaked in each run would be far above the slack.
		const slack = 3
		harness.Within(t, time.Minute, "the agent to stop watching for the job", func() error {
			if now := aclMetric(t, agent, "watch_subscriptions"); now > subscriptions+slack {
				time.Sleep(time.Second) // measuring is not free
				return fmt.Errorf("%v subscriptions, from %v", now, subscriptions)
			}
			return nil
		})
		nomadWantSettled(t, agent)
		guideWantNoErrors(t, cluster)
		nomad.wantNoComplaints()
	})
}

func TestInteropNomadTaskTakesItsTokenFromVault(t *testing.T) {
	t.Parallel()
	harness.Example(t, "uuid")
	harness.Isolated(t, func(t *testing.T) {
		g := newGuide(t)
		g.installUUID()
		cluster, agent := startLegateForNomad(g)
		vault := startVault(g, g.token("vault"))
		g.run("Let Vault make tokens", g.aclWriter)
		nomad := startNomad(g, g.save("nomad-vault.hcl"))
		g.run("Let the job read its credentials")
		agent.SetIntention("web", "uuid-api", api.IntentionActionAllow)
		upstream := agent.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"uuid-api"}}).Upstream["uuid-api"]
		before := nomadTraces(agent)

		nomad.run(g.block("uuid-api.nomad.hcl"))
		harness.Eventually(t, "a UUID", nomadGivesUUID(t, upstream))
		nomad.Put("/v1/client/allocation/"+nomad.allocations("uuid-api")[0].ID+"/restart", "{}").Want(http.StatusOK)
		harness.Eventually(t, "a UUID after the task's restart", nomadGivesUUID(t, upstream))

		// The token from Nomad's login stays good, so only a task that uses Vault's would end.
		vault.Put("/v1/sys/leases/revoke-prefix/consul/creds/uuid-api", `{"sync":true}`).Want(http.StatusNoContent)
		harness.Eventually(t, "the task to lose its token", nomad.fileHas("uuid-api", "alloc/logs/api.stderr.0", "ACL not found"))
		if nomadGivesUUID(t, upstream)() == nil {
			t.Error("the service still answers")
		}
		agent.Get("/v1/acl/tokens?authmethod=nomad-workloads").Want(http.StatusOK, `"ServiceName":"uuid-api"`)
		nomad.stop("uuid-api")
		nomadWantTraces(t, agent, before)
		guideWantNoErrors(t, cluster)
	})
}
