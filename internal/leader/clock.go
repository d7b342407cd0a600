package leader

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/lease"
	"github.com/legate-mesh/legate/internal/state"
)

// clockTick is how late a thing may end.
const clockTick = 100 * time.Millisecond

// A clock ends the things that nobody renews. Its deadlines are not replicated:
// a new leader, like a restore, gives each a whole lifetime.
type clock struct {
	cluster Cluster
	name    string
	topic   state.Topic
	// lifetimes returns, by ID, how long each thing in a view lives after a renewal.
	lifetimes func(*state.View) map[string]time.Duration
	end       func(ids []string) state.Command

	leases lease.Clock
}

// Duty returns the duty that runs the clock.
func (c *clock) Duty() Duty {
	return Duty{Name: c.name, Run: c.run, Establish: func(context.Context) error {
		c.leases.Reset()
		return nil
	}}
}

func (c *clock) run(ctx context.Context) {
	changes := c.cluster.Store.Subscribe(c.topic)
	defer changes.Release()
	floor := c.cluster.Store.View().Floor()
	for {
		view, changed := changes.Current()
		if view.Floor() != floor {
			floor = view.Floor()
			c.leases.Reset()
		}
		c.leases.Match(c.lifetimes(view))
		if expired := c.leases.Lapse(time.Now()); len(expired) > 0 {
			if !c.cluster.apply(ctx, c.name, c.end(expired)) {
				return
			}
			c.leases.Forget(expired) // a leased token may start again
		}
		var due <-chan time.Time
		if next := c.leases.Next(); !next.IsZero() {
			due = time.After(time.Until(next))
		}
		pause := time.After(clockTick)
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-due:
		}
		select {
		case <-ctx.Done():
			return
		case <-pause: // a review looks at everything, so not after each of a burst of changes
		}
	}
}
