//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// runTask is a task that runs a line in a shell.
func runTask(name, line, more string) string {
	return fmt.Sprintf("task %q {\ndriver = \"raw_exec\"\nconfig {\ncommand = \"sh\"\nargs = [\"-c\", %q]\n}\n%s\n}\n", name, line, more)
}

// runJobFile writes a job whose groups are g0, g1 and so on.
func runJobFile(t *testing.T, groups ...string) string {
	text := "job \"test\" {\n"
	for i, group := range groups {
		text += fmt.Sprintf("group \"g%d\" {\n%s\n}\n", i, group)
	}
	return harness.WriteFile(t, "test.nomad.hcl", text+"}\n")
}

func runNative(name, more string) string {
	return fmt.Sprintf("service {\nname = %q\nconnect { native = true }\n%s\n}\n", name, more)
}

// runHTTPSAgent starts an agent that verifies its clients, and returns the variables that reach it from dir.
func runHTTPSAgent(t *testing.T, config harness.Config) (a *harness.Agent, dir string, env []string) {
	dir = tlsMakeFiles(t)
	config.Args = []string{"-dev"}
	a = harness.New(t, config)
	a.HCL += fmt.Sprintf(`
		ports { https = %d }
		tls { https {
			ca_file = "%[2]s/consul-agent-ca.pem"
			cert_file = "%[2]s/dc1-server-consul-0.pem"
			key_file = "%[2]s/dc1-server-consul-0-key.pem"
			verify_incoming = true
		} }`, a.HTTPS, dir)
	a.Start().WaitLeader()
	return a, dir, []string{
		"LEGATE_HTTP_ADDR=" + a.At(a.HTTPS), "LEGATE_HTTP_SSL=true", "LEGATE_TLS_SERVER_NAME=localhost",
		"LEGATE_CACERT=consul-agent-ca.pem", "LEGATE_CLIENT_CERT=dc1-cli-consul-0.pem", "LEGATE_CLIENT_KEY=dc1-cli-consul-0-key.pem",
	}
}

func TestRunTheUUIDExampleOverHTTPSWithDefaultDeny(t *testing.T) {
	t.Parallel()
	programs, temp, port := harness.Example(t, "uuid"), t.TempDir(), harness.Port(t)
	a, dir, env := runHTTPSAgent(t, aclConfig(""))
	a.SetIntention("uuid-fe", "uuid-api", api.IntentionActionAllow)
	command := runCommand(a, temp, "-var", fmt.Sprint("port=", port), filepath.Join(harness.Root(t), "examples/uuid/uuid.nomad.hcl"))
	command.Dir, command.Env = dir, append(append(command.Env, env...), "PATH="+programs)
	job := harness.Start(t, command)

	answers := func(pattern string) func() error {
		return func() error {
			response, err := http.Get("http://" + harness.Loopback(port))
			if err != nil {
				return err
			}
			defer func() { _ = response.Body.Close() }()
			if body, _ := io.ReadAll(response.Body); !regexp.MustCompile(pattern).Match(body) {
				return fmt.Errorf("got %q", body)
			}
			return nil
		}
	}
	harness.Eventually(t, "a UUID", answers(`^[0-9a-f-]{36}\n$`))
	job.WaitLog("a UUID for uuid-fe")
	a.SetIntention("uuid-fe", "uuid-api", api.IntentionActionDeny)
	harness.Eventually(t, "the deny to stop it", answers("^uuid-api did not answer"))
	if status := job.Stop(); status != 0 {
		t.Errorf("the status is %d", status)
	}
	harness.Check(t, runLeftovers(a, temp))
}

func TestRunJobSharesTLSButNoCredentialAndTheJobsEnvWins(t *testing.T) {
	t.Parallel()
	a, dir, env := runHTTPSAgent(t, aclConfig(""))
	temp := t.TempDir()
	file := runJobFile(t,
		runNative("api", `task = "native"`)+runTask("native", runShowAndWait, "")+runTask("plain", runShowAndWait, ""),
		runNative("own", "")+runTask("own", runShowAndWait, "env {\nCONSUL_HTTP_TOKEN = \"mine\"\nCONSUL_CACERT = \"/mine\"\n}"))
	start := func(flags ...string) *harness.Process {
		command := runCommand(a, temp, append(flags, file)...)
		command.Dir, command.Env = dir, append(append(command.Env, env...), "CONSUL_HTTP_AUTH=user:password")
		job := harness.Start(t, command)
		for _, task := range []string{"native", "plain", "own"} {
			job.WaitLog("[" + task + "] started")
		}
		return job
	}
	job := start()
	native, plain, own := runEnv(job.Stdout(), "[native] "), runEnv(job.Stdout(), "[plain] "), runEnv(job.Stdout(), "[own] ")
	for _, name := range []string{"CONSUL_CACERT", "CONSUL_CLIENT_CERT", "CONSUL_CLIENT_KEY"} {
		if info, err := os.Stat(native[name]); err != nil || !strings.HasPrefix(native[name], temp) || info.Mode().Perm() != 0o600 || plain[name] != "" {
			t.Errorf("%s is %q (%v, %v), and for the plain task %q", name, native[name], info, err, plain[name])
		}
	}
	if native["CONSUL_HTTP_SSL"] != "true" || native["CONSUL_HTTP_SSL_VERIFY"] != "true" || plain["CONSUL_HTTP_TOKEN"] != "" ||
		own["CONSUL_HTTP_TOKEN"] != "mine" || own["CONSUL_CACERT"] != "/mine" ||
		strings.Contains(job.Log(), aclRoot) || strings.Contains(job.Log(), "password") || strings.Contains(job.Log(), "ACLs off") {
		t.Errorf("the tasks got:\n%s", job.Log())
	}
	a.Get("/v1/acl/token/self", "X-Consul-Token: "+native["CONSUL_HTTP_TOKEN"]).Want(200, `"ServiceName":"api"`)
	a.Get("/v1/acl/tokens?servicename=own").Want(200, "[]")
	job.Stop()
	harness.Check(t, runLeftovers(a, temp))

	for name := range runEnv(start("-share-ssl=false").Stdout(), "[native] ") {
		if strings.HasPrefix(name, "LEGATE_") || strings.HasPrefix(name, "CONSUL_") && name != "CONSUL_HTTP_ADDR" && name != "CONSUL_HTTP_TOKEN" {
			t.Errorf("without -share-ssl the task has %s", name)
		}
	}
}

func TestRunWarnsOfSharingWithACLsOff(t *testing.T) {
	t.Parallel()
	a, dir, env := runHTTPSAgent(t, harness.Config{})
	command := runCommand(a, t.TempDir(), runJobFile(t, "count = 2\n"+runNative("api", "")+runTask("t", "true", "")))
	command.Dir, command.Env = dir, append(command.Env, env...)
	if result := harness.Run(t, command); result.Status != 0 || strings.Count(result.Stderr, "with ACLs off") != 1 {
		t.Errorf("got %+v", result)
	}
}

func TestRunJobWithInstancesChecksAndSidecars(t *testing.T) {
	t.Parallel()
	a, temp, upstream := harness.Dev(t, aclConfig("")), t.TempDir(), harness.Port(t)
	a.SetIntention("web", "db", api.IntentionActionAllow)
	job := harness.Start(t, runCommand(a, temp, runJobFile(t, `
		count = 2
		network {
			port "db" {}
		}
		service {
			name = "db"
			port = "${NOMAD_PORT_db}"
			connect {
				sidecar_service {}
			}
			check {
				type = "tcp"
				interval = "100ms"
			}
			check {
				type = "script"
				command = "sh"
				args = ["-c", "cat local/ready && echo $NOMAD_TASK_NAME"]
				interval = "100ms"
			}
		}
		`+runTask("db", `trap 'echo stopping; exit' TERM; echo -n "ready " >local/ready; env; echo started; sleep 600 & wait`, ""), fmt.Sprintf(`
		service {
			name = "web"
			connect {
				sidecar_service {
					proxy {
						upstreams {
							destination_name = "db"
							local_bind_port = %d
						}
					}
				}
			}
		}
		`, upstream)+runTask("web", "echo at ${NOMAD_UPSTREAM_ADDR_db}; exec sleep 600", ""))))

	for _, instance := range []string{"db.0", "db.1"} {
		job.WaitLog("[" + instance + "] started")
		var port int
		_, err := fmt.Sscan(runEnv(job.Stdout(), "["+instance+"] ")["NOMAD_PORT_db"], &port)
		harness.Check(t, err)
		harness.ServeEcho(t, runListen(t, port), instance)
	}
	job.WaitLog("[web] at " + harness.Loopback(upstream))
	reached := map[string]bool{}
	harness.Eventually(t, "both instances to answer", func() error {
		name, err := harness.CallEcho(harness.Loopback(upstream))
		if reached[name] = true; reached["db.0"] && reached["db.1"] {
			return nil
		}
		return fmt.Errorf("reached %v, last: %w", reached, err)
	})
	a.Get("/v1/health/checks/db").Want(200, `"Output":"ready db\n"`)

	job.Signal(syscall.SIGTERM)
	if status := job.Wait(); status != 0 || strings.Count(job.Stdout(), "] stopping") != 2 || strings.Contains(job.Stderr(), "WARN") {
		t.Errorf("the status is %d, after:\n%s", status, job.Log())
	}
	harness.Check(t, runLeftovers(a, temp))
}

func TestRunJobRestartsATaskAndThenGivesUp(t *testing.T) {
	t.Parallel()
	a, temp := harness.Dev(t, aclConfig("")), t.TempDir()
	result := harness.Run(t, runCommand(a, temp, runJobFile(t, "restart {\nattempts = 2\ndelay = \"200ms\"\n}\n"+
		runNative("api", `task = "flaky"`)+
		runTask("flaky", "until [ -e $NOMAD_ALLOC_DIR/done ]; do sleep 0.05; done; printf attempt >&2; exit 3", "")+
		runTask("once", "echo done; touch $NOMAD_ALLOC_DIR/done", "")+
		runTask("deaf", "trap '' TERM; sleep 600", `kill_timeout = "100ms"`))))
	result.Fails(3, `task "flaky" exited with status 3`)
	if strings.Count(result.Stderr, "[flaky] attempt\n") != 3 || result.Stdout != "[once] done\n" {
		t.Errorf("got %+v", result)
	}
	harness.Check(t, runLeftovers(a, temp))
}

func TestRunJobStartsNothingIfAnyPartCannot(t *testing.T) {
	t.Parallel()
	a, temp := harness.Dev(t, aclConfig("")), t.TempDir()
	good := runNative("api", "") + runTask("good", "echo ran", "")
	taken := fmt.Sprintf("network {\nport \"http\" { static = %d }\n}\n", harness.Echo(t, "another program"))
	missing := strings.Replace(runTask("t", "", ""), `"sh"`, `"no-such-program"`, 1)
	for file, texts := range map[string][]string{
		runJobFile(t, "constraint {}\n"+runTask("t", "", "template {}"), good): {"test.nomad.hcl:3: constraint needs Nomad", "test.nomad.hcl:10: template needs Nomad"},
		runJobFile(t, taken+missing, good):                                     {`test.nomad.hcl:4: port "http"`, "address already in use", `test.nomad.hcl:9: task "t" cannot start`},
		runJobFile(t, good, runNative("Upper", "")+runTask("t", "", "")):       {`getting a token for "Upper"`},
		filepath.Join(temp, "none.hcl"):                                        {"none.hcl: no such file"},
	} {
		result := harness.Run(t, runCommand(a, temp, file))
		if result.Fails(1, texts...); result.Stdout != "" {
			t.Errorf("a task ran: %s", result.Stdout)
		}
		harness.Check(t, runLeftovers(a, temp))
	}
}
