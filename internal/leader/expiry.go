package leader

import (
	"context"
	"log/slog"
	"time"

	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/state"
)

// Cluster is what a duty works on.
type Cluster struct {
	Store  *state.Store
	Log    state.Log
	Logger *slog.Logger
}

// apply persists with cmd until it is applied or the term ends.
func (c Cluster) apply(ctx context.Context, duty string, cmd state.Command) bool {
	return Persist(ctx, c.Logger, duty, func(ctx context.Context) error {
		_, err := c.Log.Apply(ctx, cmd)
		return err
	})
}

// expiryBatch is the least time between two expiry commands, so that things
// that fall due together go together.
const expiryBatch = 50 * time.Millisecond

// Expiry returns a duty that applies cmd whenever the time that next reports
// has come. topic must change whenever that time may have moved closer.
func (c Cluster) Expiry(name string, topic state.Topic, next func(*state.View) (time.Time, bool), cmd state.Command) Duty {
	return Duty{Name: name, Run: func(ctx context.Context) {
		changes := c.Store.Subscribe(topic)
		defer changes.Release()
		for {
			view, changed := changes.Current()
			var due <-chan time.Time
			if at, ok := next(view); ok {
				due = time.After(time.Until(at))
			}
			select {
			case <-ctx.Done():
				return
			case <-changed:
			case <-due:
				if !c.apply(ctx, name, cmd) || !retry.Sleep(ctx, expiryBatch) {
					return
				}
			}
		}
	}}
}

// KeyExpiry returns the duty that deletes keys whose TTL has run out.
func (c Cluster) KeyExpiry() Duty {
	return c.Expiry("expire keys", state.KeyTTLTopic, (*state.View).NextKeyExpiry, &state.ExpireKeys{})
}

// reapInterval is how long the index of a deletion is kept, at least. It
// outlasts the longest blocking read.
const reapInterval = 15 * time.Minute

// Reaping returns the duty that forgets old deletions.
func (c Cluster) Reaping() Duty {
	const name = "forget old deletions"
	return Duty{Name: name, Run: func(ctx context.Context) {
		for before := c.Store.View().Applied(); retry.Sleep(ctx, reapInterval); before = c.Store.View().Applied() {
			if c.Store.View().Reapable(before) {
				c.apply(ctx, name, &state.Reap{Before: before})
			}
		}
	}}
}
