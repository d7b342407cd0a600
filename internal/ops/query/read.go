package query

import (
	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// List reads the queries that the caller may see. One without a name is kept
// secret by its ID, so only those who manage ACLs get it in a list.
func List() ops.Read[[]*model.PreparedQuery] {
	return ops.Read[[]*model.PreparedQuery]{Topic: state.QueryDefinitionsTopic, Fetch: func(view *state.View, rights *ops.Rights) ([]*model.PreparedQuery, error) {
		if rights.Allows(acl.ACL.Write("")) {
			return view.Queries(), nil
		}
		visible := []*model.PreparedQuery{}
		for _, q := range view.Queries() {
			if q.IsNamed() && rights.Keeps(acl.Query.Read(q.Name)) {
				visible = append(visible, q.Hidden())
			}
		}
		return visible, nil
	}}
}

// Get reads the query that has an ID.
func Get(id string) ops.Read[*model.PreparedQuery] {
	return ops.Read[*model.PreparedQuery]{Topic: state.QueryDefinitionsTopic, Fetch: func(view *state.View, rights *ops.Rights) (*model.PreparedQuery, error) {
		return shown(view.Query(id), rights)
	}}
}

// Explain reads the query that would run for an ID or a name, with its template filled in.
func Explain(idOrName string) ops.Read[*model.PreparedQuery] {
	return ops.Read[*model.PreparedQuery]{Topic: state.QueryDefinitionsTopic, Fetch: func(view *state.View, rights *ops.Rights) (*model.PreparedQuery, error) {
		q, err := Resolve(view, idOrName)
		if err != nil {
			return nil, err
		}
		return shown(q, rights)
	}}
}

func shown(q *model.PreparedQuery, rights *ops.Rights) (*model.PreparedQuery, error) {
	switch {
	case q == nil:
		return nil, model.ErrQueryNotFound
	case rights.Allows(acl.ACL.Write("")):
		return q, nil
	case q.IsNamed():
		if err := rights.Require(acl.Query.Read(q.Name)); err != nil {
			return nil, err
		}
	}
	return q.Hidden(), nil
}
