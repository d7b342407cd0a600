package e2e

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// webAndDB starts db, and web which calls it. It returns web's local address for db too.
func webAndDB(a *harness.Agent) (web, db *harness.Sidecar, upstream string) {
	db = a.Sidecar(harness.Workload{Name: "db"})
	web = a.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"db"}})
	return web, db, web.Upstream["db"]
}

// echoMebibyte sends random bytes and requires the same ones back.
func echoMebibyte(t *testing.T, address string) {
	t.Helper()
	conn := harness.OpenEcho(t, address)
	sent, got := make([]byte, 1<<20), make([]byte, 1<<20)
	_, _ = rand.Read(sent)
	written := make(chan error, 1)
	go func() {
		_, err := conn.Write(sent)
		written <- err
	}()
	_, err := io.ReadFull(conn, got)
	harness.Check(t, errors.Join(err, <-written))
	if !bytes.Equal(got, sent) {
		t.Fatal("the bytes that came back differ")
	}
}

// requireCut requires that an idle connection ends within the limit.
func requireCut(t *testing.T, conn net.Conn, limit time.Duration) {
	t.Helper()
	harness.Check(t, conn.SetReadDeadline(time.Now().Add(limit)))
	if _, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the connection is still open after %v: %v", limit, err)
	}
}

func callFails(address string) func() error {
	return func() error {
		if name, err := harness.CallEcho(address); err == nil {
			return fmt.Errorf("%s answered", name)
		}
		return nil
	}
}

func answeredBy(address, want string) func() error {
	return func() error {
		name, err := harness.CallEcho(address)
		if err == nil && name != want {
			return fmt.Errorf("%s answered, want %s", name, want)
		}
		return err
	}
}

func portCloses(t *testing.T, address string) {
	t.Helper()
	harness.Eventually(t, address+" to close", func() error {
		if harness.Listening(address) {
			return errors.New("it is open")
		}
		return nil
	})
}

func countAnswers(t *testing.T, address string, calls int) map[string]int {
	t.Helper()
	answers := map[string]int{}
	for range calls {
		name, err := harness.CallEcho(address)
		harness.Check(t, err)
		answers[name]++
	}
	return answers
}

func TestProxyCarriesAMebibyteAndKeepsHalfClose(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	port := harness.Port(t)
	listener, err := net.Listen("tcp", harness.Loopback(port))
	harness.Check(t, err)
	harness.Serve(t, listener, func(conn net.Conn) {
		n, err := io.Copy(io.Discard, conn)
		_, _ = fmt.Fprint(conn, n, " ", err)
	})
	a.Sidecar(harness.Workload{Name: "counter", Port: port})
	db := a.Sidecar(harness.Workload{Name: "db"})
	web := a.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"db", "counter"}})

	echoMebibyte(t, web.Upstream["db"])

	conn, err := net.Dial("tcp", web.Upstream["counter"])
	harness.Check(t, err)
	defer func() { _ = conn.Close() }()
	harness.Check(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	_, err = conn.Write(make([]byte, 100_000))
	harness.Check(t, errors.Join(err, conn.(*net.TCPConn).CloseWrite()))
	if reply, err := io.ReadAll(conn); err != nil || string(reply) != "100000 <nil>" {
		t.Errorf("the reply after a half-close is %q, %v", reply, err)
	}
	if log := web.Log() + db.Log(); strings.Contains(log, "[WARN]") || strings.Contains(log, "[ERROR]") {
		t.Errorf("the sidecars complain with nothing wrong:\n%s", log)
	}
}

func TestProxyDenyCutsOneCallerAndSparesItsNeighbour(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	_, db, fromWeb := webAndDB(a)
	fromBilling := a.Sidecar(harness.Workload{Name: "billing", Upstreams: []string{"db"}}).Upstream["db"]
	webConn, billingConn := harness.OpenEcho(t, fromWeb), harness.OpenEcho(t, fromBilling)

	a.SetIntention("web", "db", api.IntentionActionDeny)
	requireCut(t, webConn, time.Second)
	harness.Check(t, callFails(fromWeb)())
	harness.Check(t, billingConn.Ping())
	harness.Check(t, answeredBy(fromBilling, "db")())
	db.WaitLog("denied by the intentions")

	a.SetIntention("web", "db", api.IntentionActionAllow)
	webConn = harness.OpenEcho(t, fromWeb)
	a.SetIntention("*", "*", api.IntentionActionDeny)
	requireCut(t, billingConn, time.Second)
	harness.Check(t, webConn.Ping())

	// Losing an allow is a deny too.
	_, err := a.API().Connect().IntentionDeleteExact("web", "db", nil)
	harness.Check(t, err)
	requireCut(t, webConn, time.Second)
}

func TestProxyFollowsTheDefaultIntentionPolicy(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{HCL: `default_intention_policy = "deny"`})
	_, _, upstream := webAndDB(a)
	harness.Check(t, callFails(upstream)())
	a.SetIntention("web", "db", api.IntentionActionAllow)
	harness.Eventually(t, "the allow", answeredBy(upstream, "db"))
}

func TestProxyBalancesByWeightAndRoutesAroundFailures(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	heavy := a.Sidecar(harness.Workload{Name: "db", ID: "heavy", Weight: 3})
	light := a.Sidecar(harness.Workload{Name: "db", ID: "light", Weight: 1})
	upstream := a.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"db"}}).Upstream["db"]
	split := func(wantHeavy, wantLight int) func() error {
		return func() error {
			if got := countAnswers(t, upstream, wantHeavy+wantLight); got["heavy"] != wantHeavy || got["light"] != wantLight {
				return fmt.Errorf("the calls went to %v", got)
			}
			return nil
		}
	}
	harness.Eventually(t, "three calls to one", split(30, 10))

	a.Put("/v1/agent/service/maintenance/heavy?enable=true", "").Want(http.StatusOK)
	harness.Eventually(t, "an unhealthy instance to get nothing", split(0, 10))
	a.Put("/v1/agent/service/maintenance/heavy?enable=false", "").Want(http.StatusOK)
	harness.Eventually(t, "it to come back", answeredBy(upstream, "heavy"))

	// The agent still lists both as passing: one never answers, and then one refuses.
	light.Pause()
	harness.Check(t, split(10, 0)())
	light.Resume()
	heavy.Kill()
	harness.Check(t, split(0, 10)())
}

func TestProxyUpstreamsChangeWithNoRestart(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	web, _, first := webAndDB(a)
	a.Sidecar(harness.Workload{Name: "cache"})
	open := harness.OpenEcho(t, first)
	defined := web.Registration.Connect.SidecarService.Proxy
	setUpstreams := func(upstreams ...api.Upstream) {
		defined.Upstreams = upstreams
		harness.Check(t, a.API().Agent().ServiceRegister(web.Registration))
	}
	firstPort, secondPort := defined.Upstreams[0].LocalBindPort, harness.Port(t)
	second := harness.Loopback(secondPort)

	squatter, err := net.Listen("tcp", second)
	harness.Check(t, err)
	setUpstreams(api.Upstream{DestinationName: "cache", LocalBindPort: firstPort}, api.Upstream{DestinationName: "db", LocalBindPort: secondPort})
	harness.Eventually(t, "a port to lead elsewhere", answeredBy(first, "cache"))
	web.WaitLog("address already in use")
	harness.Check(t, squatter.Close())
	harness.Eventually(t, "a port that was busy to open", answeredBy(second, "db"))

	_, _, err = a.API().PreparedQuery().Create(&api.PreparedQueryDefinition{Name: "any-cache", Service: api.ServiceQuery{Service: "cache"}}, nil)
	harness.Check(t, err)
	// Not under t.TempDir: a socket's path must be short.
	dir, err := os.MkdirTemp("", "legate")
	harness.Check(t, err)
	defer func() { _ = os.RemoveAll(dir) }()
	socket := filepath.Join(dir, "cache")
	setUpstreams(api.Upstream{DestinationType: api.UpstreamDestTypePreparedQuery, DestinationName: "any-cache", LocalBindSocketPath: socket})
	portCloses(t, first)
	portCloses(t, second)
	harness.Eventually(t, "a prepared query on a Unix socket", func() error {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		greeted, err := harness.Greeted(conn)
		if err == nil && greeted.Name != "cache" {
			t.Fatalf("%s answered", greeted.Name)
		}
		return err
	})
	harness.Check(t, open.Ping())
}

func TestProxyCarriesOnWhileTheAgentIsDown(t *testing.T) {
	t.Parallel()
	a := harness.Server(t, harness.Config{})
	web, db, upstream := webAndDB(a)
	open := harness.OpenEcho(t, upstream)

	a.Kill()
	db.WaitLog("no answer from the agent")
	harness.Throughout(t, 2*time.Second, "new connections", answeredBy(upstream, "db"))
	harness.Check(t, open.Ping())
	a.Start()
	harness.Throughout(t, 2*time.Second, "new connections as the agent starts", answeredBy(upstream, "db"))

	a.WaitLeader().SetIntention("web", "db", api.IntentionActionDeny)
	requireCut(t, open, time.Second)
	if lines := strings.Count(web.Log(), "no answer from the agent"); lines > 6 {
		t.Errorf("six watches logged one outage %d times:\n%s", lines, web.Log())
	}
}

func TestProxyOnAClientCarriesOnWhileTheServersAreDown(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1, 1, harness.Config{})
	server := cluster.Servers[0]
	_, _, upstream := webAndDB(cluster.Clients[0])
	open := harness.OpenEcho(t, upstream)
	server.SetIntention("web", "db", api.IntentionActionDeny)
	requireCut(t, open, time.Second)
	server.SetIntention("web", "db", api.IntentionActionAllow)
	open = harness.OpenEcho(t, upstream)

	server.Kill()
	harness.Throughout(t, 5*time.Second, "new connections", answeredBy(upstream, "db"))
	server.Start()
	harness.Throughout(t, 4*time.Second, "new connections as the server returns", answeredBy(upstream, "db"))
	harness.Check(t, open.Ping())

	cluster.Clients[0].WaitLeader().SetIntention("web", "db", api.IntentionActionDeny)
	requireCut(t, open, time.Second)
}

func TestProxyDrainsOnSIGTERM(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	db := a.Sidecar(harness.Workload{Name: "db", Args: []string{"-drain-timeout=1m"}})
	cache := a.Sidecar(harness.Workload{Name: "cache", Args: []string{"-drain-timeout=100ms"}})
	web := a.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"db", "cache"}, Args: []string{"-drain-timeout=1m"}})
	toDB, toCache := harness.OpenEcho(t, web.Upstream["db"]), harness.OpenEcho(t, web.Upstream["cache"])

	if status := cache.Stop(); status != 0 {
		t.Errorf("a sidecar that ran out of time exited with %d", status)
	}
	requireCut(t, toCache, harness.Patience)

	db.Signal(syscall.SIGTERM)
	time.Sleep(10 * time.Millisecond)
	db.Signal(syscall.SIGTERM) // the echo from a wrapper that signals the group too
	web.Signal(syscall.SIGTERM)
	portCloses(t, db.Address)
	portCloses(t, web.Upstream["db"])
	harness.Throughout(t, 1500*time.Millisecond, "the open connection", toDB.Ping)
	harness.Check(t, toDB.Close())
	if db.Wait() != 0 || web.Wait() != 0 {
		t.Errorf("the drained sidecars exited with %d and %d", db.Wait(), web.Wait())
	}
}

func TestProxyTakesTheIdentityOfItsNewRegistration(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	web, _, upstream := webAndDB(a)
	a.SetIntention("web", "db", api.IntentionActionDeny)
	harness.Eventually(t, "the deny", callFails(upstream))
	web.Registration.Name = "shop"
	harness.Check(t, a.API().Agent().ServiceRegister(web.Registration))
	harness.Eventually(t, "a call as shop", answeredBy(upstream, "db"))
}

// The services are those of docs/mesh.md, on ports of the test's own.
func TestProxyAsTheDocsSetItUp(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "mesh.md"))
	harness.Check(t, err)
	_, hcl, _ := strings.Cut(string(page), "```hcl\n")
	hcl, _, _ = strings.Cut(hcl, "```")
	port := harness.Port(t)
	hcl = strings.NewReplacer("5432", fmt.Sprint(harness.Echo(t, "db")), "8080", fmt.Sprint(harness.Port(t)), "9191", fmt.Sprint(port)).Replace(hcl)
	a := harness.Dev(t, harness.Config{HCL: hcl})
	a.Spawn("connect", "proxy", "-sidecar-for", "db")
	a.Spawn("connect", "proxy", "-sidecar-for", "web")
	open := harness.OpenEcho(t, harness.Loopback(port))
	a.CLI("intention", "create", "-deny", "web", "db").OK()
	requireCut(t, open, time.Second)
}

func TestProxyFromFlagsAlone(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	local, upstream := harness.Loopback(harness.Echo(t, "db")), harness.Port(t)
	db := a.Spawn("connect", "proxy", "-service=db", "-service-addr="+local, "-listen="+harness.Loopback(harness.Port(t)), "-register", "-register-id=a")
	a.Spawn("connect", "proxy", "-service=web", fmt.Sprint("-upstream=db:", upstream))
	harness.Eventually(t, "a call", answeredBy(harness.Loopback(upstream), "db"))
	a.Get("/v1/agent/service/db-proxy-a").Want(http.StatusOK, "connect-proxy")

	// An agent that has lost everything: another CA, lower indexes, no registration.
	a.Restart().WaitLeader()
	harness.Eventually(t, "the registration to return", func() error { return a.Get("/v1/agent/service/db-proxy-a").Is(http.StatusOK) })
	harness.Eventually(t, "a call in the new mesh", answeredBy(harness.Loopback(upstream), "db"))

	if status := db.Stop(); status != 0 {
		t.Errorf("it exited with %d", status)
	}
	a.Get("/v1/agent/service/db-proxy-a").Want(http.StatusNotFound)
}

func TestProxySaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	a.Put("/v1/agent/service/register", `{"Name": "plain"}`).Want(http.StatusOK)
	busy := harness.Loopback(harness.Echo(t, "squatter"))
	a.CLI("connect", "proxy", "-sidecar-for=nobody").Fails(1, "No sidecar proxy registered for nobody", "no service with that ID")
	a.CLI("connect", "proxy", "-sidecar-for=plain").Fails(1, "sidecar_service")
	a.CLI("connect", "proxy", "-proxy-id=nobody").Fails(1, `no proxy with the ID "nobody"`)
	a.CLI("connect", "proxy", "-proxy-id=plain").Fails(1, "not registered as a connect-proxy")
	a.CLI("connect", "proxy", "-service=db", "-service-addr=:1", "-listen="+busy, "-register").Fails(1, "address already in use", "another port")
	a.Get("/v1/agent/service/db-proxy").Want(http.StatusNotFound)
	a.Kill()
	a.CLI("connect", "proxy", "-sidecar-for=plain").Fails(1, "cannot reach the agent")
	a.HCL = "connect { enabled = false }"
	a.Start().WaitLeader().CLI("connect", "proxy", "-service=web", fmt.Sprint("-upstream=db:", harness.Port(t))).Fails(1, "the service mesh is off", "connect.enabled")
}

func TestDemo(t *testing.T) {
	t.Parallel()
	// The user's own settings must not draw the demo to another agent.
	result := harness.Run(t, harness.Command{Args: []string{"demo", "-once"}, Env: []string{
		"CONSUL_HTTP_ADDR=https://" + harness.Loopback(harness.Port(t)), "CONSUL_HTTP_TOKEN=unknown",
	}})
	result.Fails(0, `web got "hello from api"`, "/svc/web", "/svc/api", "was cut after", "a new call fails: 502", "Every step")
	if result.Stderr != "" {
		t.Errorf("it complained:\n%s", result.Stderr)
	}
}

func TestDemoStaysUpForItsCommands(t *testing.T) {
	t.Parallel()
	demo := harness.Start(t, harness.Command{Args: []string{"demo"}})
	demo.WaitLog("SRV\n")
	var env []string
	ran := 0
	for line := range strings.Lines(demo.Stdout()) {
		switch words := strings.Fields(line); {
		case len(words) == 2 && words[0] == "export":
			env = words[1:]
		case len(words) > 0 && words[0] == harness.Binary(t):
			harness.Run(t, harness.Command{Args: words[1:], Env: env}).OK()
			ran++
		}
	}
	if status := demo.Stop(); ran != 3 || status != 0 {
		t.Errorf("ran %d of its commands, and it exited with %d:\n%s", ran, status, demo.Log())
	}
}
