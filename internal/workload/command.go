package workload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os/exec"
	"syscall"
	"time"

	"github.com/legate-mesh/legate/internal/child"
	"github.com/legate-mesh/legate/internal/model"
)

// abortGrace is how long a command has to exit once its identity has gone.
const abortGrace = 5 * time.Second

// A shell's statuses for a command that could not be started.
const (
	statusCannotRun = 126
	statusNotFound  = 127
)

// A Command is one program that is one service.
type Command struct {
	Service string
	Port    int // 0 for a service that only calls others
	Native  bool
	// SidecarPort is where the mesh reaches the sidecar. If it is 0, the agent chooses.
	SidecarPort int
	Upstreams   []model.Upstream
	Args        []string
}

func (c Command) definition() model.ServiceDefinition {
	def := model.ServiceDefinition{
		ID: fmt.Sprintf("%s-%.8s", c.Service, model.NewID()), Name: c.Service, Port: c.Port, Connect: &model.ConnectDefinition{Native: c.Native},
	}
	if !c.Native {
		def.Connect.SidecarService = &model.ServiceDefinition{Port: c.SidecarPort, Proxy: &model.Proxy{Upstreams: c.Upstreams}}
	}
	return def
}

// RunCommand runs c as a service until it exits, and returns its status. With
// an error, the status is the one for this process to exit with.
func RunCommand(ctx context.Context, o Options, c Command) (status int, err error) {
	program, err := exec.LookPath(c.Args[0])
	if err != nil {
		return cannotStart(err)
	}
	def := c.definition()
	if err := errors.Join(def.Validate(), requireFree(loopback, c.Port), requireFreeUpstreams(&def)); err != nil {
		return 1, err
	}
	r, ctx, err := newRunner(ctx, o)
	if err != nil {
		return 1, err
	}
	defer r.abort(nil)
	var files scratch
	defer files.remove(r.Log)

	var m *member
	signal, err := r.prepare(ctx, func(ctx context.Context) (err error) {
		m, err = r.join(ctx, def, true)
		return err
	})
	if m != nil {
		defer m.close()
	}
	if signal != 0 {
		return child.StatusOf(signal), nil
	}
	if err != nil {
		return 1, err
	}
	identity, err := r.identityOf(m, true, files.dir)
	if err != nil {
		return 1, err
	}
	env := r.baseEnvironment()
	maps.Copy(env, identity)
	process, err := child.Start(&exec.Cmd{Path: program, Args: c.Args, Env: env.list(), Stdin: o.Stdin, Stdout: o.Stdout, Stderr: o.Stderr})
	if err != nil {
		return cannotStart(err)
	}
	defer process.Stop(abortGrace) // also ends what the command left running
	return r.relaySignals(ctx, process)
}

func (r *runner) relaySignals(ctx context.Context, process *child.Process) (status int, err error) {
	for {
		select {
		case signal := <-r.Signals:
			process.Relay(signal.(syscall.Signal))
		case <-process.Done():
			return process.Status(), nil
		case <-ctx.Done():
			return 1, context.Cause(ctx)
		}
	}
}

func cannotStart(cause error) (status int, err error) {
	status = statusCannotRun
	if errors.Is(cause, exec.ErrNotFound) || errors.Is(cause, fs.ErrNotExist) {
		status = statusNotFound
	}
	return status, fmt.Errorf("the command cannot start: %w", cause)
}
