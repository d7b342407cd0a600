package query

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// maxName is far more than DNS can carry, and bounds the search for a template.
const maxName = 4 << 10

// Resolve returns the query that runs for an ID or a name. view answers for state.QueriesTopic.
func Resolve(view *state.View, idOrName string) (*model.PreparedQuery, error) {
	if len(idOrName) > maxName {
		return nil, model.Invalid("The query's name is longer than the fixed limit of %d bytes", maxName)
	}
	q := view.FindQuery(idOrName)
	switch {
	case q == nil:
		return nil, model.ErrQueryNotFound
	case q.IsTemplate() && strings.EqualFold(q.ID, idOrName):
		return nil, model.Invalid("prepared query templates can only be resolved up by name, not by ID")
	}
	rendered, err := q.Render(idOrName)
	if err != nil {
		return nil, model.Invalid("%w", err)
	}
	return rendered, nil
}

// Options changes one run of a query.
type Options struct {
	Near    string     // in place of the query's own
	Client  netip.Addr // what Near = "_ip" stands for
	Connect bool       // mesh instances, even if the query does not ask for them
	Limit   int        // zero for all
	Linger  time.Duration
}

// Result is what a run of a query found.
type Result struct {
	Instances []model.Instance
	Index     uint64 // of the service
	Filtered  bool   // the caller's token hid something
}

// Runner runs queries.
type Runner struct {
	Source state.Source
	Tokens ops.Tokens
}

// Run returns a resolved query's instances in random order, those on the
// nearest node first. Anyone who knows a query may run it: what they get is
// decided by its own token if it has one, and otherwise by theirs.
func (r Runner) Run(ctx context.Context, caller ops.Caller, q *model.PreparedQuery, o Options) (Result, error) {
	if q.Token != "" {
		grant, err := r.Tokens.Resolve(ctx, q.Token)
		if err != nil {
			return Result{}, model.Errorf(model.KindOf(err), "the prepared query's own token: %w", err)
		}
		caller.Token, caller.Grant = q.Token, grant
	}
	name, topic, list := q.Service.Service, state.ServiceTopic, (*state.View).Instances
	if q.Service.Connect || o.Connect {
		topic, list = state.MeshServiceTopic, (*state.View).MeshInstances
	}
	view, err := r.Source.ViewOf(ctx, state.Want{Topic: topic(name), Token: caller.Token, Linger: o.Linger})
	if err != nil {
		return Result{}, err
	}
	rights := ops.RightsOf(caller.Rights)
	found := ops.Keep(list(view, name), func(i model.Instance) bool {
		return q.Admits(i) && rights.Keeps(acl.Service.Read(name), acl.Service.Read(i.Service.Service), acl.Node.Read(i.Node.Node))
	})
	rand.Shuffle(len(found), func(a, b int) { found[a], found[b] = found[b], found[a] })
	if o.Near == "" {
		o.Near = q.Service.Near
	}
	putFirst(found, nearTest(o.Near, caller.Node, o.Client))
	if o.Limit > 0 {
		found = found[:min(len(found), o.Limit)]
	}
	return Result{Instances: found, Index: view.Index(topic(name)), Filtered: rights.Filtered() && q.Token == ""}, nil
}

// nearTest returns the test for the node that near names. With no network
// coordinates, that node is the only one known to be closer than the rest.
func nearTest(near, agent string, client netip.Addr) func(*model.Node) bool {
	switch near {
	case "_ip":
		return func(n *model.Node) bool {
			ip, err := netip.ParseAddr(n.Address)
			return err == nil && ip == client
		}
	case "_agent":
		near = agent
	}
	return func(n *model.Node) bool { return strings.EqualFold(n.Node, near) }
}

func putFirst(instances []model.Instance, isNear func(*model.Node) bool) {
	next := 0
	for i := range instances {
		if isNear(instances[i].Node) {
			instances[next], instances[i] = instances[i], instances[next]
			next++
		}
	}
}
