package local

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/state"
)

// follow calls see with each version of topic until ctx ends. After a final
// error, which it passes to fail, it waits for the agent's token to change.
func (c *Config) follow(ctx context.Context, topic state.Topic, see func(*state.View), fail func(error)) {
	backoff := retry.Backoff{Max: time.Second}
	for ctx.Err() == nil {
		tokens, tokensChanged := c.Tokens()
		feed, err := c.Source.Follow(ctx, state.Want{Topic: topic, Token: tokens.Agent})
		switch {
		case err == nil:
			backoff.Reset()
			drain(ctx, feed, tokensChanged, see)
		case model.IsPassing(err) || ctx.Err() != nil:
			backoff.Wait(ctx)
		default:
			fail(err)
			select {
			case <-ctx.Done():
			case <-tokensChanged:
			case <-time.After(maxRefusalDelay): // the token's rules may have changed
			}
		}
	}
}

func drain(ctx context.Context, feed state.Feed, stop <-chan struct{}, see func(*state.View)) {
	defer feed.Release()
	for {
		view, changed := feed.Current()
		see(view)
		select {
		case <-changed:
		case <-stop:
			return
		case <-ctx.Done():
			return
		}
	}
}
