package connect

import (
	"cmp"
	"context"
	"net"
	"strconv"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/balance"
	"github.com/legate-mesh/legate/internal/watch"
)

// queryInterval is how often a prepared query is run again: it cannot block.
const queryInterval = 2 * time.Second

// A Target is what to call: a service, or what a prepared query finds.
type Target struct {
	// Name is the service's or, with Query, the prepared query's name or ID.
	Name  string
	Query bool
	// Datacenter is the agent's own if it is empty.
	Datacenter string
	// Filter and OnlyPassing narrow a service to a subset, as in a service-resolver.
	// They do not apply to a Query.
	Filter      string
	OnlyPassing bool
}

func (t Target) String() string {
	text := strconv.Quote(t.Name)
	if t.Query {
		text = "query " + text
	}
	if t.Datacenter != "" {
		text += " in " + strconv.Quote(t.Datacenter)
	}
	if t.Filter != "" {
		text += " where " + strconv.Quote(t.Filter)
	}
	return text
}

// discovery is what is known of a target: its instances once the agent has
// answered, and until then why it has not. The zero value means that the first
// request is still out.
type discovery struct {
	instances []Instance
	pool      *balance.Pool[Instance] // of the instances
	err       error
}

// discover keeps a target's instances current for as long as somebody holds them.
func (s *Service) discover(held context.Context, target Target, value *watch.Value[discovery]) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	defer context.AfterFunc(held, cancel)()

	pool := new(balance.Pool[Instance])
	var answered, stale bool
	w := &apiclient.Watch[[]instance]{
		What: "instances of " + target.String(),
		Log:  s.log,
		Fetch: func(q *api.QueryOptions) ([]instance, *api.QueryMeta, error) {
			q.Datacenter, q.AllowStale = target.Datacenter, stale
			return s.fetchInstances(target, q)
		},
		Publish: func(found []instance) {
			instances := make([]Instance, len(found))
			for i, at := range found {
				instances[i] = Instance{at}
			}
			pool.Update(instances)
			answered, stale = true, false
			value.Set(discovery{instances: instances, pool: pool})
		},
		Failed: func(err error) {
			if !answered {
				// With nothing held, an agent's old knowledge beats none. Later it could undo newer knowledge.
				stale = true
				value.Set(discovery{err: err})
			}
		},
	}
	if target.Query {
		w.Poll = queryInterval
	}
	s.follow(ctx, w)
}

func (s *Service) fetchInstances(target Target, q *api.QueryOptions) ([]instance, *api.QueryMeta, error) {
	if !target.Query {
		// By default an instance with a warning takes traffic, at its weight for that.
		q.Filter = target.Filter
		entries, meta, err := s.client.Health().Connect(target.Name, "", target.OnlyPassing, q)
		return instancesOf(target.Name, entries), meta, err
	}
	q.Connect = true
	result, _, err := s.client.PreparedQuery().Execute(target.Name, q)
	if err != nil {
		return nil, nil, err
	}
	entries := make([]*api.ServiceEntry, len(result.Nodes))
	for i := range result.Nodes {
		entries[i] = &result.Nodes[i]
	}
	return instancesOf(result.Service, entries), &api.QueryMeta{}, nil
}

func instancesOf(service string, entries []*api.ServiceEntry) []instance {
	var instances []instance
	for _, entry := range entries {
		if weight := weightOf(entry); weight > 0 {
			instances = append(instances, instance{
				node:       entry.Node.Node,
				id:         entry.Service.ID,
				address:    net.JoinHostPort(cmp.Or(entry.Service.Address, entry.Node.Address), strconv.Itoa(entry.Service.Port)),
				service:    service,
				datacenter: entry.Node.Datacenter,
				weight:     weight,
			})
		}
	}
	return instances
}

// weightOf is 0 for an instance that should get no traffic.
func weightOf(entry *api.ServiceEntry) int {
	if entry.Node == nil || entry.Service == nil {
		return 0
	}
	weights := cmp.Or(entry.Service.Weights, api.AgentWeights{Passing: 1, Warning: 1})
	switch entry.Checks.AggregatedStatus() {
	case api.HealthPassing:
		return weights.Passing
	case api.HealthWarning:
		return weights.Warning
	default:
		return 0
	}
}
