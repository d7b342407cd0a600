// Package leader runs what only the leader does: setting the cluster up at the
// start of a term, and the timers that expire things during it.
package leader

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
)

// Duty is one job of the leader. Either function may be nil.
type Duty struct {
	Name string
	// Establish runs first in each term, before the leader serves any request,
	// so it must use the log itself and no node call. It is tried until it succeeds.
	Establish func(ctx context.Context) error
	// Run then works until ctx ends with the term.
	Run func(ctx context.Context)
}

// Serve carries out the duties for one term, and returns when they have all
// stopped. It calls ready once every duty is established, in order.
func Serve(term context.Context, duties []Duty, ready func(), log *slog.Logger) {
	for _, duty := range duties {
		if duty.Establish != nil && !Persist(term, log, duty.Name, duty.Establish) {
			return
		}
	}
	ready()
	var running sync.WaitGroup
	for _, duty := range duties {
		if duty.Run != nil {
			running.Go(func() { duty.Run(term) })
		}
	}
	<-term.Done()
	running.Wait()
}

// Persist tries step with backoff until it succeeds, and logs each new reason
// for failure once. It returns false if ctx ended first.
func Persist(ctx context.Context, log *slog.Logger, duty string, step func(context.Context) error) bool {
	backoff := retry.Backoff{Max: 5 * time.Second}
	logged := ""
	for {
		err := step(ctx)
		if err == nil {
			return true
		}
		if ctx.Err() == nil && !model.IsPassing(err) && err.Error() != logged {
			logged = err.Error()
			log.Error("the leader cannot carry out a duty, and goes on trying", "duty", duty, "error", err)
		}
		if !backoff.Wait(ctx) {
			return false
		}
	}
}
