package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/child"
	"github.com/legate-mesh/legate/internal/gc"
	"github.com/legate-mesh/legate/internal/jobspec"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/pki"
	"github.com/legate-mesh/legate/internal/telemetry"
	"github.com/legate-mesh/legate/internal/workload"
)

type runFlags struct {
	agent     *AgentFlags
	command   workload.Command
	upstreams *[]string
	vars      map[string]string
	shareTLS  bool
	logLevel  string
}

func runCommands() []Command {
	return []Command{{
		Name:     "run",
		Synopsis: "Run a command or a Nomad job file in the mesh",
		Args:     "JOBFILE|COMMAND...",
		Help: `With -service, it registers the service, runs its sidecar unless it is native, and starts the command.
			It passes on signals and the exit status. Without -service, it runs a job file's raw_exec tasks on this machine.

			With ACLs on, a workload gets a token with just its service's identity, and never the caller's, which needs only
			those same rights. Tokens and registrations go at exit, and within 15 s if this process is killed.`,
		Example: `legate run -service web -port 8080 -upstream db:5432 -- ./web -db 127.0.0.1:5432
# A program that is built on the Go SDK:
legate run -service api -port 8443 -native -- ./api
legate run examples/uuid/uuid.nomad.hcl`,
		Setup: func(f *Flags) Action {
			r := &runFlags{agent: f.Agent()}
			f.StringVar(&r.command.Service, "service", "", "Run the command as the service with this `name`.")
			f.Func("port", "With -service: the `port` that the command listens on. Leave it out if it only calls others.", portInto(&r.command.Port))
			f.Func("sidecar-port", "With -service: the `port` where the mesh reaches the sidecar. Default: one from the agent's range.", portInto(&r.command.SidecarPort))
			r.upstreams = f.Strings("upstream", "With -service: reach a service through a local port, given as `name:[host:]port`. NAME.query is a prepared query.")
			f.BoolVar(&r.command.Native, "native", false, "With -service: the command speaks the mesh's TLS itself, and gets no sidecar.")
			r.vars = f.Pairs("var", "With a job file: set one of its variables, as `name=value`.")
			f.BoolVar(&r.shareTLS, "share-ssl", true, "Give the command, or each native task, the TLS settings that reach the agent.")
			f.StringVar(&r.logLevel, "log-level", "info", "The `level` of the log, which goes to standard error: debug, info, warn or error.")
			return r.run
		},
	}}
}

func portInto(port *int) func(string) error {
	return func(text string) (err error) {
		_, *port, err = splitAddress(":" + text)
		return err
	}
}

func (r *runFlags) run(ctx context.Context, c *Console, args []string) error {
	start, err := r.form(c, args)
	if err != nil {
		return err
	}
	level, err := telemetry.ParseLevel(r.logLevel)
	if err != nil {
		return Usagef("-log-level: %v", err)
	}
	config, err := r.agent.Config()
	if err != nil {
		return err
	}
	// Room for one of each, so that none is lost while another is being passed on.
	signals := make(chan os.Signal, len(child.Relayed))
	for _, relayed := range child.Relayed {
		if relayed != syscall.SIGHUP || !signal.Ignored(relayed) { // or nohup would be undone
			signal.Notify(signals, relayed)
		}
	}
	defer signal.Stop(signals)
	// Output that nobody reads any more must not end this process before it has tidied up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	defer gc.Pace()()
	status, err := start(ctx, workload.Options{
		Agent: config, Address: strings.TrimSpace(cmp.Or(r.agent.Address, c.Env("HTTP_ADDR"), apiclient.DefaultAddress)), ShareTLS: r.shareTLS,
		Environ: os.Environ(), Stdin: c.In, Stdout: c.Out, Stderr: c.Err, Log: telemetry.NewLogger(c.Err, "run", level, false), Signals: signals,
	})
	if err != nil {
		return Failf(status, "Error: %v", err)
	}
	return Exit(status)
}

// form checks the command line, and returns the one of the two forms that it asks for.
func (r *runFlags) form(c *Console, args []string) (func(context.Context, workload.Options) (int, error), error) {
	if r.command.Service != "" {
		command, err := r.serviceCommand(args)
		return func(ctx context.Context, o workload.Options) (int, error) {
			return workload.RunCommand(ctx, o, command)
		}, err
	}
	switch {
	case r.command.Port != 0 || r.command.SidecarPort != 0 || r.command.Native || len(*r.upstreams) > 0:
		return nil, Usagef("-port, -sidecar-port, -upstream and -native go with -service NAME; a job file says these things itself")
	case len(args) > 1:
		return nil, Usagef("expected one job file, with the flags before it; to run a command, give -service NAME")
	}
	spec, err := jobspec.Load(args[0], jobspec.Inputs{Vars: r.vars, Getenv: c.Getenv})
	if err != nil {
		return nil, Failf(1, "Error: the job cannot be run:\n%v", err)
	}
	job := workload.Job{Spec: spec, Dir: filepath.Dir(args[0])}
	return func(ctx context.Context, o workload.Options) (int, error) { return workload.RunJob(ctx, o, job) }, nil
}

func (r *runFlags) serviceCommand(args []string) (workload.Command, error) {
	command := r.command
	command.Args = args
	switch err := pki.ValidateServiceName(command.Service); {
	case err != nil:
		return command, Usagef("-service: %v", err)
	case len(r.vars) > 0:
		return command, Usagef("-var goes with a job file, not with -service")
	case command.Native && (len(*r.upstreams) > 0 || command.SidecarPort != 0):
		return command, Usagef("-upstream and -sidecar-port are a sidecar's, and a -native service has none: it dials its upstreams itself")
	case command.Port != 0 && command.Port == command.SidecarPort:
		return command, Usagef("-port and -sidecar-port must differ")
	}
	for _, text := range *r.upstreams {
		upstream, err := upstreamDefinition(text)
		if err == nil && slices.Contains([]int{command.Port, command.SidecarPort}, upstream.LocalBindPort) {
			err = errors.New("the service itself has that port")
		}
		if err != nil {
			return command, Usagef("-upstream %q: %v", text, err)
		}
		command.Upstreams = append(command.Upstreams, upstream)
	}
	return command, nil
}

func upstreamDefinition(text string) (model.Upstream, error) {
	parsed, err := parseUpstream(text)
	if err != nil {
		return model.Upstream{}, err
	}
	upstream := model.Upstream{DestinationName: parsed.Target.Name}
	if parsed.Target.Query {
		upstream.DestinationType = api.UpstreamDestTypePreparedQuery
	}
	upstream.LocalBindAddress, upstream.LocalBindPort, err = splitAddress(parsed.Listen.Address)
	return upstream, err
}
