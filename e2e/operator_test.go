package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

const operatorQuickVotes = `autopilot { server_stabilization_time = "100ms" }` + "\n"

func operatorNewServer(t *testing.T, join *harness.Agent, hcl string) *harness.Agent {
	server := harness.New(t, harness.Config{Args: []string{"-server"}, HCL: hcl})
	server.Join = []string{join.JoinAddr()}
	return server
}

// operatorPeer returns what the agent says of one server.
func operatorPeer(t *testing.T, ask, about *harness.Agent) *api.RaftServer {
	t.Helper()
	for _, server := range harness.Decode[api.RaftConfiguration](ask.Get("/v1/operator/raft/configuration")).Servers {
		if server.Address == about.RaftAddr() {
			return server
		}
	}
	t.Fatalf("%s is not a peer", about.Name)
	return nil
}

func operatorWaitPeers(t *testing.T, ask *harness.Agent, voters, others int) {
	t.Helper()
	harness.Eventually(t, "Raft's peers", func() error {
		raft, err := ask.API().Operator().RaftGetConfiguration(nil)
		if err != nil {
			return err
		}
		counts := map[bool]int{}
		for _, server := range raft.Servers {
			counts[server.Voter]++
		}
		if counts[true] != voters || counts[false] != others {
			return fmt.Errorf("%d voters and %d others, want %d and %d", counts[true], counts[false], voters, others)
		}
		return nil
	})
}

func operatorWantText(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("no %q in:\n%s", text, output)
		}
	}
}

func TestAutopilotPromotesANewServerAndRemovesTheOneItReplaces(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 0, harness.Config{HCL: `autopilot { server_stabilization_time = "1h" }`})
	leader, dead := cluster.Leader(), cluster.Followers()[0]
	harness.Eventually(t, "health", func() error {
		return leader.Get("/v1/operator/autopilot/health").Is(http.StatusOK, `"FailureTolerance":1`)
	})
	dead.Kill()
	harness.Eventually(t, "ill health", func() error {
		return leader.Get("/v1/operator/autopilot/health").Is(http.StatusTooManyRequests, `"FailureTolerance":0`)
	})

	fresh := operatorNewServer(t, leader, "").Start()
	operatorWaitPeers(t, leader, 3, 1)
	operatorWantText(t, leader.CLI("operator", "autopilot", "state").OK(), fresh.Name, "non-voter")
	leader.CLI("operator", "autopilot", "set-config", "-server-stabilization-time=100ms").OK()
	operatorWaitPeers(t, leader, 3, 0)
	if peers := leader.Get("/v1/status/peers").Body; strings.Contains(peers, dead.RaftAddr()) || !strings.Contains(peers, fresh.RaftAddr()) {
		t.Errorf("the peers are %s", peers)
	}

	// The removed server still takes itself for a voter, and must unseat nobody.
	dead.Start()
	operatorWaitPeers(t, leader, 4, 0)
}

func TestAReadReplicaServesReadsAndNeverVotes(t *testing.T) {
	t.Parallel()
	leader := harness.Server(t, harness.Config{HCL: `autopilot { server_stabilization_time = "0s" }`})
	replica := operatorNewServer(t, leader, "read_replica = true").Start().WaitLeader()
	replica.Put("/v1/kv/k", "v").Want(http.StatusOK)
	harness.Eventually(t, "the write", func() error { return replica.Get("/v1/kv/k?raw&stale").Is(http.StatusOK, "v") })
	harness.Throughout(t, time.Second, "no vote", func() error {
		state := harness.Decode[api.AutopilotState](leader.Get("/v1/operator/autopilot/state"))
		if len(state.Voters) != 1 || len(state.ReadReplicas) != 1 {
			return fmt.Errorf("voters %v, read replicas %v", state.Voters, state.ReadReplicas)
		}
		return nil
	})
	leader.CLI("operator", "raft", "transfer-leader").Fails(1, "cannot find peer")

	leader.Kill()
	replica.Get("/v1/kv/k?raw&stale").Want(http.StatusOK, "v")
	harness.Eventually(t, "no leader", func() error { return replica.Get("/v1/status/leader").Is(http.StatusOK, `""`) })
}

func TestAnOperatorMovesTheLeadAndRemovesAPeer(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 1, harness.Config{})
	client, first, heir := cluster.Clients[0], cluster.Leader(), cluster.Followers()[1]
	operatorWantText(t, client.CLI("operator", "raft", "list-peers").OK(), "RaftProtocol", first.Name, heir.RaftAddr(), "leader", "follower")

	operatorWantText(t, client.CLI("operator", "raft", "transfer-leader", "-id", operatorPeer(t, client, heir).ID).OK(), "Success")
	if !operatorPeer(t, client, heir).Leader {
		t.Errorf("%s does not lead", heir.Name)
	}

	remove := func(args ...string) harness.Result {
		return client.CLI(append([]string{"operator", "raft", "remove-peer"}, args...)...)
	}
	remove().Fails(1, "an address or id is required")
	remove("-id=nobody").Fails(1, `id "nobody" was not found in the Raft configuration`)
	first.Kill()
	operatorWantText(t, remove("-address", first.RaftAddr()).OK(), "Removed peer with address")
	operatorWaitPeers(t, client, 2, 0)
	client.Put("/v1/kv/k", "v").Want(http.StatusOK)

	cluster.Followers()[0].Kill()
	harness.Eventually(t, "no leader", func() error { return heir.Get("/v1/status/leader").Is(http.StatusOK, `""`) })
	operatorWantText(t, heir.CLI("operator", "raft", "list-peers", "-stale").OK(), heir.RaftAddr())
}

func TestAutopilotsConfigurationIsCheckedAndKept(t *testing.T) {
	t.Parallel()
	const path = "/v1/operator/autopilot/configuration"
	server := harness.Server(t, harness.Config{HCL: `autopilot { max_trailing_logs = 99 }`})
	operatorWantText(t, server.CLI("operator", "autopilot", "set-config", "-cleanup-dead-servers=false", "-min-quorum=3").OK(), "Configuration updated!")
	server.Put(path, `{"LastContactThreshold":"-1s"}`).Want(http.StatusBadRequest, "LastContactThreshold")
	server.Put(path, `{"MinQuorum":-1}`).Want(http.StatusBadRequest, "MinQuorum")
	server.Put(path+"?cas=x", `{}`).Want(http.StatusBadRequest, "cas")
	server.Put(path+"?cas=0", `{}`).Want(http.StatusOK, "false")

	server.Restart().WaitLeader()
	operatorWantText(t, server.CLI("operator", "autopilot", "get-config").OK(),
		"CleanupDeadServers = false", "MinQuorum = 3", "MaxTrailingLogs = 99", "LastContactThreshold = 200ms")

	server.Put("/v1/agent/service/register", `{"Name":"web","Port":80,"Connect":{"SidecarService":{}}}`).Want(http.StatusOK)
	operatorWantText(t, strings.Join(strings.Fields(server.CLI("operator", "usage", "instances").OK()), " "),
		"Billable Service Instances Total: 1 ", "connect-proxy 1 ")
}

func TestOperatorRoutesNeedTheirRights(t *testing.T) {
	t.Parallel()
	server := harness.Dev(t, harness.Config{Token: "root", HCL: snapshotACLs})
	as := func(rules string) string {
		policy := harness.Decode[api.ACLPolicy](server.Put("/v1/acl/policy", fmt.Sprintf(`{"Name":"p%d","Rules":%q}`, len(rules), rules)))
		token := harness.Decode[api.ACLToken](server.Put("/v1/acl/token", fmt.Sprintf(`{"Policies":[{"ID":%q}]}`, policy.ID)))
		return "X-Consul-Token: " + token.SecretID
	}
	anonymous, reader, writer := "X-Consul-Token: ", as(`operator = "read"`), as(`operator = "write"`)
	for _, test := range []struct {
		method, path    string
		denied, allowed string
	}{
		{http.MethodGet, "operator/raft/configuration", anonymous, reader},
		{http.MethodGet, "operator/autopilot/configuration", anonymous, reader},
		{http.MethodGet, "operator/autopilot/health", anonymous, reader},
		{http.MethodGet, "operator/autopilot/state", anonymous, reader},
		{http.MethodGet, "operator/usage", anonymous, reader},
		{http.MethodPut, "operator/autopilot/configuration", reader, writer},
		{http.MethodDelete, "operator/raft/peer?id=x", reader, writer},
		{http.MethodPost, "operator/raft/transfer-leader", reader, writer},
		{http.MethodGet, "snapshot", writer, "X-Consul-Token: root"},
		{http.MethodPut, "snapshot", writer, "X-Consul-Token: root"},
	} {
		server.Do(test.method, "/v1/"+test.path, "", test.denied).Want(http.StatusForbidden, "Permission denied")
		if response := server.Do(test.method, "/v1/"+test.path, "", test.allowed); response.Status == http.StatusForbidden {
			t.Errorf("%s %s: %s", test.method, test.path, response.Body)
		}
	}
	server.Get("/v1/status/leader", "X-Consul-Token: unknown").Want(http.StatusOK, server.RaftAddr())
	server.Get("/v1/status/peers", anonymous).Want(http.StatusOK, server.RaftAddr())
}
