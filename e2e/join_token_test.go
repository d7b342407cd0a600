package e2e

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/model"
)

func joinServer(t *testing.T, hcl string) *harness.Agent {
	t.Helper()
	return harness.Server(t, harness.Config{Name: "server", HCL: memberACLs + hcl, Token: memberRoot})
}

func TestATokenAloneBringsANodeInAndItsKeyBringsItBack(t *testing.T) {
	t.Parallel()
	server := joinServer(t, memberEncrypt+`datacenter = "paris", reconnect_timeout = "500ms"`)
	server.Put("/v1/join-token", "", "X-Consul-Token: ").Want(http.StatusForbidden, "acl:write")
	server.Get("/v1/join-tokens", "X-Consul-Token: ").Want(http.StatusForbidden, "acl:read")
	created := server.CLI("join-token", "create", "-address", "http://"+server.HTTPAddr())
	token := created.OK()
	if len(token) >= 300 || strings.ContainsAny(token, " \n") || !strings.Contains(created.Stderr, "legate agent ") {
		t.Fatalf("create printed %q, and on standard error %q", token, created.Stderr)
	}
	id := strings.Fields(harness.CLI(t, "join-token", "inspect", token).OK())[1]

	node := joinNode(t, "node", "@"+harness.WriteFile(t, "token", "\ufeff"+token+"\r\n")).Start()
	membersBecome(t, server, membersAlive(server, node))
	membersWaitReady(t, node)
	node.Get("/v1/agent/self").Want(http.StatusOK, `"Datacenter":"paris"`)
	node.Put("/v1/agent/service/register", `{"Name":"web"}`, "X-Consul-Token: ").Want(http.StatusForbidden)
	node.Put("/v1/kv/k", "v").Want(http.StatusOK)
	node.Get("/v1/agent/members", "X-Consul-Token: ").Want(http.StatusOK, "[]")
	if harness.Listening(node.JoinAddr()) {
		t.Error("a node that came by a token listens on the cluster port")
	}
	if list := server.CLI("join-token", "list").OK(); !strings.Contains(list, id) || !strings.Contains(list, "1/1") {
		t.Errorf("the list is:\n%s", list)
	}

	// It leaves, stays away until it is no longer listed, and its token is revoked.
	node.Stop()
	server.CLI("join-token", "revoke", id).OK()
	membersBecome(t, server, membersAlive(server))
	node.Args = nil
	membersWaitReady(t, node.Start())
	membersBecome(t, server, membersAlive(server, node))
	node.Get("/v1/agent/self").Want(http.StatusOK, `"Datacenter":"paris"`)

	server.CLI("force-leave", "-prune", "node").OK()
	node.WaitLog("the cluster does not know this node's key")
	node.Get("/v1/agent/ready").Want(http.StatusServiceUnavailable)
	harness.Check(t, membersAre(server, membersAlive(server)))
	if strings.Contains(node.WholeLog()+server.WholeLog(), token[5:45]) {
		t.Error("the token is in a log")
	}
}

func TestEachBadTokenIsRefusedInWordsOfItsOwn(t *testing.T) {
	t.Parallel()
	server, stranger := joinServer(t, ""), joinServer(t, "")
	expired, spent, revoked, good := joinToken(server, "-ttl=1ms"), joinToken(server), joinToken(server), joinToken(server)
	server.CLI("join-token", "revoke", revoked).OK()
	live := joinNode(t, "live", spent).Start()
	membersWaitReady(t, live)
	server.Put("/v1/catalog/register", `{"Node":"external","Address":"192.0.2.1"}`).Want(http.StatusOK)

	for words, a := range map[string]*harness.Agent{
		"expired at":                 joinNode(t, "n", expired),
		"is spent":                   joinNode(t, "n", spent),
		"was revoked":                joinNode(t, "n", revoked),
		"cut short":                  joinNode(t, "n", good[:len(good)-9]),
		"the join token is empty":    joinNode(t, "n", ""),
		"not a join token":           joinNode(t, "n", memberRoot),
		"is for another cluster":     joinNode(t, "n", joinToken(stranger, "-address", server.JoinAddr())),
		"wrong role":                 joinNode(t, "n", good, "-server"),
		`only the node name "other"`: joinNode(t, "n", joinToken(server, "-node=other")),
		`replace the node "external`: joinNode(t, "external", good),
		"set -datacenter":            joinNode(t, "n", good, "-datacenter=elsewhere"),
	} {
		joinRefused(t, a, words)
	}

	// A live name is refused only for as long as it lives.
	rival := joinNode(t, "live", joinToken(server, "-node=live")).Start()
	rival.WaitLog(`is in use by a live node`)
	harness.Check(t, membersAre(server, membersAlive(server, live)))
	live.Stop()
	membersWaitReady(t, rival)
	membersWaitReady(t, joinNode(t, "n", good).Start()) // no refusal has spent it

	server.Put("/v1/join-token", `{"Role":"admin"}`).Want(http.StatusBadRequest, "Role")
	server.Put("/v1/join-token", `{"Address":"ftp://x"}`).Want(http.StatusBadRequest, "scheme")
	server.Do(http.MethodDelete, "/v1/join-token/0123456789abcdef", "").Want(http.StatusNotFound)
}

// joinLosingProxy passes connections on to target, but drops the first one that
// is open when lost turns true, before anything more reaches the client.
func joinLosingProxy(t *testing.T, target string, lost func() bool) string {
	t.Helper()
	listener, err := net.Listen("tcp", harness.Loopback(harness.Port(t)))
	harness.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var once sync.Once
	carry := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		server, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer func() { _ = server.Close() }()
		go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
		for buffer, drop := make([]byte, 32<<10), false; ; {
			n, err := server.Read(buffer)
			if lost() {
				once.Do(func() { drop = true })
			}
			if err != nil || drop {
				return
			}
			_, _ = client.Write(buffer[:n])
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go carry(client)
		}
	}()
	return listener.Addr().String()
}

func TestAJoinWhoseAnswerIsLostNeedsNoNewToken(t *testing.T) {
	t.Parallel()
	server := joinServer(t, `datacenter = "paris"`)
	proxy := joinLosingProxy(t, server.JoinAddr(), func() bool {
		response, _ := server.Try(t.Context(), http.MethodGet, "/v1/join-tokens", "")
		return strings.Contains(response.Body, `"Used":1`)
	})
	node := joinNode(t, "node", joinToken(server, "-address", proxy)).Start()
	membersWaitReady(t, node)

	// Having started without the cluster's settings, it has started again with them.
	node.Get("/v1/agent/self").Want(http.StatusOK, `"Datacenter":"paris"`)
	if starts := strings.Count(node.Log(), "agent running"); starts != 2 {
		t.Errorf("the agent started %d times, so the first answer was not lost:\n%s", starts, node.Log())
	}
	server.Get("/v1/join-tokens").Want(http.StatusOK, `"Used":1`)
}

func TestServersJoinByTokenAndCarryOnWithoutTheFirst(t *testing.T) {
	t.Parallel()
	first := joinServer(t, memberEncrypt+quickPromotion)
	token := joinToken(first, "-role=server", "-uses=2", "-address=http://"+first.HTTPAddr())
	second, third := joinNode(t, "second", token, "-server").Start(), joinNode(t, "third", token, "-server").Start()
	client := joinNode(t, "client", joinToken(first)).Start()
	membersVotersBecome(t, first, first, second, third)

	// It was never told the encrypt key, and must not take that for an open cluster.
	intruder := harness.New(t, harness.Config{})
	intruder.Join = []string{second.JoinAddr()}
	intruder.Start().WaitLog("needs a proof")

	first.Kill()
	third.Kill()
	third.Args = []string{"-server"}
	membersWaitReady(t, third.Start())
	harness.Within(t, 10*time.Second, "a write through the client", func() error { return client.Put("/v1/kv/k", "v").Is(http.StatusOK) })
	client.Put("/v1/kv/k", "v", "X-Consul-Token: ").Want(http.StatusForbidden)
	client.CLI("force-leave", "server").OK()
	membersBecome(t, client, membersAlive(second, third, client).with(first, model.MemberLeft))
	membersVotersBecome(t, client, second, third)
}

func TestAPrunedServerStaysOutAndItsNodesMoveOn(t *testing.T) {
	t.Parallel()
	leader := joinServer(t, quickPromotion)
	pruned := joinNode(t, "pruned", joinToken(leader, "-role=server"), "-server").Start()
	membersVotersBecome(t, leader, leader, pruned)
	membersWaitReady(t, pruned)

	// The client picks either server, so restart it until it has the one that will go.
	client := joinNode(t, "client", joinToken(leader))
	harness.Eventually(t, "the client to link to that server", func() error {
		client.Start().WaitLog("linked to a server")
		if strings.Contains(client.Log(), "server=pruned") {
			return nil
		}
		client.Kill()
		return errors.New("it linked to the other")
	})

	// Its certificate from the cluster CA is still good, and must not let it back.
	leader.CLI("force-leave", "-prune", "pruned").OK()
	pruned.WaitLog("is spent")
	client.WaitLog("server=server")
	client.Put("/v1/kv/k", "v").Want(http.StatusOK)
	harness.Check(t, membersAre(leader, membersAlive(leader, client)))
	membersVotersBecome(t, leader, leader)
	membersNeverFailed(t, []*harness.Agent{leader}, client)
}
