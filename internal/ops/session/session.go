// Package session is the operations on sessions, in whose name locks are held.
package session

import (
	"cmp"
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/leader"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// Manager changes sessions. It runs on the leader.
type Manager struct {
	Store        *state.Store
	Log          state.Log
	Clock        *leader.SessionClock
	VerifyLeader func(context.Context) error
	MinTTL       time.Duration
}

// Create starts s, by default on the caller's node, and returns its ID.
func (m Manager) Create(ctx context.Context, caller ops.Caller, s model.Session) (string, error) {
	s.ID = model.NewID()
	s.Node = cmp.Or(s.Node, caller.Node)
	s.Behavior = cmp.Or(s.Behavior, model.SessionRelease)
	if node := m.Store.View().Node(s.Node); node != nil {
		s.Node = node.Node
	}
	if err := s.Validate(m.MinTTL); err != nil {
		return "", err
	}
	if err := caller.Rights.Require(acl.Session.Write(s.Node)); err != nil {
		return "", err
	}
	if _, err := m.Log.Apply(ctx, &state.CreateSession{Session: &s}); err != nil {
		return "", err
	}
	m.Clock.Renew(&s)
	return s.ID, nil
}

// Destroy ends a session, if it exists.
func (m Manager) Destroy(ctx context.Context, caller ops.Caller, id string) error {
	s := m.Store.View().Session(id)
	if s == nil {
		return m.VerifyLeader(ctx) // a deposed leader might only not have heard of it
	}
	if err := caller.Rights.Require(acl.Session.Write(s.Node)); err != nil {
		return err
	}
	_, err := m.Log.Apply(ctx, &state.EndSessions{IDs: []string{id}})
	return err
}

// Renew gives a session its whole lifetime again.
func (m Manager) Renew(ctx context.Context, caller ops.Caller, id string) (*model.Session, error) {
	// Only the true leader's clock counts, and a renewal writes nothing that would show who that is.
	if err := m.VerifyLeader(ctx); err != nil {
		return nil, err
	}
	if s := m.Store.View().Session(id); s != nil {
		if err := caller.Rights.Require(acl.Session.Write(s.Node)); err != nil {
			return nil, err
		}
		if m.Clock.Renew(s) {
			return s, nil
		}
	}
	return nil, model.NotFound("Session id '%.64s' not found", id)
}

// Info reads one session, as a list of at most one.
func Info(id string) ops.Read[[]*model.Session] {
	return read(func(view *state.View) []*model.Session {
		if s := view.Session(id); s != nil {
			return []*model.Session{s}
		}
		return nil
	})
}

// OfNode reads a node's sessions.
func OfNode(node string) ops.Read[[]*model.Session] {
	return read(func(view *state.View) []*model.Session { return view.NodeSessions(node) })
}

// List reads every session.
func List() ops.Read[[]*model.Session] { return read((*state.View).Sessions) }

func read(list func(*state.View) []*model.Session) ops.Read[[]*model.Session] {
	return ops.Read[[]*model.Session]{Topic: state.SessionsTopic, Fetch: func(view *state.View, rights *ops.Rights) ([]*model.Session, error) {
		return ops.Keep(list(view), func(s *model.Session) bool { return rights.Keeps(acl.Session.Read(s.Node)) }), nil
	}}
}
