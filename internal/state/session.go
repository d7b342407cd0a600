package state

import (
	"slices"

	"github.com/legate-mesh/legate/internal/model"
)

type sessionTables struct {
	sessions       table[*model.Session] // ID
	sessionsByNode table[*model.Session] // node, ID
}

// SessionsTopic covers every session.
var SessionsTopic = Topic{Kind: "sessions"}

// sessionCheckType marks a check that stands for a session of a given name: it
// passes while that session lives, and so may start out critical.
const sessionCheckType = "session"

func sessionArea() area {
	return area{
		commands: []Command{new(CreateSession), new(EndSessions)},
		sections: []section{
			newSection("sessions", func(v *View) *table[*model.Session] { return &v.sessions },
				func(tx *txn, _ string, s *model.Session) error {
					tx.sessionsByNode.put(tx, compound(fold(s.Node), s.ID), s)
					return nil
				}),
		},
	}
}

// Session returns the session with that ID, or nil.
func (v *View) Session(id string) *model.Session { return v.sessions.get(id) }

// Sessions returns every session, by ID.
func (v *View) Sessions() []*model.Session { return v.sessions.list("") }

// NodeSessions returns a node's sessions, by ID.
func (v *View) NodeSessions(node string) []*model.Session {
	return v.sessionsByNode.list(compound(fold(node), ""))
}

// CreateSession starts a valid session, if its node and checks are in the
// catalog and none is critical.
type CreateSession struct{ Session *model.Session }

func (*CreateSession) name() string { return "session.create" }

func (c *CreateSession) apply(tx *txn) error {
	s := c.Session
	if tx.Node(s.Node) == nil {
		return model.Refused("Missing node registration: node %q is not in the catalog", s.Node)
	}
	for _, id := range s.CheckIDs() {
		switch check := tx.Check(s.Node, id); {
		case check == nil:
			return model.Refused("Missing check '%s' registration on node %q: register it, or leave it out of the session's checks", id, s.Node)
		case check.Status == model.Critical && check.Type != sessionCheckType:
			return model.Refused("Check '%s' is in critical state, so the session would end at once", id)
		}
	}
	s.Indexes = tx.stamp(model.Indexes{})
	tx.sessions.put(tx, s.ID, s)
	tx.sessionsByNode.put(tx, compound(fold(s.Node), s.ID), s)
	tx.touch(SessionsTopic)
	tx.setSessionChecks(s, model.Passing, "Session '"+s.ID+"' in force")
	return nil
}

// EndSessions ends the sessions that still exist, and frees their locks.
type EndSessions struct{ IDs []string }

func (*EndSessions) name() string { return "session.end" }

func (c *EndSessions) apply(tx *txn) error {
	for _, id := range c.IDs {
		tx.endSession(id)
	}
	return nil
}

func (tx *txn) endSession(id string) {
	s := tx.Session(id)
	if s == nil {
		return
	}
	tx.sessions.remove(tx, id)
	tx.sessionsByNode.remove(tx, compound(fold(s.Node), id))
	tx.touch(SessionsTopic)
	tx.freeKeys(s)
	tx.removeSessionQueries(id)
	tx.setSessionChecks(s, model.Critical, "Session '"+s.ID+"' is invalid")
}

func (tx *txn) endSessions(node string, matches func(*model.Session) bool) {
	for _, s := range tx.NodeSessions(node) {
		if matches(s) {
			tx.endSession(s.ID)
		}
	}
}

func (tx *txn) endSessionsOfCheck(c *model.Check) {
	tx.endSessions(c.Node, func(s *model.Session) bool { return slices.Contains(s.CheckIDs(), c.CheckID) })
}

func (tx *txn) setSessionChecks(s *model.Session, status model.Status, output string) {
	for _, c := range tx.NodeChecks(s.Node) {
		if c.Type == sessionCheckType && c.Definition.Get().SessionName == s.Name {
			next := *c
			next.Status, next.Output = status, output
			_ = tx.putCheck(&next) // it cannot fail: the check's node and service are there
		}
	}
}
