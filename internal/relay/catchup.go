package relay

import (
	"context"
	"sync/atomic"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// appliedIndex asks the leader for the index of the last command that it applied.
var appliedIndex = Call[struct{}, uint64]{Name: "applied-index", Repeatable: true}

// Barrier lets a follower read what the leader could.
type Barrier struct {
	calls       *Calls
	waitApplied func(context.Context, uint64) error

	// Callers take turns, and those who waited through a whole round share its result.
	turn     chan struct{}
	started  atomic.Uint64
	finished uint64
	result   error
}

// NewBarrier returns the Barrier of the server with store. waitApplied returns
// once the store has the command at an index.
func NewBarrier(calls *Calls, store *state.Store, waitApplied func(context.Context, uint64) error) *Barrier {
	appliedIndex.Handle(calls, func(context.Context, Origin, struct{}) (uint64, error) {
		return store.View().Applied(), nil
	})
	return &Barrier{calls: calls, waitApplied: waitApplied, turn: make(chan struct{}, 1)}
}

// CatchUp returns once this server's store has every write that was
// acknowledged before the call. With no leader it fails at once.
func (b *Barrier) CatchUp(ctx context.Context) error {
	position, _ := b.calls.relay.Position()
	if position.Leading() {
		return nil
	}
	needed := b.started.Load() + 1
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if b.finished >= needed {
		return b.result
	}
	round := b.started.Add(1)
	err := b.round(ctx)
	if ctx.Err() == nil {
		b.finished, b.result = round, err
	}
	return err
}

func (b *Barrier) round(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, b.calls.relay.holdTime)
	defer cancel()
	index, err := appliedIndex.Try(ctx, b.calls, struct{}{})
	if err != nil {
		return err
	}
	if err := b.waitApplied(ctx, index); err != nil {
		return model.NotApplied("%w: this server is far behind: %w", model.ErrNoLeader, err)
	}
	return nil
}
