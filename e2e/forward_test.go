package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/legate-mesh/legate/e2e/harness"
)

func TestAForwardWorksThroughEveryAgentAndOutlivesItsServer(t *testing.T) {
	t.Parallel()
	echo, sink := harness.Echo(t, "echo"), harness.Port(t)
	forwardListener(t, harness.Loopback(sink), forwardSink)
	cluster := harness.StartCluster(t, 3, 2, harness.Config{HCL: "enable_debug = true", Args: []string{fmt.Sprintf("-allow-forward=%d,%d", echo, sink)}})
	entry, node := cluster.Clients[0], cluster.Clients[1]
	membersBecome(t, entry, membersAlive(cluster.Agents()...))

	for _, through := range cluster.Agents() {
		for _, target := range []*harness.Agent{node, cluster.Servers[0]} {
			command := through.Command("port-forward", "-stdio", "node/"+target.Name, fmt.Sprint(echo))
			command.Stdin = "hello"
			if got := harness.Run(t, command).OK(); got != "echo\nhello" {
				t.Errorf("through %s to %s came %q", through.Name, target.Name, got)
			}
		}
	}

	pings, uploads := forwardThrough(t, entry, "node/"+node.Name, echo), forwardThrough(t, entry, "node/"+node.Name, sink)
	idle := node.Goroutines()
	var many errgroup.Group
	for i := range 100 {
		many.Go(func() error { return forwardUpload(uploads.address, i*i*50) })
	}
	harness.Check(t, many.Wait())
	forwardsActive(t, "forward", 0, cluster.Agents()...)
	harness.Eventually(t, "the tunnels' goroutines to end", func() error {
		if now := node.Goroutines(); now > idle+10 {
			return fmt.Errorf("there are %d, and were %d", now, idle)
		}
		return nil
	})

	forwardStall(t, pings.address)
	forwardReaches(t, pings.address, "echo")
	harness.Check(t, forwardUpload(uploads.address, 8<<20))
	node.Put("/v1/kv/k", "v").Want(http.StatusOK)

	open := harness.OpenEcho(t, pings.address)
	for _, server := range cluster.Servers {
		if strings.Contains(node.Log(), "server="+server.Name) {
			server.Kill()
			break
		}
	}
	forwardCut(t, open)
	forwardReaches(t, pings.address, "echo")
	pings.WaitLog("the tunnel was lost")
	if status := pings.Stop(); status != 0 {
		t.Errorf("SIGTERM gave the status %d", status)
	}
}

func TestEachRefusalOfAForwardHasItsOwnWords(t *testing.T) {
	t.Parallel()
	echo, silent, unlisted := harness.Echo(t, "echo"), harness.Port(t), harness.Echo(t, "unlisted")
	cluster := harness.NewCluster(t, 1, 2, harness.Config{HCL: memberEncrypt + memberACLs, Token: memberRoot})
	server, node, gone := cluster.Servers[0], cluster.Clients[0], cluster.Clients[1]
	node.Args = []string{fmt.Sprintf("-allow-forward=services,%d,%d,%d,%d", echo, silent, node.HTTP, node.Cluster), "-allow-forward=127.78.1.0/24"}
	cluster.Start()
	membersBecome(t, server, membersAlive(cluster.Agents()...))
	gone.Stop()
	register := func(name, address string, port int) {
		node.Put("/v1/agent/service/register", fmt.Sprintf(`{"Name":%q,"Address":%q,"Port":%d}`, name, address, port)).Want(http.StatusOK)
	}
	registered := harness.Echo(t, "registered")
	register("web", "", registered)
	register("api", node.Host, node.HTTP)
	register("api-by-name", "localhost", node.HTTP)
	register("elsewhere", "127.78.2.5", echo)
	register("vm", "127.78.1.5", echo)
	reader := aclToken(t, server, "reader", `node_prefix "" { policy = "read" } service_prefix "" { policy = "read" }`).SecretID
	web := sdkToken(t, server, "web").SecretID

	try := func(token, target string, port int, flags ...string) harness.Result {
		return server.CLI(append(append([]string{"port-forward", "-stdio", "-token=" + token}, flags...), target, fmt.Sprint(port))...)
	}
	for _, c := range []struct {
		token, target string
		port          int
		words, cure   string
	}{
		{memberRoot, "node/nobody", echo, "no such target", "legate members"},
		{memberRoot, "service/nothing", echo, "no such target", "legate catalog services"},
		{memberRoot, "node/client-2", echo, "node offline", "check that its agent runs"},
		{memberRoot, "node/server-1", echo, "port not allowed: forwarding is off", "-allow-forward"},
		{memberRoot, "node/client-1", unlisted, "port not allowed", "-allow-forward"},
		{memberRoot, "service/web", unlisted, "port not allowed", "-allow-forward"},
		{memberRoot, "node/client-1", silent, "nothing listening", "start the program"},
		{memberRoot, "node/client-1", node.HTTP, "port not allowed", "agent's own"},
		{memberRoot, "node/client-1", node.Cluster, "port not allowed", "agent's own"},
		{memberRoot, "service/api", node.HTTP, "port not allowed", "agent's own"},
		{memberRoot, "service/api-by-name", node.HTTP, "port not allowed", "agent's own"},
		{memberRoot, "service/elsewhere", echo, "address not allowed", "add its network"},
		{reader, "node/client-1", echo, "Permission denied", "node:write"},
		{reader, "service/web", echo, "Permission denied", "service:write"},
		{web, "node/client-1", echo, "Permission denied", "node:write"},
		{web, "service/vm", echo, "Permission denied", "service:write"},
		{web, "service/web", registered, "Permission denied", "lists by number"},
		{"made-up", "node/client-1", echo, "permission denied: ACL not found", "-token"},
	} {
		try(c.token, c.target, c.port).Fails(1, c.words, c.cure)
	}
	for _, c := range []struct {
		token, target string
		port          int
		want          string
	}{
		{memberRoot, "service/web", registered, "registered"},
		{memberRoot, "node/CLIENT-1", registered, "registered"},
		{web, "service/web", echo, "echo"},
	} {
		if got := try(c.token, c.target, c.port).OK(); got != c.want {
			t.Errorf("port %d of %s is %q, want %q", c.port, c.target, got, c.want)
		}
	}

	// A listening forward refuses at its start what it can know then, and the rest for each connection.
	server.CLI("port-forward", "node/client-1", fmt.Sprint(unlisted)).Fails(1, "port not allowed")
	server.CLI("port-forward", "node/client-1", fmt.Sprintf("%d:%[1]d", echo)).Fails(1, "address already in use", "another local port")
	deaf := forwardThrough(t, server, "node/client-1", silent)
	if _, err := harness.CallEcho(deaf.address); err == nil {
		t.Error("a port with no listener answered")
	}
	deaf.WaitLog("nothing listening")

	path := fmt.Sprintf("/v1/forward?node=client-1&port=%d", echo)
	server.Get(path, "Origin: http://"+server.HTTPAddr()).Want(http.StatusForbidden, "Origin")
	server.Get("/v1/forward?node=client-1&port=70000").Want(http.StatusBadRequest, "Invalid port")
	server.Get("/v1/relay?node=client-1&instance=web&source=web").Want(http.StatusForbidden, "only a sidecar or a native service")
	plain := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: server.HTTPAddr()})
		r.Out.Header.Del("Upgrade")
	}})
	defer plain.Close()
	try(memberRoot, "node/client-1", echo, "-http-addr="+plain.URL).Fails(1, "no WebSocket", "proxy_set_header Upgrade")
	for _, args := range []string{"web 80", "node/ 80", "node/a 0", "node/a 65536", "node/a x:80", "-stdio node/a 1:2"} {
		server.CLI(strings.Fields("port-forward "+args)...).Fails(1, "-help")
	}
	harness.CLI(t, "validate", "-dev", harness.WriteFile(t, "a.hcl", `allow_forward = "22,ssh"`)).Fails(1, "allow_forward", `"ssh" is not`)
}

func TestAForwardIsAuditedAndEndsWithItsRight(t *testing.T) {
	t.Parallel()
	echo := harness.Echo(t, "echo")
	hcl := memberEncrypt + memberACLs + "audit { enabled = true }\n"
	cluster := harness.StartCluster(t, 1, 1, harness.Config{HCL: hcl + fmt.Sprintf("allow_forward = [%d]", echo), Token: memberRoot})
	server, node := cluster.Servers[0], cluster.Clients[0]
	const rules = `node "client-1" { policy = "write" }`

	deleted := aclToken(t, server, "deleted", rules)
	f := forwardThrough(t, server, "node/client-1", echo, "-token="+deleted.SecretID)
	conn := harness.OpenEcho(t, f.address)
	harness.Check(t, conn.Ping())
	server.CLI("port-forward", "-token="+deleted.SecretID, "node/client-1", "1").Fails(1, "port not allowed")
	server.Do(http.MethodDelete, "/v1/acl/token/"+deleted.AccessorID, "").Want(http.StatusOK)
	forwardCut(t, conn)
	f.WaitLog("the ACL token was deleted")

	narrowed := aclToken(t, server, "narrowed", rules)
	f = forwardThrough(t, node, "node/client-1", echo, "-token="+narrowed.SecretID)
	forwardStall(t, f.address)
	server.CLI("acl", "policy", "update", "-name=narrowed", `-rules=node "client-1" { policy = "read" }`).OK()
	f.WaitLog("rules have changed")
	forwardsActive(t, "forward", 0, server, node)

	f = forwardThrough(t, server, "node/client-1", echo)
	conn = harness.OpenEcho(t, f.address)
	node.WriteHCL(hcl)
	node.CLI("reload").OK()
	forwardCut(t, conn)
	f.WaitLog("forwarding is off")

	for _, a := range cluster.Agents() {
		data, err := os.ReadFile(filepath.Join(a.DataDir, "audit", "audit.json"))
		harness.Check(t, err)
		for kind, words := range map[string][]string{
			"forward":     {`"Target":"node/client-1"`, `"Address":"` + harness.Loopback(echo), `"node":"server-1"`},
			"forward-end": {`"BytesToTarget":"4"`, `"BytesFromTarget":"9"`, "token was deleted"},
			"denial":      {`"Port":"1"`, "port not allowed"},
		} {
			_, rest, _ := strings.Cut(string(data), fmt.Sprintf(`"type":%q,"accessor":%q`, kind, deleted.AccessorID))
			line, _, _ := strings.Cut(rest, "\n")
			aclWantText(t, line, words...)
		}
		if strings.Contains(string(data)+a.Log(), deleted.SecretID) {
			t.Errorf("%s has logged a secret", a.Name)
		}
	}
	node.WaitLog("opened a forward")
}

func TestAForwardWaitsForItsTarget(t *testing.T) {
	t.Parallel()
	port := harness.Port(t)
	a := harness.Dev(t, harness.Config{Args: []string{"-allow-forward=services"}})
	a.CLI("port-forward", "-wait=200ms", "service/late", fmt.Sprint(port)).Fails(1, "waited 200ms in vain", "no such target")

	waiting := a.Spawn("port-forward", "-wait=30s", "service/late", fmt.Sprint(port))
	waiting.WaitLog("Waiting up to 30s: no such target")
	a.Put("/v1/agent/service/register", fmt.Sprintf(`{"Name":"late","Port":%d}`, port)).Want(http.StatusOK)
	conn, err := net.Dial("tcp", forwardReady(t, waiting).address)
	harness.Check(t, err)
	defer func() { _ = conn.Close() }()
	waiting.WaitLog("Waiting up to 30s: nothing listening")

	// This one says its last first, and then goes on listening.
	heard := make(chan string, 1)
	forwardListener(t, harness.Loopback(port), func(conn net.Conn) {
		_, _ = io.WriteString(conn, "bye")
		_ = conn.(*net.TCPConn).CloseWrite()
		text, _ := io.ReadAll(conn)
		heard <- string(text)
	})
	_ = conn.SetDeadline(time.Now().Add(harness.Patience))
	if text, err := io.ReadAll(conn); string(text) != "bye" || err != nil {
		t.Fatalf("read %q: %v", text, err)
	}
	_, _ = io.WriteString(conn, "wait")
	_ = conn.Close()
	if text := <-heard; text != "wait" {
		t.Errorf("after its half-close the target heard %q", text)
	}
}

func TestVNCOpensTheViewerOnAURLWithNoCredentials(t *testing.T) {
	t.Parallel()
	port := fmt.Sprint(harness.Echo(t, "RFB"))
	a := harness.Dev(t, harness.Config{Name: "mac", Args: []string{"-allow-forward=" + port}})
	a.CLI("vnc", "node/mac").Fails(1, "port not allowed", "5900")

	dir := t.TempDir()
	command := a.Command("vnc", "-port="+port, "node/mac")
	command.Env = append(command.Env, "PATH="+dir)
	bare := forwardReady(t, harness.Start(t, command))
	bare.WaitLog("No viewer opened")
	forwardReaches(t, bare.address, "RFB")

	for _, opener := range []string{"open", "xdg-open"} {
		harness.Check(t, os.Symlink(forwardOpener(t), filepath.Join(dir, opener)))
	}
	command.Env = append(command.Env, "OPENED="+filepath.Join(dir, "opened"))
	viewed := forwardReady(t, harness.Start(t, command))
	harness.Eventually(t, "the viewer", func() error {
		if opened, err := os.ReadFile(filepath.Join(dir, "opened")); string(opened) != "vnc://"+viewed.address+"\n" {
			return fmt.Errorf("it was given %q: %w", opened, err)
		}
		return nil
	})
}

// forwardOpener returns a script that notes its arguments. A child writes it:
// a file that this process had open could be busy in another test's fork.
func forwardOpener(t *testing.T) string {
	source := harness.WriteFile(t, "source", "#!/bin/sh\necho \"$@\" >\"$OPENED\"\n")
	harness.Run(t, harness.Command{Path: "install", Args: []string{"-m", "700", source, source + ".sh"}}).OK()
	return source + ".sh"
}
