// Package balance chooses among a service's instances, and keeps traffic away
// from those that fail. It does no I/O and reads no clock.
package balance

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxAttempts bounds the instances that are dialled for one connection or request.
	MaxAttempts = 16
	// EmptyGrace is how long a caller waits for a service that has no instance:
	// it may have heard of one before we have.
	EmptyGrace = 250 * time.Millisecond

	attemptTimeout = 2 * time.Second
	// sidelineFor is how long an instance that failed a dial is tried only after the others.
	sidelineFor = 5 * time.Second
)

// AttemptTime returns how much of the time that is left one dial may take, given whether more can follow it.
func AttemptTime(left time.Duration, more bool) time.Duration {
	if more {
		return min(attemptTimeout, left/2)
	}
	return left
}

// An Instance is one place that takes traffic.
type Instance interface {
	comparable
	// Key is the same for the instance in every process.
	Key() string
	// Weight is at least 1.
	Weight() int
}

// A Pool is the instances of one service. The zero value has none. It is safe for concurrent use.
type Pool[T Instance] struct {
	mu      sync.Mutex
	members []*Member[T]
	choices []*Member[T] // scratch space for Pick
}

// A Member is an instance with what its pool knows of it.
type Member[T Instance] struct {
	Instance T
	// ID is a hash of the instance's Key.
	ID uint64
	// Active is kept by the caller: the connections or requests that it has open there.
	Active atomic.Int64

	// The pool's lock guards these.
	credit    int       // grows by weight at each pick; the richest is chosen and pays for the round
	sidelined time.Time // until when; zero if its last dial worked
	record
}

func (m *Member[T]) isReady(now time.Time) bool {
	return !now.Before(m.sidelined) && !now.Before(m.ejected)
}

// backAt orders the members that are not ready.
func (m *Member[T]) backAt() time.Time {
	if m.sidelined.After(m.ejected) {
		return m.sidelined
	}
	return m.ejected
}

// Update replaces the instances, and keeps what is known of those that stay.
func (p *Pool[T]) Update(instances []T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := make(map[T]*Member[T], len(p.members))
	for _, m := range p.members {
		known[m.Instance] = m
	}
	next := make([]*Member[T], 0, len(instances))
	for _, in := range instances {
		m := known[in]
		if m == nil {
			m = &Member[T]{Instance: in, ID: Hash(0, in.Key())}
		}
		next = append(next, m)
	}
	// Otherwise every caller would send its first connection to the same instance.
	rand.Shuffle(len(next), func(i, j int) { next[i], next[j] = next[j], next[i] })
	p.members, p.choices = next, nil
}

// Ready reports whether some member that has not been tried is neither sidelined nor ejected.
func (p *Pool[T]) Ready(tried []*Member[T], now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.members, func(m *Member[T]) bool { return m.isReady(now) && !slices.Contains(tried, m) })
}

// Pick chooses among the members that have not been tried, and says whether
// another is left after it. With none ready it takes the one that is due back
// first. It returns nil if all have been tried.
func (p *Pool[T]) Pick(choice Choice, tried []*Member[T], now time.Time) (chosen *Member[T], more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var spare *Member[T]
	left := 0
	p.choices = p.choices[:0]
	for _, m := range p.members {
		if slices.Contains(tried, m) {
			continue
		}
		left++
		if m.isReady(now) {
			p.choices = append(p.choices, m)
		} else if spare == nil || m.backAt().Before(spare.backAt()) {
			spare = m
		}
	}
	if len(p.choices) == 0 {
		return spare, left > 1
	}
	chosen = choose(choice, p.choices)
	if !chosen.sidelined.IsZero() {
		// One connection finds out whether it is back, while the rest stay away.
		chosen.sidelined = now.Add(sidelineFor)
	}
	return chosen, left > 1
}

// Dialled records whether m could be reached.
func (p *Pool[T]) Dialled(m *Member[T], worked bool, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.sidelined = time.Time{}
	if !worked {
		m.sidelined = now.Add(sidelineFor)
	}
}
