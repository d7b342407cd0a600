// Package query stores prepared queries and runs them.
package query

import (
	"context"
	"strings"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// Writer changes prepared queries. It works only on the leader.
type Writer struct {
	Store *state.Store
	Log   state.Log
}

// Create stores a new query, and returns the ID that it gave it.
func (w Writer) Create(ctx context.Context, caller ops.Caller, q *model.PreparedQuery) (string, error) {
	if q.ID != "" {
		return "", model.Invalid("ID must be empty when creating a new prepared query: to change one, PUT it to /v1/query/ID")
	}
	q.ID = model.NewID()
	return q.ID, w.set(ctx, caller, q, 0)
}

// Import stores a query from another cluster under the ID that it had there,
// which its users know it by. Only an ACL manager may choose an ID, since
// knowing one is the right to run the query.
func (w Writer) Import(ctx context.Context, caller ops.Caller, q *model.PreparedQuery) (string, error) {
	if err := caller.Rights.Require(acl.ACL.Write("")); err != nil {
		return "", err
	}
	if !model.IsID(q.ID) {
		return "", model.Invalid("ID %.40q of an imported query is not a UUID", q.ID)
	}
	q.ID = strings.ToLower(q.ID)
	return q.ID, w.set(ctx, caller, q, 0)
}

// Update replaces the query that has an ID.
func (w Writer) Update(ctx context.Context, caller ops.Caller, id string, q *model.PreparedQuery) error {
	return w.withCurrent(caller, id, func(old *model.PreparedQuery) error {
		q.ID = old.ID
		return w.set(ctx, caller, q, old.ModifyIndex)
	})
}

// Delete removes the query that has an ID.
func (w Writer) Delete(ctx context.Context, caller ops.Caller, id string) error {
	return w.withCurrent(caller, id, func(old *model.PreparedQuery) error {
		_, err := w.Log.Apply(ctx, &state.DeleteQuery{ID: old.ID, Replaces: old.ModifyIndex})
		return err
	})
}

// withCurrent authorizes a change against the stored query, and starts over if another change came between.
func (w Writer) withCurrent(caller ops.Caller, id string, change func(old *model.PreparedQuery) error) (err error) {
	const maxAttempts = 16
	for range maxAttempts {
		old := w.Store.View().Query(id)
		if old == nil {
			return model.NotFound("Cannot modify non-existent prepared query: '%.64s'", id)
		}
		if err := mayWrite(caller, old); err != nil {
			return err
		}
		if err = change(old); model.KindOf(err) != model.KindConflict {
			break
		}
	}
	return err
}

func (w Writer) set(ctx context.Context, caller ops.Caller, q *model.PreparedQuery, replaces uint64) error {
	if err := mayWrite(caller, q); err != nil {
		return err
	}
	// Otherwise a caller with no rights could fill the state with queries that never end.
	if !q.IsNamed() && q.Session == "" {
		if err := caller.Rights.Require(acl.Query.Write("")); err != nil {
			return model.Denied("%w: give the query a Name or a Session", err)
		}
	}
	// Keeping the stored token would let its rights be pointed at another service.
	if q.Token == model.HiddenQueryToken {
		return model.Invalid("Bad Token '%s', it looks like a query definition with a redacted token was submitted: give the token's secret, or none", q.Token)
	}
	q.Session = strings.ToLower(q.Session)
	if err := q.Validate(); err != nil {
		return err
	}
	_, err := w.Log.Apply(ctx, &state.SetQuery{Query: q, Replaces: replaces})
	return err
}

func mayWrite(caller ops.Caller, q *model.PreparedQuery) error {
	if !q.IsNamed() {
		return nil
	}
	return caller.Rights.Require(acl.Query.Write(q.Name))
}
