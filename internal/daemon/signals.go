package daemon

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	// leaveTimeout keeps a stop within the ten seconds that most supervisors allow.
	leaveTimeout = 5 * time.Second
	// echoTime is how long a second signal counts as the first one again.
	// Wrappers such as timeout and sudo signal both the process and its group.
	echoTime = time.Second
)

type signals struct{ stops, hangups, pipes chan os.Signal }

// catchSignals takes the signals for the rest of the process's life.
func catchSignals() signals {
	s := signals{stops: make(chan os.Signal, 1), hangups: make(chan os.Signal, 1), pipes: make(chan os.Signal, 1)}
	signal.Notify(s.stops, os.Interrupt, syscall.SIGTERM)
	signal.Notify(s.hangups, syscall.SIGHUP)
	// A log reader that goes away must not kill the agent. Ignoring the signal
	// instead would pass that on to the programs that checks and watches run.
	signal.Notify(s.pipes, syscall.SIGPIPE)
	return s
}

// stopOnSignal calls stop at SIGINT or SIGTERM, after leaving the cluster if
// the configuration says so. A later signal kills the process.
func (d *daemon) stopOnSignal(ctx context.Context, s signals, stop func()) {
	var caught os.Signal
	select {
	case <-ctx.Done():
		return
	case caught = <-s.stops:
	}
	defer stop()
	time.AfterFunc(echoTime, func() { signal.Stop(s.stops) })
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
