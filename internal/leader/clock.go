package leader

import (
	"context"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/state"
)

const (
	// clockTick is how late a thing may end.
	clockTick = 100 * time.Millisecond
	// stallLimit is the lateness past which this process must have been frozen.
	stallLimit = time.Second
)

// A clock ends the things that nobody renews. Its deadlines are not replicated:
// a new leader, like a restore, gives each a whole lifetime.
type clock struct {
	cluster Cluster
	name    string
	topic   state.Topic
	// lifetimes returns, by ID, how long each thing in a view lives after a renewal.
	lifetimes func(*state.View) map[string]time.Duration
	end       func(ids []string) state.Command

	mu        sync.Mutex
	deadlines map[string]time.Time // the zero time marks what is being ended
}

// renew returns false if it is too late.
func (c *clock) renew(id string, lifetime time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if deadline, known := c.deadlines[id]; known && deadline.IsZero() {
		return false
	}
	c.deadlines[id] = time.Now().Add(lifetime)
	return true
}

// Duty returns the duty that runs the clock.
func (c *clock) Duty() Duty {
	return Duty{Name: c.name, Run: c.run, Establish: func(context.Context) error {
		c.reset()
		return nil
	}}
}

func (c *clock) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.deadlines)
}

func (c *clock) run(ctx context.Context) {
	changes := c.cluster.Store.Subscribe(c.topic)
	defer changes.Release()
	floor := c.cluster.Store.View().Floor()
	for {
		view, changed := changes.Current()
		if view.Floor() != floor {
			floor = view.Floor()
			c.reset()
		}
		expired, next := c.review(c.lifetimes(view), time.Now())
		if len(expired) > 0 {
			if !c.cluster.apply(ctx, c.name, c.end(expired)) {
				return
			}
			c.forget(expired)
		}
		var due <-chan time.Time
		if !next.IsZero() {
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

// review brings the deadlines in line with what exists. It returns the IDs that
// are due, and when the next one will be.
func (c *clock) review(lifetimes map[string]time.Duration, now time.Time) (expired []string, next time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, deadline := range c.deadlines {
		if _, exists := lifetimes[id]; !exists {
			delete(c.deadlines, id)
		} else if now.Sub(deadline) > stallLimit {
			clear(c.deadlines) // a leader that was frozen could take no renewals, so it starts afresh
		}
	}
	for id, lifetime := range lifetimes {
		deadline, known := c.deadlines[id]
		if !known {
			deadline = now.Add(lifetime)
		}
		if !deadline.After(now) {
			expired, deadline = append(expired, id), time.Time{}
		} else if next.IsZero() || deadline.Before(next) {
			next = deadline
		}
		c.deadlines[id] = deadline
	}
	return expired, next
}

// forget lets an ID that has ended start again, as a leased token may.
func (c *clock) forget(ids []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range ids {
		delete(c.deadlines, id)
	}
}
