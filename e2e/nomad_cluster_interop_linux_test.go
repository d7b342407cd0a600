//go:build interop

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

const nomadServerHost, nomadClientHost = "127.0.0.2", "127.0.0.5"

// nomadLocalHCL keeps Nomad from asking anybody outside, cloud metadata hosts included.
const nomadLocalHCL = `
bind_addr            = %[1]q
data_dir             = %[2]q
disable_update_check = true
advertise {
  http = %[1]q
  rpc  = %[1]q
  serf = %[1]q
}
client {
  network_interface = "lo"
  min_dynamic_port  = 20000 # these are below the ports that the harness gives to agents
  max_dynamic_port  = 21999
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean"
    "driver.allowlist"     = "raw_exec"
  }
}
plugin "raw_exec" {
  config { enabled = true }
}
consul {
  server_auto_join = false
  client_auto_join = false
}
`

// A nomadCluster is a Nomad server and client, which reach Legate over HTTPS
// and have workload identities. Its Site is the server's API.
type nomadCluster struct {
	harness.Site
	server, client *harness.Process
	t              *testing.T
}

// startLegateForNomad starts a cluster whose client agent has the page's HTTPS port and an audit log.
func startLegateForNomad(g *guide) (*harness.Cluster, *harness.Agent) {
	g.t.Helper()
	g.run("Make the certificates")
	return g.startCluster(1, g.block("legate-https.hcl")+"audit { enabled = true }")
}

// startNomad starts Nomad with the page's consul block and any more files, and runs `nomad setup consul`.
func startNomad(g *guide, files ...string) *nomadCluster {
	t := g.t
	t.Helper()
	g.install("nomad", harness.Tool(t, "nomad"))
	files = append(files, g.save("nomad-consul.hcl", "TOKEN", g.token("nomad")))
	start := func(host string, args ...string) *harness.Process {
		// Tasks outlive the agent and write here, so it goes only with the namespaces.
		data, err := os.MkdirTemp("", "")
		harness.Check(t, err)
		t.Cleanup(func() { nomadShowTaskErrors(t, data) })
		for _, file := range append(slices.Clone(files), harness.WriteFile(t, "local.hcl", fmt.Sprintf(nomadLocalHCL, host, data))) {
			args = append(args, "-config="+file)
		}
		// Tasks inherit Nomad's environment, which must not hold the operator's token.
		return harness.Start(t, harness.Command{Path: harness.Tool(t, "nomad"), Args: args, Env: []string{"PATH=" + g.dir + ":" + os.Getenv("PATH")}})
	}
	n := &nomadCluster{t: t, Site: harness.NewSite(t, nomadServerHost+":4646")}
	n.server = start(nomadServerHost, "agent", "-server", "-bootstrap-expect=1")
	// A client that comes before the first key waits 15 s to try again.
	harness.Eventually(t, "Nomad's signing key", func() error { return n.Get("/.well-known/jwks.json").Is(http.StatusOK, `"kid"`) })
	n.client = start(nomadClientHost, "agent", "-client", "-servers="+nomadServerHost)
	g.env = append(g.env, "NOMAD_ADDR=http://"+nomadServerHost+":4646")
	g.run("Trust Nomad's workload identities", g.aclWriter)
	harness.Eventually(t, "Nomad's client", func() error { return n.Get("/v1/nodes").Is(http.StatusOK, `"Status":"ready"`) })
	return n
}

// nomadShowTaskErrors shows what tasks wrote to standard error, if the test failed.
func nomadShowTaskErrors(t *testing.T, dataDir string) {
	files, _ := filepath.Glob(filepath.Join(dataDir, "alloc", "*", "alloc", "logs", "*.stderr.0"))
	for _, file := range files {
		if text, _ := os.ReadFile(file); t.Failed() && len(text) > 0 {
			t.Logf("%s:\n%.2000s", filepath.Base(file), text)
		}
	}
}

// installUUID puts the programs of examples/uuid on PATH.
func (g *guide) installUUID() {
	g.t.Helper()
	for _, name := range []string{"uuid-api", "uuid-fe"} {
		g.install(name, filepath.Join(harness.Example(g.t, "uuid"), name))
	}
}

// run submits a job, as `nomad job run -detach` does at the cost of a process.
func (n *nomadCluster) run(jobHCL string) {
	n.t.Helper()
	job := n.Put("/v1/jobs/parse", aclJSON(n.t, map[string]string{"JobHCL": jobHCL})).Want(http.StatusOK).Body
	n.Put("/v1/jobs", `{"Job":`+job+`}`).Want(http.StatusOK)
}

type nomadAllocation struct{ ID, ClientStatus string }

func (n *nomadCluster) allocations(job string) []nomadAllocation {
	n.t.Helper()
	return harness.Decode[[]nomadAllocation](n.Get("/v1/job/" + job + "/allocations"))
}

// stop stops a job and waits until its tasks have ended, none by failing.
func (n *nomadCluster) stop(job string) {
	n.t.Helper()
	n.Do(http.MethodDelete, "/v1/job/"+job, "").Want(http.StatusOK)
	harness.Eventually(n.t, job+" to stop", func() error {
		for _, allocation := range n.allocations(job) {
			if allocation.ClientStatus != "complete" {
				return fmt.Errorf("an allocation is %s: %s", allocation.ClientStatus, n.Get("/v1/allocation/"+allocation.ID).Body)
			}
		}
		return nil
	})
}

// wantNoComplaints requires that Nomad has logged no trouble with Legate. It has
// errors of its own, as when an executor exits before it is told to, and it may
// report a script's result just before or after the life of its check.
func (n *nomadCluster) wantNoComplaints() {
	n.t.Helper()
	guideWantNoLines(n.t, "Nomad", n.server.Log()+n.client.Log(), `\[(ERROR|WARN)\].*([cC]onsul|\(view\))|Unexpected response code: (5|40[^4])`)
}

// fileHas checks a file of a job that has had one allocation.
func (n *nomadCluster) fileHas(job, path, text string) func() error {
	return func() error {
		allocations := n.allocations(job)
		if len(allocations) != 1 {
			return fmt.Errorf("%s has the allocations %v", job, allocations)
		}
		return n.Get("/v1/client/fs/cat/"+allocations[0].ID+"?path="+path).Is(http.StatusOK, text)
	}
}

// nomadTraces lists all that a job could leave in Legate: tokens, and the
// services and checks of the agent and of the catalog, other than Nomad's own.
func nomadTraces(agent *harness.Agent) []string {
	var traces []string
	for _, token := range harness.Decode[[]api.ACLTokenListEntry](agent.Get("/v1/acl/tokens")) {
		traces = append(traces, "token "+token.AccessorID+" "+token.Description)
	}
	note := func(kind, service string) {
		if !strings.HasPrefix(service, "nomad") {
			traces = append(traces, kind+" "+service)
		}
	}
	for name := range harness.Decode[map[string][]string](agent.Get("/v1/catalog/services")) {
		note("service in the catalog", name)
	}
	for _, check := range harness.Decode[api.HealthChecks](agent.Get("/v1/health/state/any")) {
		note("check in the catalog", check.ServiceName)
	}
	for _, service := range harness.Decode[map[string]api.AgentService](agent.Get("/v1/agent/services")) {
		note("service on the agent", service.Service)
	}
	for _, check := range harness.Decode[map[string]api.AgentCheck](agent.Get("/v1/agent/checks")) {
		note("check on the agent", check.ServiceName)
	}
	slices.Sort(traces)
	return traces
}

// nomadWantTraces waits until nomadTraces is as it was.
func nomadWantTraces(t *testing.T, agent *harness.Agent, before []string) {
	t.Helper()
	harness.Eventually(t, "the job's tokens, services and checks to go", func() error {
		if now := nomadTraces(agent); !slices.Equal(now, before) {
			return fmt.Errorf("there are %q, and there were %q", now, before)
		}
		return nil
	})
}
