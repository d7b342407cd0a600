package token

import (
	"context"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/telemetry"
	"github.com/legate-mesh/legate/internal/watch"
)

// cachedTokens bounds the tokens whose rights a server keeps compiled.
const cachedTokens = 16384

var unknownTokens = telemetry.NewCounter("acl.tokens.unknown", "Requests that reached this server with a token that does not exist.")

// ServerResolver is the ops.Tokens of a server. Every answer comes from the
// newest state, so a change counts from the moment that it is applied.
type ServerResolver struct {
	store    *state.Store
	compiler *acl.Compiler
	catchUp  func(context.Context) error
	compiled *lru.Cache[string, standing] // by digest; only tokens that exist
	alarms   *watch.Group[string, error]
}

// NewServerResolver returns the resolver for store. catchUp returns once store
// has all that the leader has. The caller must Close the result.
func NewServerResolver(store *state.Store, compiler *acl.Compiler, catchUp func(context.Context) error) *ServerResolver {
	compiled, _ := lru.New[string, standing](cachedTokens) // fails only for a size below 1
	r := &ServerResolver{store: store, compiler: compiler, catchUp: catchUp, compiled: compiled}
	r.alarms = watch.NewGroup(r.ring)
	return r
}

// Close ends what follows tokens.
func (r *ServerResolver) Close() { r.alarms.Close() }

// Followed returns the number of tokens that are being followed.
func (r *ServerResolver) Followed() int { return r.alarms.Len() }

// lookup returns the token's standing in view, and whether view has the token.
func (r *ServerResolver) lookup(view *state.View, digest string) (standing, bool) {
	if cached, ok := r.compiled.Get(digest); ok && cached.grant.RulesIndex == view.Index(state.TokenTopic(digest)) {
		return cached, true
	}
	current := standingIn(view, digest, r.compiler)
	if view.TokenByDigest(digest) == nil {
		r.compiled.Remove(digest)
		return current, false
	}
	r.compiled.Add(digest, current)
	return current, true
}

// Resolve implements ops.Tokens.
func (r *ServerResolver) Resolve(ctx context.Context, secret string) (ops.Grant, error) {
	return r.resolve(ctx, digestOf(secret))
}

func (r *ServerResolver) resolve(ctx context.Context, digest string) (ops.Grant, error) {
	current, known := r.lookup(r.store.View(), digest)
	if !known {
		// It may have been made a moment ago, and this server not have heard yet.
		if err := r.catchUp(ctx); err != nil {
			return ops.Grant{}, err
		}
		if current, known = r.lookup(r.store.View(), digest); !known {
			unknownTokens.Inc()
		}
	}
	return current.now()
}

// Follow implements ops.Tokens.
func (r *ServerResolver) Follow(ctx context.Context, secret string) (ops.TokenFeed, error) {
	digest := digestOf(secret)
	if _, err := r.resolve(ctx, digest); err != nil {
		return nil, err
	}
	return &serverFeed{Holder: r.alarms.Hold(digest, model.SubscriptionGrace), resolver: r, digest: digest}, nil
}

// Keep implements ops.Tokens. A server has every token anyway.
func (*ServerResolver) Keep(string, time.Duration) {}

// ring wakes a token's followers whenever it changes, and last with the reason that it ended.
func (r *ServerResolver) ring(ctx context.Context, digest string, alarm *watch.Value[error]) {
	changes := r.store.Subscribe(state.TokenTopic(digest))
	defer changes.Release()
	for {
		view, changed := changes.Current()
		current, _ := r.lookup(view, digest)
		_, err := current.now()
		alarm.Set(err)
		if err != nil || !current.await(ctx, changed) {
			return
		}
	}
}

type serverFeed struct {
	*watch.Holder[string, error]
	resolver *ServerResolver
	digest   string
}

// Current looks the token up again, so that a reader woken by its data can
// never pair that data with older rights.
func (f *serverFeed) Current() (ops.Grant, <-chan struct{}, error) {
	ended, changed := f.Get()
	if ended != nil {
		return ops.Grant{}, changed, ended
	}
	current, _ := f.resolver.lookup(f.resolver.store.View(), f.digest)
	grant, err := current.now()
	return grant, changed, err
}
