package ca

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/leaf"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/pki"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/state"
)

// Leaves gives this agent's callers the certificates of their services.
type Leaves struct {
	source state.Source
	tokens ops.Tokens
	relay  *relay.Relay
	calls  *relay.Calls
	cache  *leaf.Cache
}

// NewLeaves returns an agent's Leaves. They need no closing.
func NewLeaves(source state.Source, tokens ops.Tokens, way *relay.Relay, calls *relay.Calls) *Leaves {
	return &Leaves{source: source, tokens: tokens, relay: way, calls: calls, cache: leaf.NewCache()}
}

// LeafQuery asks for a service's leaf.
type LeafQuery struct {
	Service string
	Token   string
	// After and Until make the query wait for a leaf with a higher index, up to
	// that time. The zero Until waits for as long as the context lasts.
	After uint64
	Until time.Time
}

// Get returns the service's leaf, and whether the agent had it already. It
// renews the leaf with the caller's token while it waits, and fails as soon as
// that token may no longer write the service.
func (l *Leaves) Get(ctx context.Context, q LeafQuery) (found *leaf.Leaf, held bool, err error) {
	if err := pki.ValidateServiceName(q.Service); err != nil {
		return nil, false, err
	}
	token, err := l.tokens.Follow(ctx, q.Token)
	if err != nil {
		return nil, false, err
	}
	defer token.Release()
	held = true
	found, err = l.await(ctx, q.Until, leaf.Request{
		Name:  q.Service,
		Holds: q.After,
		Sign: func(ctx context.Context, publicKey []byte) (model.SignedLeaf, error) {
			held = false
			return signService.Do(ctx, l.calls, model.SignRequest{Service: q.Service, PublicKey: publicKey, Token: q.Token})
		},
	}, func() (<-chan struct{}, error) {
		grant, changed, err := token.Current()
		if err != nil {
			return nil, err
		}
		return changed, grant.Rights.Require(acl.Service.Write(q.Service))
	})
	return found, held, err
}

// await returns a leaf that is newer than request.Holds, or at until the present
// one. authorize is asked first, and again when the channel that it gave is closed.
func (l *Leaves) await(ctx context.Context, until time.Time, request leaf.Request, authorize func() (<-chan struct{}, error)) (*leaf.Leaf, error) {
	roots, err := l.followRoots(ctx)
	if err != nil {
		return nil, err
	}
	defer roots.Release()
	for {
		rightsChanged, err := authorize()
		if err != nil {
			return nil, err
		}
		view, rootsChanged := roots.Current()
		if request.Roots = rootsOf(view); request.Roots.Disabled {
			return nil, model.ErrMeshOff
		}
		found, due, err := l.cache.Get(ctx, request)
		if err != nil || found.Index > request.Holds || !until.IsZero() && !time.Now().Before(until) {
			return found, err
		}
		if !until.IsZero() && until.Before(due) {
			due = until
		}
		select {
		case <-time.After(min(time.Until(due), longestSleep)):
		case <-found.Replaced():
		case <-rootsChanged:
		case <-rightsChanged:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// followRoots waits out a start or an election if the agent does not hold the roots.
func (l *Leaves) followRoots(ctx context.Context) (feed state.Feed, err error) {
	err = l.relay.Hold(ctx, true, func(relay.Position) error {
		feed, err = l.source.Follow(ctx, state.Want{Topic: state.RootsTopic})
		return err
	})
	return feed, err
}
