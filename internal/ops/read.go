package ops

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/state"
)

// Read describes one read of the cluster's state.
type Read[T any] struct {
	// Topic covers all that Fetch looks at: the result may change only when the
	// topic's index rises.
	Topic state.Topic
	// Fetch authorizes the read and works out its result, from its arguments
	// alone. An error of model.KindNotFound is an answer like any other, which
	// has an index and can be blocked on.
	Fetch func(*state.View, *Rights) (T, error)
	// Pace, for a costly Fetch on a busy topic, is the least time between two
	// looks at changed data while a query blocks.
	Pace time.Duration
}

// Map returns read with convert applied to its result.
func Map[T, U any](read Read[T], convert func(T) (U, error)) Read[U] {
	return Read[U]{Topic: read.Topic, Pace: read.Pace, Fetch: func(view *state.View, rights *Rights) (U, error) {
		result, err := read.Fetch(view, rights)
		if err != nil {
			var none U
			return none, err
		}
		return convert(result)
	}}
}

// Once runs read on what source holds now. A client then keeps the topic for linger.
func Once[T any](ctx context.Context, source state.Source, caller Caller, linger time.Duration, read Read[T]) (T, error) {
	view, err := source.ViewOf(ctx, state.Want{Topic: read.Topic, Token: caller.Token, Linger: linger})
	if err != nil {
		var none T
		return none, err
	}
	return read.Fetch(view, RightsOf(caller.Rights))
}
