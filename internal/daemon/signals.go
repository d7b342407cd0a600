package daemon

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/legate-mesh/legate/internal/interrupt"
)

// leaveTimeout keeps a stop within the ten seconds that most supervisors allow.
const leaveTimeout = 5 * time.Second

// catchHangups takes SIGHUP, and SIGPIPE, for the rest of the process's life.
func catchHangups() <-chan os.Signal {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	// A log reader that goes away must not kill the agent. Ignoring the signal
	// instead would pass that on to the programs that checks and watches run.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return hangups
}

// stopOnSignal calls stop once interrupted ends, after leaving the cluster if
// the configuration says so.
func (d *daemon) stopOnSignal(ctx, interrupted context.Context, stop func()) {
	select {
	case <-ctx.Done():
		return
	case <-interrupted.Done():
	}
	defer stop()
	caught := interrupt.Signal(interrupted)
	cfg, running := d.current()
	leave := cfg.LeaveOnTerminate
	if caught == os.Interrupt {
		leave = !cfg.SkipLeaveOnInterrupt
	}
	d.log.Info("shutting down", "signal", caught, "leave", leave)
	if !leave || running == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	if err := running.Leave(ctx); err != nil {
		d.log.Warn("could not leave the cluster, which will list this node as failed", "error", err)
	}
}
