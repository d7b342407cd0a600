package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
)

func runtimeAwaitFile(t *testing.T, path, text string, times int) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%q %d times in %s", text, times, path), func() error {
		if data, _ := os.ReadFile(path); strings.Count(string(data), text) != times {
			return fmt.Errorf("it holds %q", data)
		}
		return nil
	})
}

func TestValidateAndAgentRefuseTheSameFiles(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`{"dns_config":{"service_ttl":{"*":"0s"} "node_ttl":"0s"}, "not_a_key":true}`: "a.hcl:1: ",
		"node_prefix \"\" {\n policy = \"read\"\n}":                                   "a.hcl:1: node_prefix: unknown key",
		`check { name = "c" tcp = "127.0.0.1:1" ttl = "5s" }`:                         "TCP and TTL cannot both be set",
	} {
		directory := filepath.Dir(harness.WriteFile(t, "a.hcl", text))
		harness.CLI(t, "validate", "-dev", directory).Fails(1, want)
		agent := harness.New(t, harness.Config{Args: []string{"-config-dir=" + directory}}).Launch()
		if status := agent.Wait(); status != 1 || !strings.Contains(agent.Stderr(), want) {
			t.Errorf("the agent exited with %d and said %q, want %q", status, agent.Stderr(), want)
		}
	}
	valid := harness.WriteFile(t, "a.json", `{"data_dir":"d","bind_addr":"127.0.0.1","services":[{"Name":"db","Checks":[{"Name":"a","TTL":"9s"}]}]}`)
	if got := harness.CLI(t, "validate", valid); got.Status != 0 || got.Stdout != "Configuration is valid!\n" {
		t.Errorf("a valid file gave %+v", got)
	}
}

func TestBusyPortStopsTheStartAndTouchesNothing(t *testing.T) {
	t.Parallel()
	pidFile := filepath.Join(t.TempDir(), "pid")
	first := harness.Dev(t, harness.Config{Args: []string{"-pid-file=" + pidFile}})
	second := harness.New(t, harness.Config{Args: []string{"-server", "-bootstrap", "-pid-file=" + pidFile}})
	second.Address, second.DataDir = first.Address, filepath.Join(t.TempDir(), "data")
	if status := second.Launch().Wait(); status != 1 || !strings.Contains(second.Stderr(), "set ports.") {
		t.Errorf("the second agent exited with %d and said %q", status, second.Stderr())
	}
	if _, err := os.Stat(second.DataDir); err == nil {
		t.Error("the data directory was created")
	}
	runtimeAwaitFile(t, pidFile, strconv.Itoa(first.PID()), 1)

	// Stopped, it finds both signals waiting, as when a wrapper passes one on.
	first.Pause()
	first.Signal(os.Interrupt)
	first.Signal(syscall.SIGTERM)
	first.Resume()
	if status := first.Wait(); status != 0 {
		t.Errorf("SIGINT gave status %d", status)
	}
	if _, err := os.Stat(pidFile); err == nil {
		t.Error("the PID file outlived the agent")
	}
}

func TestReloadAppliesFilesAndFlapsNoCheck(t *testing.T) {
	t.Parallel()
	const kept = `service { name = "kept" check { ttl = "1h" } }` + "\n"
	agent := harness.Dev(t, harness.Config{HCL: kept + `service { name = "old" }`})
	agent.Put("/v1/agent/check/pass/service:kept", "").Want(200)
	health := agent.Get("/v1/health/checks/kept").Want(200, `"passing"`)

	agent.WriteHCL(kept + `service { name = "broken" port = "x" }`)
	agent.CLI("reload").Fails(1, "test.hcl:2: service.port")
	agent.WriteHCL(kept + `node_meta { rack = "a" } check { id = "c" ttl = "1h" service_id = "unknown" }`)
	agent.CLI("reload").Fails(1, `"unknown" does not exist`)
	agent.Get("/v1/agent/service/old").Want(200)
	if self := agent.Get("/v1/agent/self"); strings.Contains(self.Body, `"rack"`) {
		t.Error("a reload that failed was half applied")
	}

	agent.WriteHCL(kept + `service { name = "new" } log_level = "debug" domain = "other"`)
	agent.CLI("reload").OK()
	agent.Get("/v1/agent/service/old").Want(404)
	agent.Get("/v1/agent/self").Want(200, `"LogLevel":"debug"`, `"DNSDomain":"consul."`)
	agent.WaitLog("[DEBUG]")
	agent.WaitLog("only at a restart: keys=domain")

	agent.WriteHCL(kept + `service { name = "signalled" }`)
	agent.Signal(syscall.SIGHUP)
	harness.Eventually(t, "SIGHUP to register a service", func() error { return agent.Get("/v1/catalog/services").Is(200, "signalled") })
	if after := agent.Get("/v1/health/checks/kept"); after.Body != health.Body {
		t.Errorf("the check changed from %s to %s", health.Body, after.Body)
	}
}

func TestAutoReloadFollowsFiles(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	agent := harness.Dev(t, harness.Config{Args: []string{"-auto-reload-config", "-config-dir=" + directory}})
	harness.Check(t, os.WriteFile(filepath.Join(directory, "web.hcl"), []byte(`service { name = "web" }`), 0o600))
	harness.Eventually(t, "the new file to load", func() error { return agent.Get("/v1/agent/service/web").Is(200) })
}

func TestWatchesRunTheirHandlers(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	keys, events, posts := filepath.Join(directory, "keys"), filepath.Join(directory, "events"), make(chan string, 16)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- fmt.Sprint(r.Method, " ", r.Header.Get("X-Secret"), " ", r.Header.Get("X-Consul-Index") != "", " ", string(body))
	}))
	defer hook.Close()
	scripts := fmt.Sprintf(`watches = [
		{ type = "key", key = "k", args = ["sh", "-c", "(echo index=$CONSUL_INDEX; cat) >> %s"] },
		{ type = "event", name = "deploy", handler = "cat >> %s" },
	]`, keys, events)
	agent := harness.Dev(t, harness.Config{HCL: scripts})
	runtimeAwaitFile(t, keys, "null", 1)
	runtimeAwaitFile(t, events, "[]", 1)

	agent.WriteHCL(scripts + fmt.Sprintf(`
		watches { type = "keyprefix" prefix = "k" handler_type = "http" http_handler_config { path = %q header { X-Secret = ["s"] } } }`, hook.URL))
	agent.CLI("reload").OK()
	agent.Put("/v1/kv/k", "one").Want(200)
	runtimeAwaitFile(t, keys, fmt.Sprintf("index=%d\n{\"Key\":\"k\"", agent.Get("/v1/kv/k").Index()), 1)
	runtimeAwaitFile(t, keys, "index=", 2) // the reload did not run it again
	for post := ""; !strings.HasPrefix(post, `POST s true [{"Key":"k"`); {
		select {
		case post = <-posts:
		case <-time.After(harness.Patience):
			t.Fatalf("the last request to the handler was %q", post)
		}
	}
	for i := range 2 {
		agent.Put("/v1/event/fire/deploy", "").Want(200)
		runtimeAwaitFile(t, events, `"Name":"deploy"`, i+1) // each event is given once
	}
}

func TestWatchCommand(t *testing.T) {
	t.Parallel()
	agent := harness.Dev(t, harness.Config{})
	for _, args := range [][]string{
		{"-type=nodes"}, {"-type=services"}, {"-type=checks", "-state=passing"}, {"-type=connect_roots"},
		{"-type=service", "-service=consul", "-passingonly", "true"}, {"-type=connect_leaf", "-service=web"},
	} {
		if got := agent.CLI(append([]string{"watch"}, args...)...); got.Status != 0 || !json.Valid([]byte(got.Stdout)) || len(got.Stdout) < 20 {
			t.Errorf("watch %s gave %+v", args, got)
		}
	}
	agent.CLI("watch", "-type=key").Fails(1, "Must specify a single key")
	agent.CLI("watch", "-type=nodes", "exit 3").Fails(1, "Error executing handler: exit status 3")

	agent.Put("/v1/agent/service/register", `{"Name":"web","Port":1}`).Want(200)
	byHash := agent.Spawn("watch", "-type=agent_service", "-service-id=web", "cat")
	byHash.WaitLog(`"Port":1`)
	agent.Put("/v1/agent/service/register", `{"Name":"web","Port":2}`).Want(200)
	byHash.WaitLog(`"Port":2`)
	byHash.Stop()

	watch := agent.Spawn("watch", "-type=key", "-key=k", "cat")
	watch.WaitLog("null")
	agent.Restart().WaitLeader().Put("/v1/kv/k", "hi").Want(200)
	watch.WaitLog(`"Value":"aGk="`)
	if status := watch.Stop(); status != 0 {
		t.Errorf("SIGTERM gave status %d", status)
	}
}

func TestAgentDescribesItself(t *testing.T) {
	t.Parallel()
	const key = "c2VjcmV0LXNlY3JldC0xNg=="
	logFile := filepath.Join(t.TempDir(), "agent.log")
	agent := harness.Dev(t, harness.Config{Args: []string{"-encrypt=" + key, "-log-json", "-log-file=" + logFile, "-ui-dir=x"}})
	self := agent.Get("/v1/agent/self").Want(200, `"udp://`+agent.DNSAddr()+`"`, `"SerfAdvertiseAddrLAN":"tcp://`+agent.JoinAddr()+`"`, `"ConnectEnabled":true`)
	if sections := harness.Decode[map[string]map[string]json.RawMessage](self); string(sections["Config"]["NodeName"]) != strconv.Quote(agent.Name) {
		t.Errorf("Config = %s", sections["Config"])
	}
	if strings.Contains(self.Body+agent.Get("/debug/pprof/cmdline").Body+agent.Log(), key) {
		t.Error("the encrypt key shows")
	}
	agent.Get("/v1/agent/host").Want(200, `"CollectionTime"`, `"hostname"`)
	agent.Get("/v1/agent/version").Want(200, `"HumanVersion"`)
	agent.Get("/v1/agent/metrics").Want(200, `.runtime.alloc_bytes"`)
	agent.Get("/v1/agent/metrics?format=prometheus").Want(200, "\nconsul_runtime_num_goroutines ", `consul_api_http_count{method="GET",path="v1_agent_host"} 1`)
	agent.Get("/v1/agent/monitor?loglevel=loud").Want(400, "Unknown log level")
	if info := agent.CLI("info").Stdout; !strings.Contains(info, "\tleader = true\n") || !strings.Contains(info, "\tstate = Leader\n") {
		t.Errorf("info printed:\n%s", info)
	}
	runtimeAwaitFile(t, logFile, `{"@level":"warn","@message":"-ui-dir: ui_dir: ignored`, 1)
}

func TestAgentRoutesFollowTheToken(t *testing.T) {
	t.Parallel()
	agent := harness.Dev(t, harness.Config{Token: "root", HCL: `acl { enabled = true default_policy = "deny" tokens { initial_management = "root" } }`})
	for _, path := range []string{"/v1/agent/self", "/v1/agent/host", "/v1/agent/metrics", "/v1/agent/metrics/stream", "/v1/agent/monitor", "/debug/pprof/heap"} {
		agent.Get(path, "X-Consul-Token: ").Want(403, "Permission denied")
	}
	agent.Put("/v1/acl/policy", `{"Name": "watch", "Rules": "agent_prefix \"\" { policy = \"read\" }"}`).Want(200)
	token := harness.Decode[struct{ AccessorID, SecretID string }](agent.Put("/v1/acl/token", `{"Policies": [{"Name": "watch"}]}`))
	agent.Put("/v1/agent/reload", "", "X-Consul-Token: "+token.SecretID).Want(403, "agent:write")

	monitor := agent.Spawn("monitor", "-log-level=debug", "-token="+token.SecretID)
	harness.Eventually(t, "a debug line in the monitor", func() error {
		agent.Get("/v1/agent/version?token=" + token.SecretID).Want(200)
		if !strings.Contains(monitor.Stdout(), "url=/v1/agent/version") {
			return fmt.Errorf("it has %q", monitor.Log())
		}
		return nil
	})
	agent.Do(http.MethodDelete, "/v1/acl/token/"+token.AccessorID, "").Want(200)
	if status := monitor.Wait(); status != 1 || strings.Contains(monitor.Log(), token.SecretID) || strings.Contains(agent.Log(), "[DEBUG]") {
		t.Errorf("the monitor ended with %d, having printed:\n%s", status, monitor.Log())
	}
}
