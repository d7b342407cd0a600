//go:build unix

package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// leasePromise is how soon a killed run's token and registration must go.
const leasePromise = 15 * time.Second

// runShowAndWait prints a command's environment, and then waits.
const runShowAndWait = "env; echo started; exec sleep 600"

// runCommand returns a `legate run` line with a temporary directory of its own.
func runCommand(a *harness.Agent, temp string, args ...string) harness.Command {
	command := a.Command(append([]string{"run"}, args...)...)
	command.Env = append(command.Env, "TMPDIR="+temp)
	return command
}

// runEnv reads what `env` printed, from the lines that have prefix.
func runEnv(output, prefix string) map[string]string {
	env := map[string]string{}
	for line := range strings.Lines(output) {
		if pair, ok := strings.CutPrefix(strings.TrimSpace(line), prefix); ok {
			name, value, _ := strings.Cut(pair, "=")
			env[name] = value
		}
	}
	return env
}

// runLeftovers says what a run has left in the cluster, or in temp.
func runLeftovers(a *harness.Agent, temp string) error {
	var left []string
	for name := range harness.Decode[map[string][]string](a.Get("/v1/catalog/services")) {
		if name != "consul" {
			left = append(left, "service "+name)
		}
	}
	for range strings.Count(a.Get("/v1/acl/tokens").Body, `"Parent"`) {
		left = append(left, "a token")
	}
	files, _ := filepath.Glob(filepath.Join(temp, "*"))
	if left = append(left, files...); len(left) > 0 {
		return fmt.Errorf("left behind: %s", strings.Join(left, ", "))
	}
	return nil
}

// runListen takes a port until the test ends.
func runListen(t *testing.T, port int) net.Listener {
	listener, err := net.Listen("tcp", harness.Loopback(port))
	harness.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// runEchoService runs "db" behind a sidecar. The test itself listens in the command's place.
func runEchoService(t *testing.T, a *harness.Agent, temp string) *harness.Process {
	port := harness.Port(t)
	db := harness.Start(t, runCommand(a, temp, "-service", "db", "-port", fmt.Sprint(port), "--", "sh", "-c", runShowAndWait))
	db.WaitLog("started")
	harness.ServeEcho(t, runListen(t, port), "db")
	return db
}

// runCaller runs "web", and returns the address where it reaches "db".
func runCaller(t *testing.T, a *harness.Agent, temp string) (*harness.Process, string) {
	port := harness.Port(t)
	web := harness.Start(t, runCommand(a, temp, "-service", "web", "-upstream", fmt.Sprint("db:", port), "--", "sh", "-c", runShowAndWait))
	web.WaitLog("started")
	return web, harness.Loopback(port)
}

func TestRunGivesACommandItsOwnIdentityAndTakesItAway(t *testing.T) {
	t.Parallel()
	a, temp := harness.Dev(t, aclConfig("")), t.TempDir()
	a.SetIntention("web", "db", api.IntentionActionAllow)
	db := runEchoService(t, a, temp)

	// The caller has no more than the service's own rights.
	caller := harness.Decode[*api.ACLToken](a.Put("/v1/acl/token", `{"ServiceIdentities":[{"ServiceName":"web"}]}`))
	port := harness.Port(t)
	command := runCommand(a, temp, "-token", caller.SecretID, "-service", "web", "-upstream", fmt.Sprint("db:", port), "--", "sh", "-c", runShowAndWait)
	command.Env = append(command.Env, "LEGATE_HTTP_AUTH=user:password", "COPY="+caller.SecretID)
	web := harness.Start(t, command)
	web.WaitLog("started")
	harness.Check(t, harness.OpenEcho(t, harness.Loopback(port)).Ping())
	for _, secret := range []string{caller.SecretID, aclRoot, "password"} {
		if strings.Contains(web.Log(), secret) {
			t.Errorf("%q reached the command or the log:\n%s", secret, web.Log())
		}
	}
	secret := runEnv(web.Stdout(), "")["CONSUL_HTTP_TOKEN"]
	a.Get("/v1/acl/token/self", "X-Consul-Token: "+secret).Want(200, `"ServiceName":"web"`, caller.AccessorID)
	a.CLI("run", "-token", secret, "-service", "web", "--", "true").Fails(1, "cannot make another")
	a.CLI("run", "-token", caller.SecretID, "-service", "db", "--", "true").Fails(1, `'service:write' on "db"`, "-service-identity")

	if status := db.Stop(); status != 128+int(syscall.SIGTERM) {
		t.Errorf("after SIGTERM the status is %d", status)
	}
	a.Get("/v1/catalog/service/db").Want(200, "[]")
	a.Do("DELETE", "/v1/acl/token/"+caller.AccessorID, "").Want(200)
	a.Get("/v1/acl/token/self", "X-Consul-Token: "+secret).Want(403)
	if status := web.Wait(); status != 1 {
		t.Errorf("after the caller's token was deleted the status is %d", status)
	}
	if tokens := a.Get("/v1/acl/tokens").Body; strings.Contains(tokens, "leased") {
		t.Errorf("a leased token is left: %s", tokens)
	}
}

func TestRunPassesOnInputSignalsAndTheStatus(t *testing.T) {
	t.Parallel()
	a, temp := harness.Dev(t, harness.Config{}), t.TempDir()
	command := runCommand(a, temp, "-service", "job", "-native", "--", "sh", "-c", `cat; echo "[$CONSUL_HTTP_TOKEN]"; exit 42`)
	command.Stdin = "in "
	if result := harness.Run(t, command); result.Status != 42 || result.Stdout != "in []\n" || result.Stderr != "" {
		t.Errorf("got %+v", result)
	}

	p := harness.Start(t, runCommand(a, temp, "-service", "web", "-port", fmt.Sprint(harness.Port(t)), "-native", "--",
		"sh", "-c", `trap 'echo reloaded' HUP; trap 'exit 7' INT; echo started; while :; do sleep 0.05; done`))
	p.WaitLog("started")
	a.Get("/v1/health/connect/web?passing").Want(200, `"Native":true`)
	p.Signal(syscall.SIGHUP)
	p.WaitLog("reloaded")
	p.Signal(syscall.SIGINT)
	if status := p.Wait(); status != 7 {
		t.Errorf("the status is %d", status)
	}
	harness.Check(t, runLeftovers(a, temp))
}

func TestRunLeavesNothingWhenItCannotStart(t *testing.T) {
	t.Parallel()
	a, temp := harness.Dev(t, aclConfig("")), t.TempDir()
	taken := fmt.Sprint(harness.Echo(t, "another program"))
	notAProgram := harness.WriteFile(t, "program", "\x7fELF and no more")
	harness.Check(t, os.Chmod(notAProgram, 0o700))
	ca := "-ca-file=" + filepath.Join(tlsMakeFiles(t), "consul-agent-ca.pem")
	for line, want := range map[string]struct {
		status int
		text   string
	}{
		"-service web -- no-such-program":                                               {127, "cannot start"},
		"-service web -- " + notAProgram:                                                {126, "cannot start"},
		"-service web -port " + taken + " -- true":                                      {1, "address already in use"},
		"-service web -upstream db:" + taken + " -- true":                               {1, "address already in use"},
		"-service web -sidecar-port " + taken + " -- true":                              {1, "address already in use"},
		"-service web -port 70000 -- true":                                              {1, "from 1 to 65535"},
		"-service web -native -upstream db:1 -- true":                                   {1, "a -native service has none"},
		"-service Web -- true":                                                          {1, "lowercase"},
		"-port 80 -- true":                                                              {1, "go with -service"},
		"-service web -http-addr 127.0.0.1:" + fmt.Sprint(harness.Port(t)) + " -- true": {1, "cannot reach the agent"},
	} {
		harness.Run(t, runCommand(a, temp, append([]string{ca}, strings.Fields(line)...)...)).Fails(want.status, want.text)
		if err := runLeftovers(a, temp); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}

	// Another program has the port that the agent would give a sidecar.
	runListen(t, a.SidecarMin)
	harness.Run(t, runCommand(a, temp, "-service", "web", "--", "true")).OK()
	harness.Check(t, runLeftovers(a, temp))
}

func TestRunStopsWhenAnOperatorDeletesItsToken(t *testing.T) {
	t.Parallel()
	a, temp := harness.Dev(t, aclConfig("")), t.TempDir()
	web, _ := runCaller(t, a, temp)
	token := harness.Decode[api.ACLToken](a.Get("/v1/acl/token/self", "X-Consul-Token: "+runEnv(web.Stdout(), "")["CONSUL_HTTP_TOKEN"]))
	a.Do("DELETE", "/v1/acl/token/"+token.AccessorID, "").Want(200)
	if status := web.Wait(); status != 1 || !strings.Contains(web.Stderr(), `the token of "web" was deleted`) {
		t.Errorf("the status is %d, after:\n%s", status, web.Stderr())
	}
	harness.Check(t, runLeftovers(a, temp))
}

func TestRunLeasesEndAfterAKillAndOutlastOutages(t *testing.T) {
	t.Parallel()
	cluster, temp := harness.StartCluster(t, 1, 1, aclConfig(`encrypt = "pUqJrVyVRj5jsiYEkM/tFQYfWyJIv4s3XkvDwy7Cu5s="
		acl { tokens { agent = "`+aclRoot+`" } }`)), t.TempDir()
	server, client := cluster.Servers[0], cluster.Clients[0]
	server.SetIntention("web", "db", api.IntentionActionAllow)
	db := runEchoService(t, client, temp)
	web, upstream := runCaller(t, client, temp)
	open := harness.OpenEcho(t, upstream)
	holder := "X-Consul-Token: " + runEnv(web.Stdout(), "")["CONSUL_HTTP_TOKEN"]
	before := harness.Decode[api.ACLToken](client.Get("/v1/acl/token/self", holder))

	client.Kill()
	client.Start().WaitLeader()
	server.Kill()
	web.WaitLog("cannot renew the token")
	server.Start().WaitLeader()
	client.WaitLeader()

	// While one run's leases run out, the other's outlive the time that the restarts gave them.
	db.Kill()
	harness.Within(t, leasePromise, "the killed run's token and service to go", func() error {
		// A random ID may begin with db too, but has more digits after it.
		listed := server.Get("/v1/acl/tokens").Body + server.Get("/v1/catalog/services").Body
		if strings.Contains(listed, `"db"`) || strings.Contains(listed, `"db-`) {
			return fmt.Errorf("they are among %s", listed)
		}
		return nil
	})
	if open.Ping() == nil {
		t.Error("the killed run's sidecar still answers")
	}
	server.Get("/v1/catalog/services").Want(200, `"web"`, `"web-sidecar-proxy"`)
	if after := harness.Decode[api.ACLToken](client.Get("/v1/acl/token/self", holder)); after.CreateIndex != before.CreateIndex {
		t.Error("the token was made again")
	}
	runEchoService(t, client, temp)
	harness.Check(t, harness.OpenEcho(t, upstream).Ping())
}

func TestRunComesBackFromAnOutageLongerThanItsLeases(t *testing.T) {
	t.Parallel()
	a, temp := harness.Dev(t, aclConfig("")), t.TempDir()
	a.SetIntention("web", "db", api.IntentionActionAllow)
	web, upstream := runCaller(t, a, temp)
	web.Pause()
	harness.Eventually(t, "the leases to run out", func() error { return runLeftovers(a, temp) })
	web.Resume()
	harness.Eventually(t, "the same token, and the service", func() error {
		return errors.Join(
			a.Get("/v1/acl/token/self", "X-Consul-Token: "+runEnv(web.Stdout(), "")["CONSUL_HTTP_TOKEN"]).Is(200),
			a.Get("/v1/health/connect/web?passing").Is(200, "web-sidecar-proxy"))
	})
	runEchoService(t, a, temp)
	harness.Check(t, harness.OpenEcho(t, upstream).Ping())
}

func TestRunLeasesOutlastAFrozenServer(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, aclConfig(""))
	web, _ := runCaller(t, a, t.TempDir())
	before := a.Get("/v1/acl/tokens").Body
	a.Pause()
	harness.Throughout(t, leasePromise, "the command to run", func() error {
		if web.Exited() {
			return errors.New("it exited")
		}
		return nil
	})
	a.Resume()
	web.WaitLog("renewed the token again")
	web.WaitLog("renewed the registration again")
	if after := a.Get("/v1/acl/tokens").Body; after != before || strings.Contains(a.Log(), "lease ran out") {
		t.Errorf("a lease ran out. The tokens were %s, and are %s", before, after)
	}
}
