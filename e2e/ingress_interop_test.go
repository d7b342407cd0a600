//go:build interop

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
)

// ingress is nginx with deploy/nginx.conf, in front of some servers.
type ingress struct {
	*harness.Process
	t       testing.TB
	dir     string
	port    int
	servers []*harness.Agent
}

func newIngress(t testing.TB, servers ...*harness.Agent) *ingress {
	t.Helper()
	in := &ingress{t: t, dir: t.TempDir(), port: harness.Port(t), servers: servers}
	for _, args := range []string{"ca create", "cert create -server"} {
		harness.Run(t, harness.Command{Dir: in.dir, Args: strings.Fields("tls " + args)}).OK()
	}
	return in
}

func (in *ingress) url() string    { return "https://" + harness.Loopback(in.port) }
func (in *ingress) caFile() string { return filepath.Join(in.dir, "consul-agent-ca.pem") }

// configure writes the shipped server block with this test's addresses and
// files, and then with each pair of edits.
func (in *ingress) configure(edits ...string) *ingress {
	in.t.Helper()
	shipped, err := os.ReadFile(filepath.Join(harness.Root(in.t), "deploy", "nginx.conf"))
	harness.Check(in.t, err)
	own := []string{
		"listen 443", "listen " + harness.Loopback(in.port),
		"/etc/nginx/tls/legate.pem", in.dir + "/dc1-server-consul-0.pem",
		"/etc/nginx/tls/legate-key.pem", in.dir + "/dc1-server-consul-0-key.pem",
	}
	for i := range 3 {
		own = append(own, fmt.Sprintf("10.0.0.%d:8500", i+1), in.servers[i%len(in.servers)].HTTPAddr())
	}
	block := string(shipped)
	for edits = append(own, edits...); len(edits) > 0; edits = edits[2:] {
		if !strings.Contains(block, edits[0]) {
			in.t.Fatalf("deploy/nginx.conf has no %q", edits[0])
		}
		block = strings.ReplaceAll(block, edits[0], edits[1])
	}
	var paths strings.Builder
	for _, name := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		fmt.Fprintf(&paths, "%s_temp_path %s/%[1]s;\n", name, in.dir)
	}
	whole := fmt.Sprintf("daemon off; pid %s/pid; worker_shutdown_timeout 1s; events {}\nhttp { access_log %[1]s/access.log;\n%s%s}\n", in.dir, &paths, block)
	if os.Geteuid() == 0 {
		whole = "user root;\n" + whole // its default user's group may not exist, and could not enter dir
	}
	harness.Check(in.t, os.WriteFile(filepath.Join(in.dir, "nginx.conf"), []byte(whole), 0o600))
	return in
}

func (in *ingress) start() *ingress {
	in.t.Helper()
	in.Process = harness.Start(in.t, harness.Command{Path: harness.Tool(in.t, "nginx"), Args: []string{"-e", "stderr", "-p", in.dir, "-c", in.dir + "/nginx.conf"}})
	in.WaitListening(harness.Loopback(in.port))
	return in
}

func TestInteropANodeLivesBehindNginxWithATokenAlone(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 0, harness.Config{HCL: memberEncrypt + memberACLs, Token: memberRoot})
	nginx := newIngress(t, cluster.Servers...).configure(
		"location / {", "location /legate/ {", "proxy_pass http://legate;", "proxy_pass http://legate/;", "11m", "10s",
	).start()

	// The CLI goes through the same rule, and puts the way that it came in the token.
	token := harness.CLI(t, "join-token", "create", "-http-addr", nginx.url()+"/legate", "-ca-file", nginx.caFile(), "-token", memberRoot).OK()
	embedded := joinNode(t, "embedded", token).Start()
	bare := joinToken(cluster.Servers[0], "-address", nginx.url()+"/legate/")
	if shown := harness.CLI(t, "join-token", "inspect", bare).OK(); len(bare) >= 300 || !strings.Contains(shown, "the system's roots") {
		t.Errorf("a token of %d characters holds:\n%s", len(bare), shown)
	}
	rooted := joinNode(t, "rooted", bare)
	rooted.Env = []string{"SSL_CERT_FILE=" + nginx.caFile()}
	membersWaitReady(t, embedded, rooted.Start())

	all := membersAlive(append(cluster.Agents(), embedded, rooted)...)
	harness.Throughout(t, 12*time.Second, "idle nodes to stay", func() error { return membersAre(cluster.Servers[0], all) })
	if strings.Contains(embedded.Log()+rooted.Log(), "lost the link") {
		t.Errorf("an idle link was lost:\n%s%s", embedded.Log(), rooted.Log())
	}

	nginx.Signal(syscall.SIGHUP)
	embedded.WaitLog("lost the link")
	membersWaitReady(t, embedded, rooted)
	nginx.Kill()
	embedded.WaitLog("connection refused")
	nginx.start()
	membersWaitReady(t, embedded, rooted)

	embedded.Kill()
	embedded.Args = nil
	membersWaitReady(t, embedded.Start())
	embedded.Put("/v1/kv/k", "v").Want(http.StatusOK)
	harness.Throughout(t, 8*time.Second, "no node to flap", func() error { return membersAre(cluster.Servers[0], all) })
	membersNeverFailed(t, cluster.Servers, embedded, rooted)
}

func TestInteropAMisconfiguredNginxIsExplainedInOneLine(t *testing.T) {
	t.Parallel()
	server := joinServer(t, "")
	for name, c := range map[string]struct {
		edits   []string
		trusted bool
		words   []string
	}{
		"no-upgrade": {[]string{"proxy_set_header Upgrade $http_upgrade;", ""}, true, []string{"426", "drops the Upgrade header", "proxy_set_header Upgrade"}},
		"unknown-ca": {nil, false, []string{"unknown authority", "-ca-file"}},
		"redirect":   {[]string{"proxy_pass http://legate;", "return 302 /login?state=$request_id;"}, true, []string{"302", "a redirect to", "/login", "-address"}},
		"no-server":  {[]string{server.HTTPAddr(), harness.Loopback(harness.Port(t))}, true, []string{"502", "cannot reach a server", "upstream"}},
		"no-route":   {[]string{"proxy_pass http://legate;", "proxy_pass http://legate/wrong/;"}, true, []string{"404", "prefix"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nginx := newIngress(t, server).configure(c.edits...).start()
			flags := []string{"-address", nginx.url()}
			if c.trusted {
				flags = append(flags, "-ca-file", nginx.caFile())
			}
			node := joinNode(t, name, joinToken(server, flags...)).Start()
			node.WaitLog("likely cause")
			harness.Throughout(t, 2*time.Second, "one line", func() error {
				if log := node.Log(); strings.Count(log, "[WARN]")+strings.Count(log, "[ERROR]") != 1 {
					return fmt.Errorf("the log is:\n%s", log)
				}
				return nil
			})
			for _, word := range c.words {
				if !strings.Contains(node.Log(), word) {
					t.Errorf("the log lacks %q:\n%s", word, node.Log())
				}
			}
			if c.trusted {
				nginx.Kill()
				nginx.configure().start()
				membersWaitReady(t, node)
			}
		})
	}
}
