// Package event is the operations on user events.
package event

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// Ring is the cluster's recent events. It runs on servers.
type Ring struct {
	Store  *state.Store
	Log    state.Log
	Tokens ops.Tokens
}

// Fire adds e to the ring, and returns it as it is stored.
func (r Ring) Fire(ctx context.Context, caller ops.Caller, e model.Event) (*model.Event, error) {
	e.ID, e.Version = model.NewID(), 1
	if err := e.Validate(); err != nil {
		return nil, err
	}
	if err := caller.Rights.Require(acl.Event.Write(e.Name)); err != nil {
		return nil, err
	}
	outcome, err := r.Log.Apply(ctx, &state.FireEvent{Event: &e})
	if err != nil {
		return nil, err
	}
	events := outcome.View.Events()
	return events[len(events)-1], nil
}

// Listing is the events that one agent has seen.
type Listing struct {
	Events []*model.Event
	// Index stands for the last event. It is not ordered: it can only be equal or not.
	Index    uint64
	Filtered bool
}

// List returns the events that reached the caller's node, all or those of one
// name. While their index equals seen it waits, until deadline.
func (r Ring) List(ctx context.Context, caller ops.Caller, name string, seen uint64, deadline time.Time) (Listing, error) {
	token, err := r.Tokens.Follow(ctx, caller.Token)
	if err != nil {
		return Listing{}, err
	}
	defer token.Release()
	feed, err := r.Store.Follow(ctx, state.Want{Topic: state.EventsTopic})
	if err != nil {
		return Listing{}, err
	}
	defer feed.Release()
	timeout := time.After(time.Until(deadline))
	for {
		grant, rulesChanged, err := token.Current()
		if err != nil {
			return Listing{}, err
		}
		view, fired := feed.Current()
		listing := list(view, ops.RightsOf(grant.Rights), caller.Node, name)
		if listing.Index != seen {
			return listing, nil
		}
		select {
		case <-fired:
		case <-rulesChanged:
		case <-timeout:
			return listing, nil
		case <-ctx.Done():
			return Listing{}, context.Cause(ctx)
		}
	}
}

func list(view *state.View, rights *ops.Rights, node, name string) Listing {
	events := ops.Keep(view.Events(), func(e *model.Event) bool {
		return (name == "" || e.Name == name) && e.Reaches(node) && rights.Keeps(acl.Event.Read(e.Name))
	})
	listing := Listing{Events: events, Index: 1, Filtered: rights.Filtered()}
	if len(events) > 0 {
		listing.Index = events[len(events)-1].Index()
	}
	return listing
}
