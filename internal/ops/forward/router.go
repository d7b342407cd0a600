package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/tunnel"
)

const (
	// quietLink is the silence after which a link may be one that its node has given up. A live one is pinged each second.
	quietLink = 1500 * time.Millisecond
	// peerTimeout bounds a question to another server.
	peerTimeout = time.Second
)

// Links is a server's links.
type Links interface {
	// LinkTo returns the link with the agent that has a node ID, or nil.
	LinkTo(id string) *link.Session
	PeerLinks() []*link.Session
}

// Router is a server's part: it turns a call into an order, and finds the way
// to the target. It needs no leader.
type Router struct {
	NodeID string
	Store  *state.Store
	Tokens ops.Tokens
	Links  Links
	Gate   *Gate
	// CatchUp makes the store as new as the leader's.
	CatchUp func(context.Context) error

	hops hops
}

func (r *Router) open(ctx context.Context, call *Call) (*Tunnel, error) {
	ctx, cancel := context.WithTimeout(ctx, routeTimeout)
	defer cancel()
	feed, err := r.Tokens.Follow(ctx, call.Token)
	if err != nil {
		return nil, err
	}
	t, order, err := r.route(ctx, call, feed)
	if err != nil {
		feed.Release()
		return nil, err
	}
	t.hold(feed.Release)
	t.while(func() (<-chan struct{}, error) {
		grant, changed, err := feed.Current()
		if err != nil {
			return nil, errors.New("permission denied: the ACL token was deleted, or has expired")
		}
		if err := order.stillHeld(grant.Rights, t.NeedsNode); err != nil {
			return nil, fmt.Errorf("the ACL token's rules have changed: %w", err)
		}
		return changed, nil
	})
	return t, nil
}

// route tries each place that the call may go to. For a patient call it goes on
// while one of them is a live node that is between two links.
func (r *Router) route(ctx context.Context, call *Call, feed ops.TokenFeed) (*Tunnel, Order, error) {
	giveUp := time.Now().Add(relinkWait)
	backoff := retry.Backoff{Min: 20 * time.Millisecond, Max: 250 * time.Millisecond}
	for {
		places, err := r.places(ctx, call, feed)
		if err != nil {
			return nil, Order{}, err
		}
		var first error
		expected := false
		for _, p := range places {
			t, err := r.reach(ctx, call, p)
			if err == nil {
				return t, p.Order, nil
			}
			first = cmp.Or(first, err)
			expected = expected || p.alive && tunnel.FaultOf(err) == tunnel.Offline
		}
		if !expected || !call.Request.Patient || time.Now().After(giveUp) || !backoff.Wait(ctx) {
			return nil, Order{}, first
		}
	}
}

func (r *Router) places(ctx context.Context, call *Call, feed ops.TokenFeed) ([]place, error) {
	grant, _, err := feed.Current()
	if err != nil {
		return nil, err
	}
	call.Accessor = grant.Rights.Accessor()
	places, err := plan(r.Store.View(), grant.Rights, call.Request)
	if tunnel.FaultOf(err) == tunnel.NoTarget {
		// The caller may have just made it, through another server.
		ctx, cancel := context.WithTimeout(ctx, peerTimeout)
		defer cancel()
		if r.CatchUp(ctx) == nil {
			return plan(r.Store.View(), grant.Rights, call.Request)
		}
	}
	return places, err
}

func (r *Router) reach(ctx context.Context, call *Call, p place) (*Tunnel, error) {
	ordered := *call
	ordered.Token, ordered.Order = "", &p.Order
	return r.deliver(ctx, &ordered, func(id string) *link.Session { return r.wayTo(ctx, id) })
}

// deliver hands an order to this server's own gate, or else sends it over the link that find gives.
func (r *Router) deliver(ctx context.Context, call *Call, find func(nodeID string) *link.Session) (*Tunnel, error) {
	if call.Order.NodeID == r.NodeID {
		return r.Gate.open(ctx, call)
	}
	if way := find(call.Order.NodeID); way != nil {
		if t, err := r.hops.pass(ctx, way, call); !errors.Is(err, errNoAnswer) {
			return t, err
		}
	}
	return nil, tunnel.Refuse(tunnel.Offline, "%q has no link to a server; check that its agent runs and can reach the servers or the ingress (legate members), or use -wait", call.Order.Node)
}

func (r *Router) sighting(nodeID string) sighting {
	if session := r.Links.LinkTo(nodeID); session != nil {
		return sighting{Linked: true, Silence: time.Since(session.LastHeard())}
	}
	return sighting{}
}

// wayTo returns the link with a node, or the one to the server that has it, or
// nil. An old link can linger behind an ingress, so the one last heard wins.
func (r *Router) wayTo(ctx context.Context, nodeID string) *link.Session {
	type way struct {
		sighting
		over *link.Session
	}
	best := way{r.sighting(nodeID), r.Links.LinkTo(nodeID)}
	fresh := func() bool { return best.over != nil && best.Silence < quietLink }
	if fresh() {
		return best.over
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel() // which ends the questions that are still out
	peers := r.Links.PeerLinks()
	ways := make(chan way, len(peers))
	for _, peer := range peers {
		go func() {
			stream, seen, err := ask[sighting](ctx, peer, message{Find: nodeID})
			if err == nil {
				_ = stream.Close()
			}
			ways <- way{seen, peer}
		}()
	}
	for left := len(peers); left > 0 && !fresh(); left-- {
		select {
		case w := <-ways:
			if w.Linked && (best.over == nil || w.Silence < best.Silence) {
				best = w
			}
		case <-ctx.Done():
			return best.over
		}
	}
	return best.over
}
