package state

import (
	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
)

type queryTables struct {
	queries          table[*model.PreparedQuery] // ID
	queriesByName    table[*model.PreparedQuery] // name in lower case; the catch-all template's is empty
	queriesBySession table[*model.PreparedQuery] // session, ID
}

var (
	// QueryDefinitionsTopic covers every prepared query. It stays on the servers.
	QueryDefinitionsTopic = Topic{Kind: "query-definitions"}
	// QueriesTopic covers the same, and a replica may hold it: without the queries' tokens.
	QueriesTopic = Topic{Kind: "queries"}
)

func queryArea() area {
	return area{
		commands: []Command{new(SetQuery), new(DeleteQuery)},
		sections: []section{
			newSection("queries", func(v *View) *table[*model.PreparedQuery] { return &v.queries },
				func(tx *txn, _ string, q *model.PreparedQuery) error { tx.indexQuery(q); return nil }),
		},
		topics: map[Kind]topicRule{
			QueriesTopic.Kind: {
				extract: func(from *View, to *txn, _ string) {
					for _, q := range from.queries.scan("") {
						to.putQuery(q.Hidden())
					}
				},
				// Running a query takes no right, only its name or ID. So a node that
				// may not hold them all gets none, and has the leader run each.
				redact: func(extract *txn, _ string, _ *acl.Authorizer) error {
					extract.queryTables = queryTables{}
					return nil
				},
			},
		},
	}
}

// Query returns the prepared query with that ID, or nil.
func (v *View) Query(id string) *model.PreparedQuery { return v.queries.get(fold(id)) }

// Queries returns every prepared query, by ID.
func (v *View) Queries() []*model.PreparedQuery { return v.queries.list("") }

// FindQuery returns the query that answers for an ID or a name: the one that
// has it, or else the template with its longest prefix, or else nil.
func (v *View) FindQuery(idOrName string) *model.PreparedQuery {
	if q := v.Query(idOrName); q != nil {
		return q
	}
	name := fold(idOrName)
	for length := len(name); length >= 0; length-- {
		if q := v.queriesByName.get(name[:length]); q != nil && (q.IsTemplate() || length == len(name)) {
			return q
		}
	}
	return nil
}

// SetQuery stores a valid prepared query. Replaces is the ModifyIndex of the
// version that the caller was allowed to change, or zero for a new query.
type SetQuery struct {
	Query    *model.PreparedQuery
	Replaces uint64
}

func (*SetQuery) name() string { return "query.set" }

func (c *SetQuery) apply(tx *txn) error {
	q := c.Query
	previous, err := tx.takeQuery(q.ID, c.Replaces)
	if err != nil {
		return err
	}
	if q.Session != "" && tx.Session(q.Session) == nil {
		return model.Refused("invalid session %q: a query can only be tied to a live session", q.Session)
	}
	switch taken := q.IsNamed() && tx.queriesByName.get(fold(q.Name)) != nil; {
	case taken && q.Name == "":
		return model.Invalid("a query template with an empty name already exists: there can be only one catch-all")
	case taken:
		return model.Invalid("name '%s' aliases an existing query name: choose another", q.Name)
	case tx.Query(q.Name) != nil:
		return model.Invalid("name '%s' aliases an existing query ID: choose another", q.Name)
	}
	q.Indexes = tx.stamp(previous)
	tx.putQuery(q)
	tx.touch(QueriesTopic, QueryDefinitionsTopic)
	return nil
}

// DeleteQuery removes a prepared query, if its ModifyIndex is still Replaces.
type DeleteQuery struct {
	ID       string
	Replaces uint64
}

func (*DeleteQuery) name() string { return "query.delete" }

func (c *DeleteQuery) apply(tx *txn) error {
	_, err := tx.takeQuery(c.ID, c.Replaces)
	return err
}

// takeQuery removes the expected version of a query, and returns its indexes.
func (tx *txn) takeQuery(id string, expected uint64) (model.Indexes, error) {
	var indexes model.Indexes
	if q := tx.Query(id); q != nil {
		indexes = q.Indexes
		tx.removeQuery(q)
	}
	if indexes.ModifyIndex != expected {
		return indexes, model.Conflict("the prepared query %s changed meanwhile: try again", id)
	}
	return indexes, nil
}

func (tx *txn) putQuery(q *model.PreparedQuery) {
	tx.queries.put(tx, q.ID, q)
	tx.indexQuery(q)
}

func (tx *txn) indexQuery(q *model.PreparedQuery) {
	if q.IsNamed() {
		tx.queriesByName.put(tx, fold(q.Name), q)
	}
	if q.Session != "" {
		tx.queriesBySession.put(tx, compound(q.Session, q.ID), q)
	}
}

func (tx *txn) removeQuery(q *model.PreparedQuery) {
	tx.queries.remove(tx, q.ID)
	if q.IsNamed() {
		tx.queriesByName.remove(tx, fold(q.Name))
	}
	tx.queriesBySession.remove(tx, compound(q.Session, q.ID))
	tx.touch(QueriesTopic, QueryDefinitionsTopic)
}

// removeSessionQueries deletes the prepared queries tied to a session that has ended.
func (tx *txn) removeSessionQueries(session string) {
	for _, q := range tx.queriesBySession.list(compound(session, "")) {
		tx.removeQuery(q)
	}
}
