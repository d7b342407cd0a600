package daemon

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/model"
)

// pollInterval is how often auto_reload_config looks at the files. Polling sees
// through the renames and swapped links by which files are usually replaced.
const pollInterval = 500 * time.Millisecond

// reload reads the files again and applies them. If they are faulty, nothing changes.
func (d *daemon) reload() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.reloadLocked(); err != nil {
		d.log.Error("Failed to reload configuration", "error", err)
		return err
	}
	d.log.Info("reloaded the configuration")
	return nil
}

func (d *daemon) reloadLocked() error {
	if d.agent == nil {
		return model.Unavailable("the agent has not finished starting: reload again once it has")
	}
	sources := d.Sources
	sources.Reloading = true
	cfg, err := config.Load(sources)
	if err == nil {
		err = d.agent.Reload(cfg)
	}
	if err != nil {
		return fmt.Errorf("%w\nThe agent keeps the configuration that it had", err)
	}
	for _, warning := range cfg.Warnings {
		if !slices.Contains(d.loaded.Warnings, warning) {
			d.log.Warn(warning)
		}
	}
	if keys := d.started.NeedsRestart(cfg); len(keys) > 0 {
		d.log.Warn("some changed settings take effect only at a restart", "keys", strings.Join(keys, ","))
	}
	d.loaded = cfg
	d.logs.SetLevel(cfg.Level())
	return nil
}

// reloadOnDemand reloads at each SIGHUP and, with auto_reload_config, once
// changed files have stopped changing. applied is their fingerprint at the start.
func (d *daemon) reloadOnDemand(ctx context.Context, hangups <-chan os.Signal, applied string) {
	var polls <-chan time.Time
	if cfg, _ := d.current(); cfg.AutoReloadConfig {
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		polls = ticker.C
	}
	seen := applied
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			_ = d.reload() // it has logged its error
		case <-polls:
			previous := seen
			if seen = d.fingerprint(); seen == previous && seen != applied && !model.IsPassing(d.reload()) {
				applied = seen
			}
		}
	}
}

// fingerprint changes when a file that the agent reads does.
func (d *daemon) fingerprint() string {
	cfg, _ := d.current()
	files, _, _ := d.Sources.Files() // a path that has gone shows as a change, and the reload reports it
	var stamps strings.Builder
	for _, path := range slices.Concat(files, cfg.TLSFiles()) {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&stamps, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamps.String()
}
