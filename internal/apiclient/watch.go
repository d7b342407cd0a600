package apiclient

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/retry"
)

const (
	blockFor = 5 * time.Minute
	// answerMargin is how long an agent may take beyond the wait: it holds a request through an election.
	answerMargin = 20 * time.Second
	// firstAnswerWithin bounds how long First waits for a cluster that is starting.
	firstAnswerWithin = 30 * time.Second
	// minInterval keeps a value that changes without pause from costing a core.
	minInterval = 20 * time.Millisecond
	// defaultPoll is for answers that cannot block, such as Consul 1.7's list of no intentions.
	defaultPoll = 500 * time.Millisecond
	// maxPassingPause is short enough that a change made just after an outage still lands within a second.
	maxPassingPause = 600 * time.Millisecond
	maxFinalPause   = 5 * time.Second
)

// A Watch keeps up with one value on the agent, by blocking queries. It is not safe for concurrent use.
type Watch[T any] struct {
	// What names the value in the log.
	What string
	// Fetch makes one request with the given options.
	Fetch func(*api.QueryOptions) (T, *api.QueryMeta, error)
	// Publish takes each answer, which may equal the one before.
	Publish func(T)
	// Failed, if set, takes each error that Follow meets.
	Failed func(error)
	// Poll is the pause between answers that carry no index or hash. Default: half a second.
	Poll time.Duration
	Log  *slog.Logger

	index uint64
	hash  string
}

// First gets the value once. It waits for a while for an agent that answers but
// is not ready, and returns any other error at once.
func (w *Watch[T]) First(ctx context.Context) error {
	giveUp := time.Now().Add(firstAnswerWithin)
	backoff := retry.Backoff{Max: maxPassingPause}
	for {
		err := w.fetch(ctx)
		_, unanswered := errors.AsType[*url.Error](err)
		if err == nil || unanswered || isFinal(err) || time.Now().After(giveUp) || !backoff.Wait(ctx) {
			return err
		}
	}
}

// Follow publishes each new value until ctx ends, and then returns nil. It rides
// out every error but an unknown token, which it returns: that token must not
// be sent again. An outage costs one line in the log, and its end another.
func (w *Watch[T]) Follow(ctx context.Context) error {
	passing := retry.Backoff{Max: maxPassingPause}
	final := retry.Backoff{Min: 250 * time.Millisecond, Max: maxFinalPause}
	var failing, refused bool
	for {
		began, index, hash := time.Now(), w.index, w.hash
		err := w.fetch(ctx)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // the error is only the cancellation
		}
		if err != nil && w.Failed != nil {
			w.Failed(err)
		}
		var pause time.Duration
		switch {
		case err == nil:
			if failing {
				w.Log.Info("the agent answers again", "watch", w.What)
			}
			failing, refused = false, false
			passing.Reset()
			final.Reset()
			pause = w.interval(index, hash) - time.Since(began)
		case IsUnknownToken(err):
			return err
		case isFinal(err):
			if !refused {
				w.Log.Warn("the agent refuses a watch; going on with what was last known", "watch", w.What, "error", err)
			}
			failing, refused, pause = true, true, final.Next()
		default:
			if !failing {
				w.Log.Warn("no answer from the agent; going on with what was last known", "watch", w.What, "error", err)
			}
			failing, pause = true, passing.Next()
		}
		if !retry.Sleep(ctx, pause) {
			return nil
		}
	}
}

// interval is the least time between the last request, made at index and hash, and the next.
func (w *Watch[T]) interval(index uint64, hash string) time.Duration {
	switch {
	case w.index != index || w.hash != hash:
		return minInterval
	case w.Poll > 0:
		return w.Poll
	default:
		return defaultPoll
	}
}

func (w *Watch[T]) fetch(ctx context.Context) error {
	options, limit := &api.QueryOptions{}, answerMargin
	if w.index > 0 || w.hash != "" {
		options = &api.QueryOptions{WaitIndex: w.index, WaitHash: w.hash, WaitTime: blockFor}
		limit += blockFor + blockFor/16 // the agent adds up to a sixteenth
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	value, meta, err := w.Fetch(options.WithContext(ctx))
	if err != nil {
		// The agent may come back with other state, in which our index is in the future.
		w.index, w.hash = 0, ""
		return err
	}
	w.index, w.hash = meta.LastIndex, meta.LastContentHash
	w.Publish(value)
	return nil
}
