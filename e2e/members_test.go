package e2e

import (
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/model"
)

const quickPromotion = `autopilot { server_stabilization_time = "200ms" }` + "\n"

func TestAKilledNodeFailsAndALeaderChangeFailsNone(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 3, harness.Config{HCL: memberEncrypt + `service { name = "web", port = 80 }`})
	killed, paused, survivor := cluster.Clients[0], cluster.Clients[1], cluster.Clients[2]
	membersBecome(t, survivor, membersAlive(cluster.Agents()...))
	harness.Eventually(t, "every instance", func() error { return membersPassing(survivor, "web", 6) })

	killed.Kill()
	paused.Pause()
	harness.Within(t, 10*time.Second, "both to leave ?passing", func() error { return membersPassing(survivor, "web", 4) })
	survivor.Get("/v1/health/node/"+killed.Name).Want(http.StatusOK, "Agent not live or unreachable")
	paused.Resume()
	membersBecome(t, survivor, membersAlive(cluster.Agents()...).with(killed, model.MemberFailed))

	// A paused leader keeps its links open, so its nodes must notice the silence.
	leader := cluster.Leader()
	leader.Pause()
	next := cluster.Leader(leader)
	harness.Eventually(t, "the old leader to be found dead", func() error { return membersPassing(next, "web", 4) })
	harness.Check(t, membersPassing(survivor, "web", 4))
	leader.Resume()
	membersBecome(t, survivor, membersAlive(cluster.Agents()...).with(killed, model.MemberFailed))
	membersNeverFailed(t, cluster.Servers, survivor, next)
}

func TestServersFindEachOtherAfterEveryAddressChanges(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 1, harness.Config{HCL: memberEncrypt})
	servers, client := cluster.Servers, cluster.Clients[0]
	client.Put("/v1/kv/kept", "yes").Want(http.StatusOK, "true")
	comeBack := func(move func()) {
		t.Helper()
		for _, s := range servers {
			s.Kill()
		}
		move()
		cluster.Start()
		membersVotersBecome(t, servers[0], servers...)
		for _, s := range servers {
			harness.Eventually(t, "the new address in the catalog", func() error {
				return client.Get("/v1/catalog/node/"+s.Name).Is(http.StatusOK, `"Address":"`+s.Host+`"`)
			})
		}
		client.Get("/v1/kv/kept?raw&consistent").Want(http.StatusOK, "yes")
	}

	// On each other's addresses, with nothing but what they remember.
	comeBack(func() {
		servers[0].Address, servers[1].Address, servers[2].Address = servers[1].Address, servers[2].Address, servers[0].Address
		for _, s := range servers {
			s.Join = nil
		}
	})
	// On new ones, of which each is told only one.
	comeBack(func() {
		for _, s := range servers {
			s.Address = harness.NewAddress(t)
		}
		client.Kill()
		for _, a := range cluster.Agents() {
			a.Join = []string{servers[0].JoinAddr()}
		}
	})
}

func TestAServerLeavesAndComesBackWithOrWithoutItsData(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, 3, 0, harness.Config{HCL: quickPromotion})
	wiped := cluster.Servers[0]
	wiped.HCL += `node_id = "11111111-2222-3333-4444-555555555555"`
	cluster.Start()
	membersBecome(t, wiped, membersAlive(cluster.Servers...))

	leader, rest := cluster.Leader(), cluster.Followers()
	if out := leader.CLI("leave").OK(); out != "Graceful leave complete" {
		t.Errorf("leave printed %q", out)
	}
	if status := leader.Wait(); status != 0 {
		t.Errorf("the agent ended with status %d", status)
	}
	membersVotersBecome(t, rest[0], rest...)
	membersBecome(t, rest[0], membersAlive(rest...).with(leader, model.MemberLeft))
	harness.Check(t, membersPassing(rest[0], "consul", 2))
	leader.Start()
	membersVotersBecome(t, rest[0], cluster.Servers...)

	// With its old ID and no memory of its votes, it must lose its vote before it gets one again.
	other := cluster.Servers[1]
	other.Put("/v1/kv/kept", "yes").Want(http.StatusOK)
	wiped.Kill()
	wiped.DataDir = t.TempDir()
	wiped.Start()
	harness.Eventually(t, "the state to reach it", func() error { return wiped.Get("/v1/kv/kept?stale&raw").Is(http.StatusOK, "yes") })
	membersVotersBecome(t, other, cluster.Servers...)
	membersBecome(t, wiped, membersAlive(cluster.Servers...))
	if log := cluster.Leader().Log(); !strings.Contains(log[strings.LastIndex(log, "a node has joined"):], "with no vote yet") {
		t.Errorf("the server did not start again as a non-voter after it joined with a new key:\n%s", log)
	}
}

// The flags and the stop hook are those of a common Consul StatefulSet.
func TestAConsulStatefulSetSurvivesARolloutAndAShutdown(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, 3, 0, harness.Config{HCL: quickPromotion})
	schedule := func(pod *harness.Agent) {
		pod.Join = cluster.JoinAddrs()
		pod.Args = []string{
			"-advertise=" + pod.Host, "-bind=" + pod.Host, "-client=" + pod.Host,
			"-bootstrap-expect=3", "-datacenter=dc1", "-server", "-ui", "-disable-host-node-id",
		}
	}
	for _, pod := range cluster.Servers {
		schedule(pod)
	}
	cluster.Start().Servers[0].Put("/v1/kv/kept", "yes").Want(http.StatusOK)
	for _, pod := range slices.Backward(cluster.Servers) {
		pod.CLI("leave").OK()
		pod.Wait()
		pod.Address = harness.NewAddress(t)
		schedule(pod)
		membersVotersBecome(t, pod.Start(), cluster.Servers...)
	}

	var hooks []*harness.Process
	for _, pod := range cluster.Servers {
		hooks = append(hooks, pod.Spawn("leave"))
	}
	for i, pod := range cluster.Servers {
		if hooks[i].Wait() != 0 || pod.Wait() != 0 {
			t.Errorf("%s did not leave: %s", pod.Name, hooks[i].Log())
		}
	}
	membersVotersBecome(t, cluster.Start().Servers[0], cluster.Servers...)
	cluster.Servers[0].Get("/v1/kv/kept?raw").Want(http.StatusOK, "yes")
}

func TestARestartedClientHasOneLiveEntry(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1, 1, harness.Config{HCL: memberEncrypt})
	server, client := cluster.Servers[0], cluster.Clients[0]
	hasOneEntry := func() {
		t.Helper()
		membersWaitReady(t, client.Start())
		membersBecome(t, server, membersAlive(server, client))
		harness.Eventually(t, "the catalog", func() error {
			return server.Get("/v1/catalog/node/"+client.Name).Is(http.StatusOK, `"Address":"`+client.Host+`"`)
		})
		if nodes := harness.Decode[[]api.Node](server.Get("/v1/catalog/nodes")); len(nodes) != 2 {
			t.Errorf("the catalog has %v", nodes)
		}
	}
	client.Kill()
	client.Name = "renamed"
	hasOneEntry()

	client.Kill()
	client.Address = harness.NewAddress(t)
	hasOneEntry()

	server.Put("/v1/session/create", `{"Node":"renamed","NodeChecks":[]}`).Want(http.StatusOK)
	client.Kill()
	client.DataDir = t.TempDir()
	hasOneEntry()
	client.WaitLog("is in use by a live node")
	if sessions := harness.Decode[[]api.SessionEntry](server.Get("/v1/session/list")); len(sessions) != 0 {
		t.Errorf("the new key inherited the sessions %v", sessions)
	}

	client.WriteHCL(memberEncrypt + `node_meta { rack = "r7" }`)
	client.CLI("reload").OK()
	server.Put("/v1/catalog/deregister", `{"Node":"renamed"}`).Want(http.StatusOK)
	harness.Eventually(t, "the node to be repaired", func() error {
		return server.Get("/v1/catalog/node/renamed").Is(http.StatusOK, `"rack":"r7"`)
	})
}

func TestJoinLeaveAndForceLeaveCommands(t *testing.T) {
	t.Parallel()
	server := harness.Server(t, harness.Config{Name: "z-server"})
	first := harness.New(t, harness.Config{Name: "first"}).Start()
	second := harness.New(t, harness.Config{Name: "second"}).Start()
	first.Get("/v1/agent/ready").Want(http.StatusServiceUnavailable, "No known Consul servers")
	harness.Check(t, membersAre(first, membersAlive(first)))
	first.CLI("join", harness.Loopback(harness.Port(t))).Fails(1, "connection refused", "Failed to join any nodes.")
	first.CLI("join", server.HTTPAddr()).Fails(1, "not a Legate agent's cluster port")
	first.CLI("join", "http://"+server.HTTPAddr()).Fails(1, "needs a proof to join through the HTTP port")
	first.CLI("join", "-wan", server.JoinAddr()).Fails(1, "400", "WAN federation is not supported")

	// Either side may start it, and any member's address will do.
	server.CLI("join", first.JoinAddr()).OK()
	second.CLI("join", first.JoinAddr()).OK()
	membersBecome(t, second, membersAlive(server, first, second))
	server.WaitLog("this cluster admits anyone")
	lines := strings.Split(first.CLI("members").OK(), "\n")
	if want := []string{"z-server", server.JoinAddr(), "alive", "server"}; len(lines) != 4 || !slices.Equal(strings.Fields(lines[1])[:4], want) {
		t.Errorf("members printed %q, want the server first as %q", lines, want)
	}
	first.CLI("members", "-status=failed").Fails(2)

	first.CLI("leave").OK()
	harness.Check(t, membersAre(server, membersAlive(server, second).with(first, model.MemberLeft)))
	server.Get("/v1/catalog/node/first").Want(http.StatusOK, "null")

	server.CLI("force-leave", "nobody").Fails(1, "No node found with name 'nobody'")
	server.CLI("force-leave", "second").OK()
	harness.Check(t, membersAre(server, membersAlive(server, second).with(first, model.MemberLeft)))
	second.Kill()
	server.CLI("force-leave", "second").OK()
	server.CLI("force-leave", "-prune", "first").OK()
	harness.Check(t, membersAre(server, membersAlive(server).with(second, model.MemberLeft)))

	second.Start() // it remembers where the server is
	membersBecome(t, server, membersAlive(server, second))
}

func TestGarbageAndSilenceOnTheClusterPortCostOnlyThatConnection(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, 1, 0, harness.Config{HCL: memberEncrypt})
	server := cluster.Start().Servers[0]
	logged := server.Log()
	for i := range 400 {
		conn, err := net.Dial("tcp", server.JoinAddr())
		harness.Check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		if garbage := []string{"", "", "", "\x16\x03\x01\x40\x00", "GET / HTTP/1.1\r\n\r\n"}[i%5]; garbage != "" {
			_, err = conn.Write([]byte(garbage))
			harness.Check(t, err)
		}
	}
	membersWaitReady(t, cluster.NewClient().Start())
	server.WaitLog("plain text to the cluster port")
	if lines := strings.TrimPrefix(server.Log(), logged); strings.Count(lines, "[WARN]") != 1 || strings.Contains(lines, "[ERROR]") {
		t.Errorf("the server logged:\n%s", lines)
	}
}
