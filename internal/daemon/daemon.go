// Package daemon runs an agent as a process: its log, its PID file, its
// signals, and the reloading of its files.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"sync"

	"github.com/legate-mesh/legate/internal/agent"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/interrupt"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// Options describe the process.
type Options struct {
	Sources config.Sources
	Out     io.Writer // of the log
	// Product names the program in the line that says that it runs, which scripts wait for.
	Product string
}

// daemon is the state that outlives one agent, since an agent may ask to be started again.
type daemon struct {
	Options
	logs *telemetry.Logs
	log  *slog.Logger

	mu      sync.Mutex // held for a whole reload, so that reloads apply in order
	started *config.Config
	loaded  *config.Config // the latest that was read
	agent   *agent.Agent   // nil while none runs
}

// Run runs an agent until ctx ends, a signal stops it, it leaves its cluster or
// it fails. The process should exit when it returns.
func Run(ctx context.Context, options Options) error {
	hangups := catchHangups()
	interrupted, release := interrupt.Context(context.WithoutCancel(ctx))
	defer release()
	cfg, err := config.Load(options.Sources)
	if err != nil {
		return err
	}
	logs, err := telemetry.OpenLogs(options.Out, cfg.LogOptions())
	if err != nil {
		return err
	}
	defer func() { _ = logs.Close() }()
	d := &daemon{Options: options, logs: logs, log: logs.Logger(), loaded: cfg}
	for _, warning := range cfg.Warnings {
		d.log.Warn(warning)
	}

	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	helpers.Go(func() { d.stopOnSignal(ctx, interrupted, stop) })
	files := d.fingerprint()
	helpers.Go(func() { d.reloadOnDemand(ctx, hangups, files) })
	for {
		err := d.runAgent(ctx)
		switch {
		case errors.Is(err, agent.ErrRestart) && ctx.Err() == nil:
			d.log.Info("starting again with the cluster's settings")
		case err == nil || ctx.Err() != nil && errors.Is(err, context.Canceled):
			d.log.Info("shutdown complete")
			return nil
		default:
			return err
		}
	}
}

func (d *daemon) runAgent(ctx context.Context) error {
	cfg, _ := d.current()
	a, err := agent.New(ctx, agent.Options{Config: cfg, Logger: d.log, Logs: d.logs, ReloadFiles: d.reload})
	if err != nil {
		return err
	}
	// Only now is it sure that the file is not that of an agent which still runs.
	removePID, err := writePID(cfg.PIDFile)
	if err != nil {
		ended, cancel := context.WithCancel(ctx)
		cancel()
		return errors.Join(err, a.Run(ended)) // which closes what New opened
	}
	defer removePID()
	d.setAgent(a, cfg)
	defer d.setAgent(nil, nil)
	d.announce(cfg)
	return a.Run(ctx)
}

func (d *daemon) current() (*config.Config, *agent.Agent) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.loaded, d.agent
}

func (d *daemon) setAgent(a *agent.Agent, started *config.Config) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.agent, d.started = a, started
}

func (d *daemon) announce(cfg *config.Config) {
	facts := []slog.Attr{
		slog.String("version", model.Version), slog.String("node", cfg.NodeName),
		slog.Bool("server", cfg.Server), slog.String("advertise", cfg.Network.Advertise.String()),
	}
	for _, endpoint := range cfg.Network.HTTP {
		facts = append(facts, slog.String("http", endpoint.Address))
	}
	for _, endpoint := range cfg.Network.HTTPS {
		facts = append(facts, slog.String("https", endpoint.Address))
	}
	for _, address := range cfg.Network.DNS {
		facts = append(facts, slog.String("dns", address.String()))
	}
	if cfg.Dev {
		facts = append(facts, slog.String("state", "in memory only"))
	}
	d.log.LogAttrs(context.Background(), slog.LevelInfo, d.Product+" agent running!", facts...)
}

func writePID(path string) (remove func(), err error) {
	if path == "" {
		return func() {}, nil
	}
	if err := os.WriteFile(path, []byte(strconv.Itoa(os.Getpid())), 0o644); err != nil { //nolint:gosec // init scripts of any user read it
		return nil, fmt.Errorf("writing pid_file: %w", err)
	}
	return func() { _ = os.Remove(path) }, nil // one that stays names no process, and is written over
}
