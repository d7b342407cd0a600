package token

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/watch"
)

// downGrace keeps a move to another server from counting as an outage.
const downGrace = 3 * time.Second

// WithDownPolicy applies acl.down_policy to a client's tokens while it has no
// link. With "extend-cache" and "async-cache" that is what tokens does anyway.
func WithDownPolicy(tokens ops.Tokens, policy string, tracker *relay.Tracker) ops.Tokens {
	d := &downPolicy{linked: tokens, tracker: tracker}
	switch policy {
	case "allow":
		d.down.grant.Rights = acl.Compile(true).For("down-policy")
	case "deny":
		d.down.err = model.Denied(`Permission denied: this agent has no link to a server, and its acl.down_policy is "deny"`)
	default:
		return tokens
	}
	return d
}

type downPolicy struct {
	linked  ops.Tokens
	tracker *relay.Tracker
	down    standing
}

// outage reports whether the policy applies now, and else in how long it will if nothing changes.
func outage(position relay.Position) (down bool, in time.Duration) {
	if position.Next != "" {
		return false, 0
	}
	in = downGrace - time.Since(position.Lost)
	return in <= 0, in
}

func (d *downPolicy) applies() bool {
	position, _ := d.tracker.Position()
	down, _ := outage(position)
	return down
}

func (d *downPolicy) Resolve(ctx context.Context, secret string) (ops.Grant, error) {
	if !d.applies() {
		if grant, err := d.linked.Resolve(ctx, secret); !model.IsPassing(err) || !d.applies() {
			return grant, err
		}
	}
	return d.down.now()
}

// Keep does nothing: without a link the policy answers, not the token.
func (*downPolicy) Keep(string, time.Duration) {}

func (d *downPolicy) Follow(ctx context.Context, secret string) (ops.TokenFeed, error) {
	grant, err := d.Resolve(ctx, secret)
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	feed := &downFeed{stop: stop, done: make(chan struct{})}
	feed.value.Set(standing{grant: grant})
	go func() {
		defer close(feed.done)
		for running.Err() == nil {
			if d.applies() {
				d.whileDown(running, &feed.value)
			} else if !d.whileLinked(running, secret, &feed.value) {
				return
			}
		}
	}()
	return feed, nil
}

func (d *downPolicy) whileDown(ctx context.Context, value *watch.Value[standing]) {
	value.Set(d.down)
	for {
		position, moved := d.tracker.Position()
		if position.Next != "" || !d.down.await(ctx, moved) {
			return
		}
	}
}

// whileLinked passes on the token's own rights until an outage. It returns false once the token has ended.
func (d *downPolicy) whileLinked(ctx context.Context, secret string, value *watch.Value[standing]) bool {
	feed, err := d.linked.Follow(ctx, secret)
	if err != nil {
		if model.IsPassing(err) && d.applies() {
			return true
		}
		value.Set(standing{err: err})
		return false
	}
	defer feed.Release()
	for {
		grant, changed, err := feed.Current()
		if value.Set(standing{grant: grant, err: err}); err != nil {
			return false
		}
		position, moved := d.tracker.Position()
		down, in := outage(position)
		if down {
			return true
		}
		var due <-chan time.Time
		if in > 0 {
			due = time.After(in)
		}
		select {
		case <-changed:
		case <-moved:
		case <-due:
		case <-ctx.Done():
			return false
		}
	}
}

// downFeed owns the goroutine that chooses between the token and the policy.
type downFeed struct {
	value watch.Value[standing]
	stop  context.CancelFunc
	done  chan struct{}
}

func (f *downFeed) Current() (ops.Grant, <-chan struct{}, error) {
	current, changed := f.value.Get()
	grant, err := current.now()
	return grant, changed, err
}

func (f *downFeed) Release() {
	f.stop()
	<-f.done
}
