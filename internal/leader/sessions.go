package leader

import (
	"context"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// SessionClock ends the sessions that nobody renews. Its deadlines are not
// replicated: a new leader, like a restore, gives every session a whole lifetime.
type SessionClock struct {
	cluster Cluster

	mu        sync.Mutex
	deadlines map[string]time.Time // the zero time marks a session that is being ended
}

// sessionTick is how late a session may end.
const sessionTick = 100 * time.Millisecond

// NewSessionClock returns a clock that runs while its Duty does.
func NewSessionClock(cluster Cluster) *SessionClock {
	return &SessionClock{cluster: cluster, deadlines: make(map[string]time.Time)}
}

// Renew gives s a whole lifetime from now. It returns false if it is too late.
func (c *SessionClock) Renew(s *model.Session) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if deadline, known := c.deadlines[s.ID]; known && deadline.IsZero() {
		return false
	}
	if lifetime := s.Lifetime(); lifetime > 0 {
		c.deadlines[s.ID] = time.Now().Add(lifetime)
	}
	return true
}

// Duty returns the duty that runs the clock.
func (c *SessionClock) Duty() Duty {
	return Duty{Name: "expire sessions", Run: c.run, Establish: func(context.Context) error {
		c.reset()
		return nil
	}}
}

func (c *SessionClock) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.deadlines)
}

func (c *SessionClock) run(ctx context.Context) {
	changes := c.cluster.Store.Subscribe(state.SessionsTopic)
	defer changes.Release()
	floor := c.cluster.Store.View().Floor()
	for {
		view, changed := changes.Current()
		if view.Floor() != floor {
			floor = view.Floor()
			c.reset()
		}
		expired, next := c.review(view, time.Now())
		if len(expired) > 0 && !c.cluster.apply(ctx, "expire sessions", &state.EndSessions{IDs: expired}) {
			return
		}
		var due <-chan time.Time
		if !next.IsZero() {
			due = time.After(time.Until(next))
		}
		pause := time.After(sessionTick)
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-due:
		}
		select {
		case <-ctx.Done():
			return
		case <-pause: // a review looks at every session, so not after each of a burst of changes
		}
	}
}

// review brings the deadlines in line with view. It returns the sessions that
// are due, and when the next one will be.
func (c *SessionClock) review(view *state.View, now time.Time) (expired []string, next time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.deadlines {
		if view.Session(id) == nil {
			delete(c.deadlines, id)
		}
	}
	for _, s := range view.Sessions() {
		deadline, known := c.deadlines[s.ID]
		if !known {
			if s.Lifetime() == 0 {
				continue
			}
			deadline = now.Add(s.Lifetime())
		}
		if !deadline.After(now) {
			expired, deadline = append(expired, s.ID), time.Time{}
		} else if next.IsZero() || deadline.Before(next) {
			next = deadline
		}
		c.deadlines[s.ID] = deadline
	}
	return expired, next
}
