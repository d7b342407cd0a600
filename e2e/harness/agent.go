package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// Config is what a test chooses about an agent.
type Config struct {
	Name  string   // the node's name; by default one made from its address
	HCL   string   // a config file, read after the harness's own
	Args  []string // more flags
	Env   []string
	Token string // sent by the agent's API, Do and CLI; it is not given to the agent
	// Wrap is a command that runs the binary, such as {"prlimit", "--fsize=1000000"}.
	Wrap []string
	// Binary replaces legate, as with Tool(t, "consul").
	Binary string
}

// An Agent is a `legate agent` that can be stopped and started again. Between
// runs a test may change its Config, Address, DataDir and Join.
type Agent struct {
	Config
	Address
	*Process // the present or latest run; nil before the first

	DataDir string   // not used under -dev
	Join    []string // for retry_join

	t       testing.TB
	dir     string
	earlier string // the log of earlier runs
}

// New returns an agent that is not yet started. It is a client unless c says otherwise.
func New(t testing.TB, c Config) *Agent {
	t.Helper()
	a := &Agent{Config: c, Address: NewAddress(t), t: t, dir: t.TempDir()}
	a.Name = cmp.Or(a.Name, fmt.Sprintf("node-%d", a.HTTP))
	a.DataDir = filepath.Join(a.dir, "data")
	return a
}

// Dev starts `legate agent -dev` and waits until it has a leader.
func Dev(t testing.TB, c Config) *Agent {
	t.Helper()
	return New(t, c.withArgs("-dev")).Start().WaitLeader()
}

// Server starts a lone durable server and waits until it leads.
func Server(t testing.TB, c Config) *Agent {
	t.Helper()
	return New(t, c.withArgs("-server", "-bootstrap-expect=1")).Start().WaitLeader()
}

func (c Config) withArgs(args ...string) Config {
	c.Args = slices.Concat(args, c.Args)
	return c
}

// Start starts the agent, again if it ran before, and waits for its HTTP port.
func (a *Agent) Start() *Agent {
	a.t.Helper()
	a.Launch().WaitListening(a.HTTPAddr())
	return a
}

// Launch starts the agent and waits for nothing, for one that should fail or has no HTTP port.
func (a *Agent) Launch() *Agent {
	a.t.Helper()
	if a.Process != nil {
		if !a.Exited() {
			a.t.Fatalf("%s is already running", a.Name)
		}
		a.earlier += a.Log()
	}
	base := filepath.Join(a.dir, "harness.hcl")
	Check(a.t, os.WriteFile(base, []byte(a.baseHCL()), 0o600))
	a.WriteHCL(a.HCL)
	binary := a.Binary
	if binary == "" {
		binary = Binary(a.t)
	}
	words := slices.Concat(a.Wrap, []string{binary, "agent", "-node=" + a.Name, "-config-file=" + base, "-config-file=" + a.hclFile()})
	for _, address := range a.Join {
		words = append(words, "-retry-join="+address)
	}
	words = append(words, a.Args...)
	a.Process = Start(a.t, Command{Path: words[0], Args: words[1:], Env: a.Env})
	return a
}

func (a *Agent) baseHCL() string {
	hcl := fmt.Sprintf(`bind_addr = %[1]q
client_addr = %[1]q
disable_update_check = true
ports {
  http = %d
  dns = %d
  serf_lan = %d
  server = %d
  grpc = -1
  sidecar_min_port = %d
  sidecar_max_port = %d
}
`, a.Host, a.HTTP, a.DNS, a.Cluster, a.Server, a.SidecarMin, a.SidecarMax)
	if !slices.Contains(a.Args, "-dev") {
		hcl += fmt.Sprintf("data_dir = %q\n", a.DataDir)
	}
	return hcl
}

func (a *Agent) hclFile() string { return filepath.Join(a.dir, "test.hcl") }

// WriteHCL replaces the test's config file, for the next start or reload.
func (a *Agent) WriteHCL(hcl string) {
	a.t.Helper()
	a.HCL = hcl
	Check(a.t, os.WriteFile(a.hclFile(), []byte(hcl), 0o600))
}

// Restart stops the agent with SIGTERM and starts it again. For a crash, call Kill and Start.
func (a *Agent) Restart() *Agent {
	a.t.Helper()
	if status := a.Stop(); status != 0 {
		a.t.Fatalf("%s exited with %d on SIGTERM", a.Name, status)
	}
	return a.Start()
}

// Running reports whether the agent has been started and has not exited.
func (a *Agent) Running() bool { return a.Process != nil && !a.Exited() }

// WholeLog returns the log of every run so far. Log returns the latest run's.
func (a *Agent) WholeLog() string { return a.earlier + a.Log() }

// WaitLeader waits until the agent names a leader.
func (a *Agent) WaitLeader() *Agent {
	a.t.Helper()
	a.await(a.Name+" to name a leader", func() error {
		leader, err := a.LeaderAddr()
		if err == nil && leader == "" {
			return errors.New("it names none")
		}
		return err
	})
	return a
}

// Command returns a legate command line that is aimed at this agent, with its Token.
func (a *Agent) Command(args ...string) Command {
	return Command{Args: args, Env: []string{"CONSUL_HTTP_ADDR=" + a.HTTPAddr(), "CONSUL_HTTP_TOKEN=" + a.Token}}
}

// CLI runs a legate command against the agent, to its end.
func (a *Agent) CLI(args ...string) Result {
	a.t.Helper()
	return Run(a.t, a.Command(args...))
}

// Spawn starts a legate command against the agent, such as a proxy, and leaves it running.
func (a *Agent) Spawn(args ...string) *Process {
	a.t.Helper()
	return Start(a.t, a.Command(args...))
}
