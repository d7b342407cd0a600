package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// A cliStep is a command line and all that it prints, on either stream. In want,
// # stands for a number or an ID. The interop tests hold Consul's own CLI to the same steps.
type cliStep struct {
	line   string
	status int
	want   string
}

var consulCLISteps = []cliStep{
	{"kv put a/b x", 0, "Success! Data written to: a/b\n"},
	{"kv put -flags=9007199254740993 -base64 a/c/d /wA=", 0, "Success! Data written to: a/c/d\n"},
	{"kv put a/empty", 0, "Success! Data written to: a/empty\n"},
	{"kv get a/b", 0, "x\n"},
	{"kv get /a/b", 0, "x\n"},
	{"kv get missing", 1, "Error! No key exists at: missing\n"},
	{"kv get -detailed a/b", 0, "CreateIndex      #\nFlags            0\nKey              a/b\nLockIndex        0\nModifyIndex      #\nSession          -\nValue            x\n"},
	{"kv get -recurse -base64 a", 0, "a/b:eA==\na/c/d:/wA=\na/empty:\n"},
	{"kv get -recurse missing", 0, ""},
	{"kv get -keys a/", 0, "a/b\na/c/\na/empty\n"},
	{"kv get -keys -separator= a/c", 0, "a/c/d\n"},
	{"kv put -cas -modify-index=1 a/b y", 1, "Error! Did not write to a/b: CAS failed\n"},
	{"kv delete -cas -modify-index=1 a/b", 1, "Error! Did not delete key a/b: CAS failed\n"},
	{"kv export a/c", 0, "[\n\t{\n\t\t\"key\": \"a/c/d\",\n\t\t\"flags\": 9007199254740993,\n\t\t\"value\": \"/wA=\"\n\t}\n]\n"},
	{"kv delete a/b", 0, "Success! Deleted key: a/b\n"},
	{"kv delete -recurse a", 0, "Success! Deleted keys with prefix: a\n"},
	{"kv export", 0, "[]\n"},
	{`kv import [{"key":"q","flags":1,"value":"eA=="}]`, 0, "Imported: q\n"},
	{"kv get q", 0, "x\n"},

	{"catalog datacenters", 0, "dc1\n"},
	{"catalog nodes -service=missing", 0, "No nodes match the given query - try expanding your search.\n"},
	{"catalog services", 0, "consul\nweb\n"},
	{"catalog services -node=n1", 0, "consul\nweb\n"},
	{"catalog services -node-meta=rack=9", 0, "No services match the given query - try expanding your search.\n"},
	{"event -name=deploy v1", 0, "Event ID: #\n"},

	{"lock job echo $CONSUL_LOCK_HELD", 0, "true\n"},
	{"lock job exit 3", 0, "Error running handler: exit status 3\n"},
	{"lock -child-exit-code job exit 3", 2, "Error running handler: exit status 3\n"},
	{"lock -shell=false job echo $HOME", 0, "$HOME\n"},
	{"lock -verbose job true", 0, "Setting up lock at path: job/.lock\nAttempting lock acquisition\nStarting handler\nChild terminated, releasing lock\nCleanup succeeded\n"},
	{"lock -verbose -n=2 job true", 0, "Setting up semaphore (limit 2) at prefix: job\nAttempting lock acquisition\nStarting handler\nChild terminated, releasing lock\nCleanup succeeded\n"},
	{"kv get -recurse job", 0, ""},
}

// runCLISteps runs the steps with binary, or with legate if that is empty, against a new agent named n1.
func runCLISteps(t *testing.T, a *harness.Agent, binary string, steps []cliStep) {
	t.Helper()
	a.Put("/v1/agent/service/register", `{"Name": "web", "Tags": ["b", "a"]}`).Want(http.StatusOK)
	for _, step := range steps {
		command := a.Command(strings.Fields(step.line)...)
		command.Path, command.Env = binary, append(command.Env, "SHELL=/bin/sh")
		got := harness.Run(t, command)
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(step.want), "#", "[0-9a-f.-]+") + "$")
		if got.Status != step.status || !want.MatchString(got.Stdout+got.Stderr) {
			t.Errorf("%s: status %d, want %d; output:\n%s%s\nwant:\n%s", step.line, got.Status, step.status, got.Stdout, got.Stderr, step.want)
		}
	}
}

func TestCLIPrintsWhatConsulDoes(t *testing.T) {
	t.Parallel()
	runCLISteps(t, harness.Dev(t, harness.Config{Name: "n1"}), "", consulCLISteps)
}

func TestCLIDoesMoreThanConsul(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{Name: "n1"})
	saved := harness.WriteFile(t, "export.json", "\xef\xbb\xbf[\r\n{\"key\": \"k\", \"value\": \"eA==\"}\r\n]\r\n")
	runCLISteps(t, a, "", []cliStep{
		{"kv put -cas -modify-index=0 fresh x", 0, "Success! Data written to: fresh\n"},
		{"kv put -cas -modify-index=0 fresh x", 1, "Error! Did not write to fresh: CAS failed\n"},
	})
	for _, key := range []string{"a//b", "a/../b?c#d%20 e"} {
		a.CLI("kv", "put", key, "x").OK()
		a.CLI("kv", "get", "-keys", "-separator=", "a/").Fails(0, key+"\n")
	}

	a.CLI("kv", "import", "-prefix=copy/", "@"+saved).Fails(0, "Imported: copy/k")
	a.CLI("kv", "import", `[{"key": "first"}, {"key": "second", "value": "!"}]`).Fails(1, `"second" is not base64`)
	a.Get("/v1/kv/first").Want(http.StatusNotFound)

	piped := a.Command("kv", "put", "piped", "-")
	piped.Stdin = "a\x00\xff\r\n"
	harness.Run(t, piped).OK()
	if got := a.Get("/v1/kv/piped?raw").Body; got != piped.Stdin {
		t.Errorf("standard input was stored as %q", got)
	}

	session, _, err := a.API().Session().Create(nil, nil)
	harness.Check(t, err)
	a.CLI("kv", "put", "-acquire", "-session="+session, "held").Fails(0, "Success! Lock acquired on: held")
	a.CLI("kv", "put", "-release", "-session="+session, "held").Fails(0, "Success! Lock released on: held")
	a.CLI("kv", "put", "-release", "-session="+session, "held").Fails(1, "Did not release lock")

	a.CLI("catalog", "services", "-tags").Fails(0, "web     a,b\n")
	a.CLI("catalog", "nodes", "-detailed", "-service=web").Fails(0, "TaggedAddresses", "n1", "lan="+a.Host)
	a.CLI("catalog", "nodes", "-format=json").Fails(0, `"Node": "n1"`)

	a.CLI("kv", "put", "-ttl=1s", "brief", "x").OK()
	harness.Eventually(t, "the key to expire", func() error { return a.Get("/v1/kv/brief").Is(http.StatusNotFound) })
}

// holdLock starts `legate lock` with a command that starts another, and returns a file that this one touches while it lives.
func holdLock(t *testing.T, a *harness.Agent, args ...string) (holder *harness.Process, alive string) {
	t.Helper()
	alive = filepath.Join(t.TempDir(), "alive")
	script := fmt.Sprintf("(for i in $(seq 400); do touch %q; sleep 0.1; done) & echo held; wait", alive)
	command := a.Command(append(append([]string{"lock"}, args...), script)...)
	command.Env = append(command.Env, "SHELL=/bin/sh")
	holder = harness.Start(t, command)
	holder.WaitLog("held")
	return holder, alive
}

func requireStopped(t *testing.T, alive string) {
	t.Helper()
	_ = os.Remove(alive)
	harness.Throughout(t, 500*time.Millisecond, "the command's child being gone", func() error {
		if _, err := os.Stat(alive); err == nil {
			return fmt.Errorf("it still touches %s", alive)
		}
		return nil
	})
}

func TestCLILockExcludesAndHandsOver(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	first, alive := holdLock(t, a, "job")
	a.CLI("lock", "-timeout=200ms", "job", "true").Fails(1, "timeout during lock acquisition")
	a.CLI("lock", "-n=2", "job", "true").Fails(1, "does not match semaphore use")

	quitter, second := a.Spawn("lock", "-verbose", "job", "true"), a.Spawn("lock", "job", "echo second")
	quitter.WaitLog("Attempting")
	if status := quitter.Stop(); status != 1 || second.Log() != "" {
		t.Errorf("a waiter exited with %d on SIGTERM, and another printed %q", status, second.Log())
	}
	first.Signal(syscall.SIGINT)
	if first.Wait() != 0 || second.Wait() != 0 || second.Log() != "second\n" {
		t.Errorf("the holders exited with %d and %d: %s%s", first.Wait(), second.Wait(), first.Log(), second.Log())
	}
	requireStopped(t, alive)
	a.Get("/v1/session/list").Want(http.StatusOK, "[]")

	holdLock(t, a, "-n=2", "pool")
	last, _ := holdLock(t, a, "-n=2", "pool")
	a.CLI("lock", "-n=2", "-timeout=200ms", "pool", "true").Fails(1, "timeout")
	last.Stop()
	a.CLI("lock", "-n=2", "pool", "true").OK()
}

func TestCLILockStopsItsCommandWhenTheLockIsInDoubt(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*harness.Agent){
		"the session is destroyed": func(a *harness.Agent) {
			held := harness.Decode[[]api.KVPair](a.Get("/v1/kv/job/.lock"))
			a.Put("/v1/session/destroy/"+held[0].Session, "").Want(http.StatusOK)
		},
		"the agent dies":    func(a *harness.Agent) { a.Kill() },
		"the agent freezes": func(a *harness.Agent) { a.Pause() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := harness.Dev(t, harness.Config{})
			holder, alive := holdLock(t, a, "-monitor-retry=1", "job")
			lose(a)
			if status := holder.Wait(); status != 1 || !strings.Contains(holder.Stderr(), "Lock lost") {
				t.Errorf("it exited with %d:\n%s", status, holder.Log())
			}
			requireStopped(t, alive)
		})
	}
}
