// Package relay carries requests toward the leader: from a client to its
// server, and from a server to the leader. They travel as HTTP over streams of
// the link, so there is no second RPC layer.
package relay

import (
	"context"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/watch"
)

// Position is where an agent stands in its cluster just now.
type Position struct {
	Server bool
	// Term is set while this server leads and is ready to serve. It ends with the term.
	Term context.Context
	// Next names the next hop toward the leader: on a follower the leader's ID,
	// on a client its present link. It is empty on the leader, and when there is none.
	Next string
	// Leaderless is set on a client whose server says that it has no leader.
	Leaderless bool
	// Lost is when the agent last lost its way to a leader, or its term. It is zero if it never had one.
	Lost time.Time

	hop context.Context // ends when Next changes
}

// Leading reports whether requests for the leader are served here.
func (p Position) Leading() bool { return p.Term != nil && p.Term.Err() == nil }

// KnownLeader reports whether a request for the leader has somewhere to go.
func (p Position) KnownLeader() bool { return p.Leading() || p.Next != "" && !p.Leaderless }

// Unreachable returns the error for a request that has nowhere to go.
func (p Position) Unreachable() error {
	if p.Server {
		return model.ErrNoLeader
	}
	return model.ErrNoServers
}

// Tracker holds an agent's Position. The roles that know a part of it report that part.
type Tracker struct {
	holdTime time.Duration

	mu       sync.Mutex
	endHop   context.CancelFunc
	position watch.Value[Position]
}

// NewTracker returns the Tracker of an agent that knows no leader yet. Requests
// wait for one for holdTime.
func NewTracker(server bool, holdTime time.Duration) *Tracker {
	t := &Tracker{holdTime: holdTime, endHop: func() {}}
	t.position.Set(Position{Server: server})
	return t
}

// Position returns the position, and a channel that is closed when it changes.
func (t *Tracker) Position() (Position, <-chan struct{}) { return t.position.Get() }

// SetTerm reports that this server is ready to lead until term ends.
func (t *Tracker) SetTerm(term context.Context) { t.update(func(p *Position) { p.Term = term }) }

// EndTerm reports that this server no longer leads.
func (t *Tracker) EndTerm() { t.update(func(p *Position) { p.Term, p.Lost = nil, time.Now() }) }

// FollowLeader keeps a server's next hop at the leader that Raft names, until ctx ends.
func (t *Tracker) FollowLeader(ctx context.Context, selfID string, leader func() (string, <-chan struct{})) {
	for {
		id, changed := leader()
		if id == selfID {
			id = ""
		}
		t.SetNext(id, false)
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// SetNext reports the next hop, or "" for none, and whether it is known to have no leader.
func (t *Tracker) SetNext(next string, leaderless bool) {
	t.update(func(p *Position) {
		if leaderless && !p.Leaderless {
			p.Lost = time.Now()
		}
		p.Leaderless = leaderless
		if next == p.Next {
			return
		}
		if p.Next != "" {
			p.Lost = time.Now()
		}
		t.endHop()
		p.Next = next
		p.hop, t.endHop = context.WithCancel(context.Background())
	})
}

func (t *Tracker) update(change func(*Position)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p, _ := t.position.Get()
	change(&p)
	t.position.Set(p)
}

// Hold runs attempt until it succeeds, so that a request waits out an election
// or a new link. It tries again after an error of model.KindNotApplied, or if
// the request is repeatable after any passing error, for the hold time.
func (t *Tracker) Hold(ctx context.Context, repeatable bool, attempt func(Position) error) error {
	var deadline time.Time
	backoff := retry.Backoff{Min: 10 * time.Millisecond, Max: 250 * time.Millisecond}
	for {
		position, moved := t.Position()
		began := time.Now()
		err := attempt(position)
		if model.KindOf(err) != model.KindNotApplied && (!repeatable || !model.IsPassing(err)) {
			return err
		}
		now := time.Now()
		if took := now.Sub(began); !position.KnownLeader() && took < 2*t.holdTime {
			// The attempt may have waited for a leader itself, as a server does to confirm an unknown token.
			if deadline.IsZero() {
				deadline = began.Add(t.holdTime)
			}
		} else if deadline.IsZero() || took > t.holdTime {
			deadline = now.Add(t.holdTime) // an attempt that was parked for long met a new fault
		}
		left := deadline.Sub(now)
		if !position.Server && position.Next == "" {
			// A client that has long had no link fails at once.
			left = min(left, t.holdTime-now.Sub(position.Lost))
		}
		if left <= 0 {
			return err
		}
		pause := time.NewTimer(min(left, backoff.Next()))
		select {
		case <-moved:
		case <-pause.C:
		case <-ctx.Done():
			return err
		}
	}
}
