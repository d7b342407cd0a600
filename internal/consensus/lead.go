package consensus

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/watch"
)

// term is one spell of this server as the leader.
type term struct {
	ctx       context.Context
	end       context.CancelFunc
	number    uint64
	followers *followers
	proposals proposals

	verifiedAt atomic.Pointer[time.Time] // when the last good check of the lead began
	restores   watch.Value[uint64]       // the index of the last restore
}

// leadingTerm returns the term in which r leads, or 0.
func leadingTerm(r *raft.Raft) uint64 {
	if number := r.CurrentTerm(); r.State() == raft.Leader && r.CurrentTerm() == number {
		return number
	}
	return 0
}

func (n *Node) currentTerm() *term {
	if t, _ := n.term.Get(); t != nil && t.ctx.Err() == nil {
		return t
	}
	return nil
}

// observe returns a signal of changes in Raft's role or leader. The filter
// runs on Raft's main loop, which is what ends a term without delay.
func (n *Node) observe() signal {
	changes := newSignal()
	changes.raise()
	n.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		switch event := o.Data.(type) {
		case raft.RaftState:
			if t, _ := n.term.Get(); t != nil {
				t.end()
			}
			changes.raise()
		case raft.LeaderObservation:
			changes.raise()
		case raft.RequestPreVoteRequest:
			n.transport.campaign.noteRival(event)
		}
		return false
	}))
	return changes
}

// followLeadership keeps n.leader and n.term in step with Raft.
func (n *Node) followLeadership(ctx context.Context, changes signal) {
	defer n.publishLeader("")
	for ctx.Err() == nil {
		if number := leadingTerm(n.raft); number != 0 {
			n.serveTerm(ctx, number, changes)
			continue
		}
		if _, id := n.raft.LeaderWithID(); id != n.id {
			n.publishLeader(string(id))
		}
		select {
		case <-changes:
		case <-ctx.Done():
		}
	}
}

// serveTerm returns when this server no longer leads in the given term.
func (n *Node) serveTerm(ctx context.Context, number uint64, changes signal) {
	t := &term{number: number}
	t.ctx, t.end = context.WithCancel(ctx)
	t.followers = &followers{
		ctx: t.ctx, term: number, self: n.id, raft: n.raft, wire: n.transport.NetworkTransport,
		log: n.log, couriers: &n.couriers, patience: 3 * n.timeout, byID: map[raft.ServerID]*follower{},
	}
	n.transport.followers.Store(t.followers)
	n.publishLeader("")
	defer func() {
		t.end()
		n.term.Set(nil)
		n.publishLeader("")
		n.transport.followers.Store(nil)
		t.followers.dismiss()
	}()

	// After the barrier, the store holds every write that any leader acknowledged.
	if err := n.await(t.ctx, t, 1, func() error { return n.raft.Barrier(0).Error() }); err != nil {
		n.log.Debug("could not take up the lead", "term", number, "error", err)
		return
	}
	t.followers.announce()
	electedCount.Inc()
	isLeaderGauge.Set(1)
	defer isLeaderGauge.Set(0)
	n.term.Set(t)
	n.publishLeader(string(n.id))
	for t.ctx.Err() == nil && leadingTerm(n.raft) == number {
		select {
		case <-changes:
		case <-t.ctx.Done():
		}
	}
}

func (n *Node) publishLeader(id string) {
	previous, _ := n.leader.Get()
	if id == previous {
		return
	}
	n.leader.Set(id)
	switch {
	case n.ctx.Err() != nil:
	case id == string(n.id):
		n.log.Info("this server is the leader", "term", n.raft.CurrentTerm())
	case id != "":
		n.log.Info("following a leader", "leader", id, "term", n.raft.CurrentTerm())
	case previous == string(n.id):
		n.log.Info("this server is no longer the leader")
	default:
		n.log.Info("the leader is gone", "leader", previous)
	}
}

// ID returns this server's node ID.
func (n *Node) ID() string { return string(n.id) }

// Leader returns the leader's node ID, or "" if none is known, and a channel
// that is closed when that changes. It names this server only once the store
// holds everything that earlier leaders committed.
func (n *Node) Leader() (string, <-chan struct{}) { return n.leader.Get() }

// IsLeader reports whether Leader names this server.
func (n *Node) IsLeader() bool { return n.currentTerm() != nil }

// LastContact returns how long ago this server heard from a leader: 0 on the
// leader, and a very long time if it never has.
func (n *Node) LastContact() time.Duration {
	if n.raft.State() == raft.Leader {
		return 0
	}
	return time.Since(n.raft.LastContact())
}

// Lead calls work whenever this server becomes the leader, with a context that
// ends with its term. A restore replaces all that work has read, so it too ends
// the context, and work is called again. Calls never overlap. Lead returns when
// ctx has ended, or the Node is closed, and work has returned.
func (n *Node) Lead(ctx context.Context, work func(context.Context)) {
	for ctx.Err() == nil {
		t, changed := n.term.Get()
		if t != nil && t.ctx.Err() == nil {
			t.run(ctx, work)
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-n.ctx.Done():
			return
		}
	}
}

func (t *term) run(ctx context.Context, work func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	_, restored := t.restores.Get()
	go func() {
		defer cancel()
		select {
		case <-restored:
		case <-t.ctx.Done():
		case <-ctx.Done():
		}
	}()
	work(ctx)
	<-ctx.Done()
}

// VerifyLeader returns nil if a majority confirms, after the call began, that
// this server leads. A read of the store that follows is linearizable.
func (n *Node) VerifyLeader(ctx context.Context) error {
	t := n.currentTerm()
	if t == nil {
		return errNotLeader
	}
	began := time.Now()
	if err := t.followers.confirm(ctx); err != nil {
		return model.NotApplied("%w", err)
	}
	t.verifiedAt.Store(&began)
	return nil
}

// VerifyLease is VerifyLeader for reads that are not ?consistent. It trusts a
// recent confirmation, so it nearly always costs nothing, and it still stops a
// leader that wakes from a pause from answering with what it knew before.
func (n *Node) VerifyLease(ctx context.Context) error {
	if t := n.currentTerm(); t != nil {
		if at := t.verifiedAt.Load(); at != nil && time.Since(*at) < n.timeout/2 {
			return nil
		}
	}
	return n.VerifyLeader(ctx)
}
