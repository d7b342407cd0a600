package consensus

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

const (
	maxInFlight     = 1024
	maxCommandBytes = 32 << 20 // raft-wal reads back no entry over 64 MiB
	commitTimeout   = 10 * time.Second
)

var (
	errNotLeader = model.ErrNoLeader
	errStopping  = model.NotApplied("No cluster leader: this server is stopping")
	errLeadLost  = model.Unavailable("leadership lost while committing log: the write may or may not have been applied; read before you try it again")
	errNoCommit  = model.Unavailable("timed out committing log: a majority of the servers have not stored the write, which may still be applied; check their logs and disks")
)

// Apply runs cmd on every server, and returns when it is on the disks of a
// majority and in this server's store. Only the leader can do so.
//
// The error is the Outcome's own, or of model.KindNotApplied if the command
// surely was not applied, or of model.KindUnavailable if it may have been.
func (n *Node) Apply(ctx context.Context, cmd state.Command) (state.Outcome, error) {
	began := time.Now()
	encoded, err := state.Encode(cmd, began)
	if err != nil {
		return state.Outcome{}, err
	}
	if size := len(encoded.Data); size > maxCommandBytes {
		return state.Outcome{}, model.TooLarge("the change takes %d bytes, and one Raft entry holds at most %d; split it", size, maxCommandBytes)
	}
	t := n.currentTerm()
	if t == nil {
		return state.Outcome{}, errNotLeader
	}
	if err := n.takeSlots(ctx, t, 1); err != nil {
		return state.Outcome{}, err
	}
	p := &proposal{command: encoded, done: make(chan error, 1)}
	if t.proposals.add(p) {
		go n.send(t)
	}
	if err := awaitCommit(ctx, p.done, time.After(commitTimeout)); err != nil {
		return state.Outcome{}, err
	}
	appliedCount.Inc()
	commitTime.Since(began)
	return p.outcome, p.outcome.Err
}

func outcomeOf(future raft.ApplyFuture) (state.Outcome, error) {
	outcome := future.Response().([]state.Outcome)[0]
	return outcome, outcome.Err
}

// whileLeading runs call, which waits for Raft, if this server leads.
func (n *Node) whileLeading(ctx context.Context, slots int64, call func() error) error {
	t := n.currentTerm()
	if t == nil {
		return errNotLeader
	}
	if err := n.await(ctx, t, slots, call); err != nil {
		return err
	}
	t.followers.announce()
	return nil
}

// await runs call, which waits for one of Raft's futures, and waits for it in
// turn, but for no longer than ctx lasts. A call that takes every slot runs
// alone, and has no time limit.
func (n *Node) await(ctx context.Context, t *term, slots int64, call func() error) error {
	if err := n.takeSlots(ctx, t, slots); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() {
		defer n.slots.Release(slots)
		done <- call()
	}()
	if slots == maxInFlight {
		return awaitCommit(ctx, done, nil)
	}
	return awaitCommit(ctx, done, time.After(commitTimeout))
}

func awaitCommit(ctx context.Context, done <-chan error, limit <-chan time.Time) error {
	select {
	case err := <-done:
		return classify(err)
	case <-limit:
		return errNoCommit
	case <-ctx.Done():
		return model.Unavailable("stopped waiting for a write that may still be applied: %w", ctx.Err())
	}
}

// takeSlots fails unless it gets them within the term.
func (n *Node) takeSlots(ctx context.Context, t *term, slots int64) error {
	if ctx.Err() != nil || !n.slots.TryAcquire(slots) {
		if err := n.queueForSlots(ctx, t, slots); err != nil {
			return err
		}
	}
	if t.ctx.Err() != nil {
		n.slots.Release(slots)
		return errNotLeader
	}
	return nil
}

func (n *Node) queueForSlots(ctx context.Context, t *term, slots int64) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	switch err := n.slots.Acquire(ctx, slots); {
	case err == nil:
		return nil
	case t.ctx.Err() != nil:
		return errNotLeader
	default:
		return model.NotApplied("timed out enqueuing operation: %w", err)
	}
}

// classify says of one of Raft's errors whether the write may have happened.
func classify(err error) error {
	switch {
	case err == nil, model.KindOf(err) != model.KindInternal:
		return err
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return errNotLeader
	case errors.Is(err, raft.ErrLeadershipLost), errors.Is(err, raft.ErrRaftShutdown):
		return errLeadLost
	case errors.Is(err, syscall.ENOSPC): // another program took the reserve since the last reading
		return model.Unavailable("raft apply failed: %s: %w", errDiskFull.Error(), err)
	default:
		return model.Unavailable("raft apply failed: %w", err)
	}
}
