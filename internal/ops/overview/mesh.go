package overview

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/intention"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/catalog"
	"github.com/legate-mesh/legate/internal/state"
)

// Mesh is services and the calls between them. An edge may end at a name that is not registered.
type Mesh struct {
	Services []Service
	Edges    []Edge
}

// Edge is a call that a sidecar's upstream or an intention names.
type Edge struct {
	Source, Destination string
	Verdict             Verdict
}

// Verdict is what the intentions say of an edge.
type Verdict string

// The verdicts.
const (
	Allowed    Verdict = "allowed"
	Denied     Verdict = "denied"
	PerRequest Verdict = "per-request"
)

// ServiceDetail is a service's instances, and its part of the mesh.
type ServiceDetail struct {
	Instances []model.Instance
	Sidecars  []model.Instance
	Mesh      Mesh
}

// Mapper draws the mesh.
type Mapper struct {
	// DefaultAllow decides where no intention applies.
	DefaultAllow bool
}

// Mesh reads the whole mesh.
func (m Mapper) Mesh() ops.Read[Mesh] {
	return ops.Read[Mesh]{Topic: state.OverviewTopic, Pace: pace, Fetch: func(view *state.View, rights *ops.Rights) (Mesh, error) {
		return m.draw(view, rights), nil
	}}
}

// Service reads the service with that name, with those that it calls or is called by.
func (m Mapper) Service(name string) ops.Read[ServiceDetail] {
	return ops.Read[ServiceDetail]{Topic: state.OverviewTopic, Pace: pace, Fetch: func(view *state.View, rights *ops.Rights) (ServiceDetail, error) {
		instances, err := catalog.Instances(catalog.Selection{Service: name}).Fetch(view, rights)
		reachable, meshErr := catalog.Instances(catalog.Selection{Service: name, Reach: catalog.ViaMesh}).Fetch(view, rights)
		sidecars := ops.Keep(reachable, func(i model.Instance) bool { return i.Service.Kind == api.ServiceKindConnectProxy })
		return ServiceDetail{instances, sidecars, m.draw(view, rights).around(name)}, cmp.Or(err, meshErr)
	}}
}

func (m Mapper) draw(view *state.View, rights *ops.Rights) Mesh {
	nodes := readableNodes(view, rights)
	edges := slices.Concat(upstreamEdges(nodes), intentionEdges(view, rights))
	slices.SortFunc(edges, func(a, b Edge) int {
		return cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.Destination, b.Destination))
	})
	// A verdict takes service:read on the destination, as the intentions' check route does.
	edges = ops.Keep(slices.Compact(edges), func(e Edge) bool {
		return rights.Keeps(acl.Service.Read(e.Source), acl.Service.Read(e.Destination))
	})
	for i, e := range edges {
		edges[i].Verdict = m.verdict(view.IntentionRule(e.Source, e.Destination))
	}
	return Mesh{Services: summarize(nodes), Edges: edges}
}

func (m Mapper) verdict(rule *intention.Rule) Verdict {
	switch {
	case rule.PerRequest():
		return PerRequest
	case rule.AllowsConnection(m.DefaultAllow):
		return Allowed
	}
	return Denied
}

func upstreamEdges(nodes []NodeDetail) (edges []Edge) {
	for _, node := range nodes {
		for _, service := range node.Services {
			for _, upstream := range service.Proxy.Upstreams {
				if source := service.MeshName(); source != "" && upstream.DestinationType != api.UpstreamDestTypePreparedQuery {
					edges = append(edges, Edge{Source: source, Destination: upstream.DestinationName})
				}
			}
		}
	}
	return edges
}

// intentionEdges leaves wildcards out: they would join every pair.
func intentionEdges(view *state.View, rights *ops.Rights) (edges []Edge) {
	for _, i := range view.Intentions() {
		exact := intention.IsLocal(i) && i.SourceName != intention.Wildcard && i.DestinationName != intention.Wildcard
		if exact && (rights.Allows(acl.Intention.Read(i.SourceName)) || rights.Keeps(acl.Intention.Read(i.DestinationName))) {
			edges = append(edges, Edge{Source: i.SourceName, Destination: i.DestinationName})
		}
	}
	return edges
}

// around returns the edges that touch a service, and the services at their ends.
func (m Mesh) around(name string) Mesh {
	edges := ops.Keep(m.Edges, func(e Edge) bool { return strings.EqualFold(e.Source, name) || strings.EqualFold(e.Destination, name) })
	near := make(map[string]bool)
	for _, e := range edges {
		near[e.Source], near[e.Destination] = true, true
	}
	return Mesh{Services: ops.Keep(m.Services, func(s Service) bool { return near[s.Name] || strings.EqualFold(s.Name, name) }), Edges: edges}
}
