// Package agent puts Legate's parts together, starts them and stops them. It
// has no logic of its own: each wire_*.go file connects one area.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// Options is what an agent needs from the command that runs it.
type Options struct {
	Config *config.Config
	Logger *slog.Logger
	// Logs is what Logger writes to, for the monitor route.
	Logs *telemetry.Logs
	// ReloadFiles reads the configuration again and hands it to Agent.Reload, for the reload route.
	ReloadFiles func() error
}

// ErrRestart is returned by Run when the agent has learnt settings from its
// cluster that it cannot take on while it runs. Make a new one and run that.
var ErrRestart = errors.New("the agent must start again with its cluster's settings")

// Agent is a server or a client that is ready to run.
type Agent struct {
	parts    []part
	reloads  []func(*config.Config) error
	leave    func(context.Context) error
	stopping chan error // the first reason to stop

	reloading sync.Mutex
	config    atomic.Pointer[config.Config] // in force
}

// part is something that runs, or that must be closed. Parts start in order and
// stop in reverse, so each can rely on those before it for as long as it runs.
type part struct {
	name  string
	run   func(context.Context) error
	close func()
}

// New opens the agent's ports and files and connects its parts. If it fails,
// it leaves nothing open. Otherwise the caller must call Run.
func New(ctx context.Context, options Options) (*Agent, error) {
	w, err := wire(ctx, options)
	if err != nil {
		return nil, err
	}
	return w.agent, nil
}

func wire(ctx context.Context, options Options) (*wiring, error) {
	w := &wiring{Options: options, agent: &Agent{stopping: make(chan error, 1)}}
	for _, step := range w.steps() {
		if err := step(ctx); err != nil {
			for _, p := range slices.Backward(w.agent.parts) {
				if p.close != nil {
					p.close()
				}
			}
			return nil, err
		}
	}
	w.agent.config.Store(w.Config)
	return w, nil
}

// Run runs the agent until ctx ends, it has left its cluster, or a part fails.
// When it returns, everything has stopped.
func (a *Agent) Run(ctx context.Context) error {
	stops := make([]func(), len(a.parts))
	for i, p := range a.parts {
		if stops[i] = p.close; p.run != nil {
			stops[i] = a.start(context.WithoutCancel(ctx), p)
		}
	}
	var err error
	select {
	case <-ctx.Done():
	case err = <-a.stopping:
	}
	for _, stop := range slices.Backward(stops) {
		stop()
	}
	return err
}

func (a *Agent) start(ctx context.Context, p part) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		if err := p.run(ctx); err != nil && ctx.Err() == nil {
			a.stop(fmt.Errorf("%s: %w", p.name, err))
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// stop makes Run stop everything and return err.
func (a *Agent) stop(err error) {
	select {
	case a.stopping <- err:
	default:
	}
}

// Reload applies the parts of cfg that can change while the agent runs: all of
// them, or on an error none.
func (a *Agent) Reload(cfg *config.Config) error {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	// The rest stays as it is in force, which may be what the cluster said and not the files.
	before := a.config.Load()
	cfg = before.Reloaded(cfg)
	for i, reload := range a.reloads {
		if err := reload(cfg); err != nil {
			for _, undo := range a.reloads[:i] {
				err = errors.Join(err, undo(before))
			}
			return err
		}
	}
	a.config.Store(cfg)
	return nil
}

// Leave tells the cluster that this node is going for good. It does not stop the agent.
func (a *Agent) Leave(ctx context.Context) error {
	if a.leave == nil {
		return nil
	}
	return a.leave(ctx)
}
