package token

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/agenttoken"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/watch"
)

// confirmToken asks the leader for the token with a digest. Only the secret
// gives the digest, so any node may ask.
var confirmToken = relay.Call[string, record]{Name: "confirm-token", Repeatable: true}

// ServeClients makes a server answer its clients' questions about tokens while it leads.
func ServeClients(calls *relay.Calls, store *state.Store) {
	confirmToken.Handle(calls, func(_ context.Context, _ relay.Origin, digest string) (record, error) {
		return recordOf(store.View(), digest), nil
	})
}

// ClientResolver is the ops.Tokens of a client agent. It asks the leader about
// a token once, and then follows it in the replica for as long as it is in use
// and alive. It remembers nothing of a token that does not exist.
type ClientResolver struct {
	replica  state.Source
	compiler *acl.Compiler
	own      *agenttoken.Store
	confirm  func(ctx context.Context, digest string) (record, error)
	followed *watch.Group[string, *report]
}

// report is a standing with the time at which its subscription began.
type report struct {
	standing
	asked time.Time
}

// NewClientResolver returns the resolver of a client agent. The caller must Close it.
func NewClientResolver(replica state.Source, calls *relay.Calls, tracker *relay.Tracker, compiler *acl.Compiler, own *agenttoken.Store) *ClientResolver {
	return newClientResolver(replica, tracker, compiler, own, func(ctx context.Context, digest string) (record, error) {
		return confirmToken.Do(ctx, calls, digest)
	})
}

func newClientResolver(replica state.Source, tracker *relay.Tracker, compiler *acl.Compiler, own *agenttoken.Store,
	confirm func(context.Context, string) (record, error),
) *ClientResolver {
	r := &ClientResolver{replica: replica, compiler: compiler, own: own, confirm: confirm}
	r.followed = watch.NewGroup(r.follow)
	// What is dropped during an outage could not be learnt again.
	r.followed.Keep = func(*report) bool {
		position, _ := tracker.Position()
		return !position.KnownLeader()
	}
	return r
}

// Close ends what follows tokens.
func (r *ClientResolver) Close() { r.followed.Close() }

// Followed returns the number of tokens that are being followed.
func (r *ClientResolver) Followed() int { return r.followed.Len() }

// Resolve implements ops.Tokens.
func (r *ClientResolver) Resolve(ctx context.Context, secret string) (ops.Grant, error) {
	feed, grant, err := r.hold(ctx, secret)
	if err == nil {
		feed.Release()
	}
	return grant, err
}

// Follow implements ops.Tokens.
func (r *ClientResolver) Follow(ctx context.Context, secret string) (ops.TokenFeed, error) {
	feed, _, err := r.hold(ctx, secret)
	if err != nil {
		return nil, err
	}
	return feed, nil
}

func (r *ClientResolver) hold(ctx context.Context, secret string) (clientFeed, ops.Grant, error) {
	linger := model.SubscriptionGrace
	if secret == "" || r.own.Is(agenttoken.DNS, secret) || r.own.Is(agenttoken.Default, secret) {
		linger = model.CacheHoldTime // as long as the DNS answers that need it
	}
	digest, began := digestOf(secret), time.Now()
	for {
		feed := clientFeed{r.followed.Hold(digest, linger)}
		first, err := feed.first(ctx)
		if err != nil {
			feed.Release()
			return feed, ops.Grant{}, err
		}
		grant, err := first.now()
		if err == nil {
			return feed, grant, nil
		}
		feed.Release()
		// A refusal that was asked for before this call may be older than the
		// token. Its subscription is ending, and the next one starts after began.
		known := first.grant.Rights != nil
		if known || model.IsPassing(err) || !first.asked.Before(began) || !retry.Sleep(ctx, time.Millisecond) {
			return feed, ops.Grant{}, err
		}
	}
}

// follow publishes a token's standing until it is gone or nobody holds it.
func (r *ClientResolver) follow(ctx context.Context, digest string, value *watch.Value[*report]) {
	asked := time.Now()
	var current standing
	publish := func(next standing) (alive bool) {
		_, next.err = next.now()
		current = next
		value.Set(&report{standing: next, asked: asked})
		return next.err == nil
	}
	known, err := r.confirm(ctx, digest)
	if err != nil {
		publish(standing{err: err})
		return
	}
	if !publish(known.standing(r.compiler)) {
		return
	}

	topic := state.TokenTopic(digest)
	feed := r.subscribe(ctx, topic, current.expires)
	if feed == nil {
		publish(current)
		return
	}
	defer feed.Release()
	for caughtUp := false; ; {
		view, changed := feed.Current()
		// At first our server may be behind the leader that confirmed the token.
		index := view.Index(topic)
		caughtUp = caughtUp || index >= known.Index
		alive := true
		if _, err := current.now(); caughtUp && index != known.Index {
			known = recordOf(view, digest)
			alive = publish(known.standing(r.compiler))
		} else if err != nil {
			alive = publish(current)
		}
		if !alive || !current.await(ctx, changed) {
			return
		}
	}
}

// subscribe waits out a lost link. It returns nil if ctx ends or the token expires first.
func (r *ClientResolver) subscribe(ctx context.Context, topic state.Topic, expires *time.Time) state.Feed {
	if expires != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, *expires)
		defer cancel()
	}
	for backoff := (retry.Backoff{Max: 500 * time.Millisecond}); ; {
		// The lingering is ours, so the replica lets go of a dead token at once.
		if feed, err := r.replica.Follow(ctx, state.Want{Topic: topic, Linger: time.Nanosecond}); err == nil {
			return feed
		}
		if !backoff.Wait(ctx) {
			return nil
		}
	}
}

type clientFeed struct {
	*watch.Holder[string, *report]
}

// first waits for the subscription's first report.
func (f clientFeed) first(ctx context.Context) (*report, error) {
	for {
		latest, changed := f.Get()
		if latest != nil {
			return latest, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (f clientFeed) Current() (ops.Grant, <-chan struct{}, error) {
	latest, changed := f.Get()
	grant, err := latest.now()
	return grant, changed, err
}
