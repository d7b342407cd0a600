package state_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/state/statetest"
)

func newQuery(name string) *model.PreparedQuery {
	return &model.PreparedQuery{ID: model.NewID(), Name: name, Token: "query-secret", Service: api.ServiceQuery{Service: "web"}}
}

func TestAQueryIsChangedOnlyAtTheVersionThatWasAuthorized(t *testing.T) {
	log, q := statetest.NewLog(), newQuery("old")
	log.Must(&state.SetQuery{Query: q})
	first := log.Store.View().Query(q.ID).ModifyIndex
	q.Name = "new"
	log.Must(&state.SetQuery{Query: q, Replaces: first})
	for _, late := range []state.Command{&state.SetQuery{Query: q, Replaces: first}, &state.DeleteQuery{ID: q.ID, Replaces: first}} {
		if _, err := log.Apply(t.Context(), late); model.KindOf(err) != model.KindConflict {
			t.Errorf("%T gave %v", late, err)
		}
	}
	if view := log.Store.View(); view.FindQuery("old") != nil || view.FindQuery("NEW").CreateIndex != first {
		t.Errorf("got %+v", view.Queries())
	}
}

func TestAQuerysTokenStaysOnTheServers(t *testing.T) {
	log := statetest.NewLog()
	log.Must(&state.SetQuery{Query: newQuery("q")})
	stored := func(view *state.View) (string, *state.View) {
		var data bytes.Buffer
		if err := view.Write(&data); err != nil {
			t.Fatal(err)
		}
		text := data.String()
		loaded, err := state.ReadView(&data)
		if err != nil {
			t.Fatal(err)
		}
		return text, loaded
	}
	view := log.Store.View()
	if text, snapshot := stored(view); !strings.Contains(text, "query-secret") || snapshot.FindQuery("q").Token != "query-secret" {
		t.Error("a snapshot lost the token")
	}
	if text, replica := stored(view.Extract(state.QueriesTopic)); strings.Contains(text, "query-secret") || replica.FindQuery("q") == nil {
		t.Error("a replica has the token, or lacks the query")
	}
	if redacted, err := view.ExtractFor(state.QueriesTopic, acl.AllowAll()); err != nil || len(redacted.Queries()) > 0 {
		t.Errorf("a node without the replica got queries, or the error %v", err)
	}
}
