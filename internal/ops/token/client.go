package token

import (
	"cmp"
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

// ClientResolver is the ops.Tokens of a client agent. It follows a token in the
// replica for as long as it is in use and alive, and remembers nothing of one
// that does not exist. A new subscription starts as new as the leader, so a
// token that was just made is never refused.
type ClientResolver struct {
	replica  state.Source
	compiler *acl.Compiler
	own      *agenttoken.Store
	tracker  *relay.Tracker
	followed *watch.Group[string, *report] // by secret
}

// report is a standing with the time at which its subscription began.
type report struct {
	standing
	unknown bool // the servers have no such token
	asked   time.Time
	// outdated is closed when the replica has a newer token, and ended when no report will follow.
	outdated, ended <-chan struct{}
}

// NewClientResolver returns the resolver of a client agent. The caller must Close it.
func NewClientResolver(replica state.Source, tracker *relay.Tracker, compiler *acl.Compiler, own *agenttoken.Store) *ClientResolver {
	r := &ClientResolver{replica: replica, compiler: compiler, own: own, tracker: tracker}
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

// Keep implements ops.Tokens.
func (r *ClientResolver) Keep(secret string, linger time.Duration) {
	if linger > model.SubscriptionGrace {
		r.followed.Hold(cmp.Or(secret, model.AnonymousSecret), linger).Release()
	}
}

func (r *ClientResolver) hold(ctx context.Context, secret string) (clientFeed, ops.Grant, error) {
	linger := model.SubscriptionGrace
	if secret == "" || r.own.Is(agenttoken.DNS, secret) || r.own.Is(agenttoken.Default, secret) {
		linger = model.CacheHoldTime // as long as the DNS answers that need it
	}
	began := time.Now()
	for {
		feed := clientFeed{r.followed.Hold(cmp.Or(secret, model.AnonymousSecret), linger)}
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
		if !first.unknown || !first.asked.Before(began) || !retry.Sleep(ctx, time.Millisecond) {
			return feed, ops.Grant{}, err
		}
	}
}

// follow publishes a token's standing until it is gone or nobody holds it.
func (r *ClientResolver) follow(ctx context.Context, secret string, value *watch.Value[*report]) {
	asked, digest := time.Now(), state.SecretDigest(secret)
	// The lingering is ours, so the replica lets go of a dead token at once.
	want := state.Want{Topic: state.TokenTopic(digest), Token: secret, Linger: time.Nanosecond}
	var feed state.Feed
	err := r.tracker.Hold(ctx, true, func(relay.Position) (err error) {
		feed, err = r.replica.Follow(ctx, want)
		return err
	})
	if err != nil {
		value.Set(&report{standing: standing{err: err}, asked: asked})
		return
	}
	defer feed.Release()
	for {
		view, changed := feed.Current()
		current := standingIn(view, digest, r.compiler)
		_, current.err = current.now()
		value.Set(&report{standing: current, unknown: view.TokenByDigest(digest) == nil, asked: asked, outdated: changed, ended: ctx.Done()})
		if current.err != nil || !current.await(ctx, changed) {
			return
		}
	}
}

type clientFeed struct {
	*watch.Holder[string, *report]
}

// first waits for the subscription's first report.
func (f clientFeed) first(ctx context.Context) (*report, error) {
	for {
		latest, changed := f.newest()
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

// newest is Get, but waits out the moment in which a token that has arrived is
// compiled, so that nobody pairs the data that came after it with older rights.
func (f clientFeed) newest() (*report, <-chan struct{}) {
	latest, changed := f.Get()
	for latest != nil && latest.err == nil {
		select {
		case <-latest.outdated:
		default:
			return latest, changed
		}
		select {
		case <-changed:
			latest, changed = f.Get()
		case <-latest.ended:
			return latest, changed
		}
	}
	return latest, changed
}

func (f clientFeed) Current() (ops.Grant, <-chan struct{}, error) {
	latest, changed := f.newest()
	grant, err := latest.now()
	return grant, changed, err
}
