package workload

import (
	"context"
	"log/slog"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
)

const (
	// renewTimeout leaves a lease time for several attempts.
	renewTimeout = 3 * time.Second
	// renewRetry is short, so that an agent that is back hears of its leases at once.
	renewRetry = 200 * time.Millisecond
)

// keepLease calls renew until ctx ends. An outage costs one line in the log, and its end another.
func keepLease(ctx context.Context, log *slog.Logger, what string, renew func(context.Context) error) {
	failing := false
	for pause := model.LeaseRenewal; retry.Sleep(ctx, pause); {
		attempt, cancel := context.WithTimeout(ctx, renewTimeout)
		err := renew(attempt)
		cancel()
		switch {
		case ctx.Err() != nil:
		case err != nil && !failing:
			log.Warn("cannot renew the "+what+"; trying again", "error", err)
		case err == nil && failing:
			log.Info("renewed the " + what + " again")
		}
		if failing, pause = err != nil, model.LeaseRenewal; failing {
			pause = renewRetry
		}
	}
}
