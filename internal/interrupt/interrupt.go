// Package interrupt catches the signals that ask a process to stop.
package interrupt

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// echoTime is how long a second signal counts as the first one again.
// Wrappers such as timeout and sudo signal both the process and its group.
const echoTime = time.Second

// caught is the cause of a context that a signal ended.
type caught struct{ signal os.Signal }

func (c caught) Error() string { return c.signal.String() + " signal received" }

func (caught) Unwrap() error { return context.Canceled }

// Context returns a context that ends at SIGINT or SIGTERM. A later signal kills
// the process, unless it is an echo of the first. An echo is still ignored after
// cancel, since it would take the place of the exit status.
func Context(parent context.Context) (_ context.Context, cancel context.CancelFunc) {
	ctx, end := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		select {
		case first := <-signals:
			time.AfterFunc(echoTime, func() { signal.Stop(signals) })
			end(caught{first})
		case <-ctx.Done():
			signal.Stop(signals)
		}
	}()
	return ctx, func() { end(nil) }
}

// Signal returns the signal that ended a context from Context, or nil.
func Signal(ctx context.Context) os.Signal {
	cause, _ := errors.AsType[caught](context.Cause(ctx))
	return cause.signal
}
