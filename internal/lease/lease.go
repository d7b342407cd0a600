// Package lease keeps the deadlines of things that end unless they are renewed.
package lease

import (
	"sync"
	"time"
)

// stallLimit is the lateness past which this process must have been frozen.
const stallLimit = time.Second

// Clock holds leases by ID. Its owner waits for Next, ends what Lapse returns,
// and then calls Forget. The zero Clock is empty, and it is safe for concurrent use.
type Clock struct {
	mu     sync.Mutex
	terms  map[string]term
	lapsed map[string]struct{} // being ended, so too late to renew
}

type term struct {
	length   time.Duration
	deadline time.Time
}

// Grant starts a lease, in place of any that id has had.
func (c *Clock) Grant(id string, length time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.lapsed, id)
	c.startLocked(id, length, time.Now())
}

// Renew is Grant, but returns false if the lease has lapsed.
func (c *Clock) Renew(id string, length time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, late := c.lapsed[id]; late {
		return false
	}
	c.startLocked(id, length, time.Now())
	return true
}

// Match drops the leases that are not in lengths, and starts those that are new.
func (c *Clock) Match(lengths map[string]time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.terms {
		if _, exists := lengths[id]; !exists {
			delete(c.terms, id)
		}
	}
	now := time.Now()
	for id, length := range lengths {
		_, running := c.terms[id]
		if _, late := c.lapsed[id]; !running && !late {
			c.startLocked(id, length, now)
		}
	}
}

func (c *Clock) startLocked(id string, length time.Duration, now time.Time) {
	if c.terms == nil {
		c.terms, c.lapsed = make(map[string]term), make(map[string]struct{})
	}
	c.terms[id] = term{length: length, deadline: now.Add(length)}
}

// Next returns the first deadline, or the zero time.
func (c *Clock) Next() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nextLocked()
}

func (c *Clock) nextLocked() (next time.Time) {
	for _, t := range c.terms {
		if next.IsZero() || t.deadline.Before(next) {
			next = t.deadline
		}
	}
	return next
}

// Lapse returns the leases that had run out when its caller woke. If it woke far
// too late, it was frozen and could take no renewals, so each lease starts afresh instead.
func (c *Clock) Lapse(woke time.Time) (ids []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	frozen := woke.Sub(c.nextLocked()) > stallLimit
	for id, t := range c.terms {
		if frozen {
			c.startLocked(id, t.length, woke)
		} else if !t.deadline.After(woke) {
			ids = append(ids, id)
			delete(c.terms, id)
			c.lapsed[id] = struct{}{}
		}
	}
	return ids
}

// Forget lets IDs that have lapsed be used again. It leaves any lease that they were granted since.
func (c *Clock) Forget(ids []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range ids {
		delete(c.lapsed, id)
	}
}

// Reset drops everything.
func (c *Clock) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.terms, c.lapsed = nil, nil
}
