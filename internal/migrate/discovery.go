package migrate

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
)

// queries covers prepared queries. They keep their IDs, by which their users may run them.
func (m *importer) queries() kind[api.PreparedQueryDefinition] {
	type query = api.PreparedQueryDefinition
	return kind[query]{
		name: "prepared queries",
		list: func(ctx context.Context, s side) (map[string]query, error) {
			queries, err := get[[]query](ctx, s, "/v1/query", "")
			return byName(queries, func(q query) string { return cmp.Or(strings.ToLower(q.Name), q.ID) }), err
		},
		same: sameJSON[query],
		vet: func(q query, _ *query) (string, error) {
			switch {
			case q.Session != "":
				return "", cannot("it lasts only as long as a session of the source: have its owner make it again")
			case q.Token == hidden:
				return "", cannot("the source hides its token: give -from-token a token with acl:write")
			}
			return "", nil
		},
		write: func(ctx context.Context, c change[query]) error {
			if c.existing != nil && c.existing.ID == c.source.ID {
				return put(ctx, m.to, "/v1/query", c.source.ID, c.source)
			}
			if c.existing != nil {
				if err := m.to.remove(ctx, "/v1/query/"+c.existing.ID); err != nil {
					return err
				}
			}
			return send(ctx, m.to, http.MethodPost, "/v1/query", "import", c.source)
		},
	}
}

// catalogItem is a node or a service, with its own checks.
type catalogItem struct {
	api.CatalogRegistration
	hasAgent bool // an agent runs on the node, and registers all that is on it
}

// listNodes returns the nodes of s, and the checks of each node's services.
func listNodes(ctx context.Context, s side) (map[string]catalogItem, map[[2]string]api.HealthChecks, error) {
	nodes, err := get[[]api.Node](ctx, s, "/v1/catalog/nodes", "")
	if err != nil {
		return nil, nil, err
	}
	all, err := get[api.HealthChecks](ctx, s, "/v1/health/state/any", "")
	checks := make(map[[2]string]api.HealthChecks)
	for _, c := range all {
		c.CreateIndex, c.ModifyIndex, c.ServiceName, c.ServiceTags = 0, 0, "", nil
		checks[[2]string{c.Node, c.ServiceID}] = append(checks[[2]string{c.Node, c.ServiceID}], c)
	}
	items := make(map[string]catalogItem, len(nodes))
	for _, n := range nodes {
		own := checks[[2]string{n.Node, ""}]
		items[strings.ToLower(n.Node)] = catalogItem{
			CatalogRegistration: api.CatalogRegistration{
				ID: n.ID, Node: n.Node, Address: n.Address, TaggedAddresses: n.TaggedAddresses, NodeMeta: n.Meta, Locality: n.Locality, Checks: own,
			},
			hasAgent: slices.ContainsFunc(own, func(c *api.HealthCheck) bool { return c.CheckID == model.NodeAliveCheck }),
		}
	}
	return items, checks, err
}

// sameItem reports whether existing holds all that source does. It may have more checks.
func sameItem(source, existing catalogItem) bool {
	for _, want := range source.Checks {
		if !slices.ContainsFunc(existing.Checks, func(got *api.HealthCheck) bool {
			a, b := *want, *got
			a.Type, b.Type = "", "" // only newer versions work it out
			return a.Status == b.Status && sameJSON(&a, &b)
		}) {
			return false
		}
	}
	source.Checks, existing.Checks = nil, nil
	return sameJSON(source.CatalogRegistration, existing.CatalogRegistration)
}

var errAgentsNode = cannot("an agent of the destination has this node's name: rename one of them")

func (m *importer) register(ctx context.Context, c change[catalogItem]) error {
	return send(ctx, m.to, http.MethodPut, "/v1/catalog/register", "", c.source.CatalogRegistration)
}

// externalNodes covers the nodes on which no agent runs.
func (m *importer) externalNodes() kind[catalogItem] {
	return kind[catalogItem]{
		name: "external nodes",
		list: func(ctx context.Context, s side) (map[string]catalogItem, error) {
			nodes, _, err := listNodes(ctx, s)
			maps.DeleteFunc(nodes, func(_ string, n catalogItem) bool { return n.hasAgent && s == m.from })
			return nodes, err
		},
		same: sameItem,
		vet: func(_ catalogItem, existing *catalogItem) (string, error) {
			if existing != nil && existing.hasAgent {
				return "", errAgentsNode
			}
			return "", nil
		},
		write: m.register,
	}
}

// externalServices covers the services on those nodes.
func (m *importer) externalServices() kind[catalogItem] {
	var destination map[string]catalogItem
	return kind[catalogItem]{
		name: "external services",
		list: func(ctx context.Context, s side) (map[string]catalogItem, error) {
			nodes, checks, err := listNodes(ctx, s)
			if err != nil {
				return nil, err
			}
			if s == m.to {
				destination = nodes
			}
			return listServices(ctx, s, nodes, checks)
		},
		same: sameItem,
		vet: func(item catalogItem, _ *catalogItem) (string, error) {
			if destination[strings.ToLower(item.Node)].hasAgent {
				return "", errAgentsNode
			}
			return "", nil
		},
		write: m.register,
	}
}

func listServices(ctx context.Context, s side, nodes map[string]catalogItem, checks map[[2]string]api.HealthChecks) (map[string]catalogItem, error) {
	items := make(map[string]catalogItem)
	for name, node := range nodes {
		if node.hasAgent {
			continue
		}
		found, err := get[api.CatalogNode](ctx, s, "/v1/catalog/node/"+node.Node, "")
		if err != nil {
			return nil, err
		}
		for id, service := range found.Services {
			service.CreateIndex, service.ModifyIndex = 0, 0
			if service.Weights == (api.AgentWeights{}) {
				service.Weights = api.AgentWeights{Passing: 1, Warning: 1}
			}
			items[name+"/"+id] = catalogItem{CatalogRegistration: api.CatalogRegistration{
				Node: node.Node, SkipNodeUpdate: true, Service: service, Checks: checks[[2]string{node.Node, id}],
			}}
		}
	}
	return items, nil
}
