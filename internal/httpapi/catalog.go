package httpapi

import (
	"net/http"
	"strings"

	"github.com/legate-mesh/legate/internal/filter"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/catalog"
	"github.com/legate-mesh/legate/internal/state"
)

// CatalogRoutes returns the routes under /v1/catalog, but for gateways' services.
func CatalogRoutes(writer catalog.Writer) []Route {
	return []Route{
		{Method: http.MethodPut, Path: "/v1/catalog/register", Place: OnLeader, Access: Checked, Serve: func(r *Request) error {
			var body registrationBody
			if err := r.Decode(&body); err != nil {
				return err
			}
			registration, err := body.registration()
			if err != nil {
				return err
			}
			return r.done(writer.Register(r.Context(), r.Caller, registration))
		}},
		{Method: http.MethodPut, Path: "/v1/catalog/deregister", Place: OnLeader, Access: Checked, Serve: func(r *Request) error {
			var body deregistrationBody
			if err := r.Decode(&body); err != nil {
				return err
			}
			if err := body.check(); err != nil {
				return err
			}
			what := state.Deregister{Node: body.Node, ServiceID: body.ServiceID, CheckID: body.CheckID}
			return r.done(writer.Deregister(r.Context(), r.Caller, body.Datacenter, what))
		}},
		{Method: http.MethodGet, Path: "/v1/catalog/datacenters", Place: OnAgent, Access: Public, Serve: func(r *Request) error {
			if r.Cached {
				r.SetCache(true)
			}
			return r.JSON([]string{writer.Datacenter})
		}},
		readRoute("/v1/catalog/nodes", Filtered, func(r *Request) (ops.Read[[]*model.Node], error) {
			return filterRead(r, catalog.ListNodes(r.nodes())), nil
		}),
		readRoute("/v1/catalog/services", Filtered, readServiceList),
		readRoute("/v1/catalog/service/", Filtered, readCatalogService(catalog.Direct)),
		readRoute("/v1/catalog/connect/", Filtered, readCatalogService(catalog.ViaMesh)),
		readRoute("/v1/catalog/node-services/", Filtered, readNodeServices),
		readRoute("/v1/catalog/node/", Filtered, readCatalogNode),
	}
}

// done answers a write with Consul's true, unless it failed.
func (r *Request) done(err error) error {
	if err != nil {
		return err
	}
	return r.JSON(true)
}

// nodes returns what ?node-meta and ?near ask for.
func (r *Request) nodes() catalog.Nodes {
	on := catalog.Nodes{Near: r.Query.Get("near")}
	if on.Near == "_agent" {
		on.Near = r.Node()
	}
	if pairs := r.Query["node-meta"]; len(pairs) > 0 {
		on.Meta = make(map[string]string, len(pairs))
		for _, pair := range pairs {
			key, value, _ := strings.Cut(pair, ":")
			on.Meta[key] = value
		}
	}
	return on
}

// selection returns the instances that the path and the query ask for.
func (r *Request) selection(reach catalog.Reach) (catalog.Selection, error) {
	name, err := r.Name("service name")
	return catalog.Selection{
		Nodes: r.nodes(), Service: name, Reach: reach,
		Tags:         ops.Keep(r.Query["tag"], func(tag string) bool { return tag != "" }),
		WithDefaults: r.Query.Has("merge-central-config"),
	}, err
}

func readServiceList(r *Request) (ops.Read[map[string][]string], error) {
	on, expression := r.nodes(), r.Query.Get("filter")
	if len(on.Meta) == 0 && expression == "" {
		return catalog.ListServices(), nil
	}
	keep, err := filter.Compile[catalogService](expression)
	return ops.Map(catalog.ListInstances(on), func(instances []model.Instance) (map[string][]string, error) {
		return catalog.TagsByService(ops.Keep(instances, func(i model.Instance) bool { return keep(catalogServiceOf(i)) })), nil
	}), err
}

func readCatalogService(reach catalog.Reach) func(*Request) (ops.Read[[]catalogService], error) {
	return func(r *Request) (ops.Read[[]catalogService], error) {
		selection, err := r.selection(reach)
		return filterRead(r, ops.Map(catalog.Instances(selection), func(instances []model.Instance) ([]catalogService, error) {
			services := make([]catalogService, len(instances))
			for i, instance := range instances {
				services[i] = catalogServiceOf(instance)
			}
			return services, nil
		})), err
	}
}

func readNodeServices(r *Request) (ops.Read[catalog.NodeServices], error) {
	name, err := r.Name("node name")
	expression := r.Query.Get("filter")
	read := catalog.ReadNode(name, r.Query.Has("merge-central-config"))
	return ops.Map(read, func(node catalog.NodeServices) (_ catalog.NodeServices, err error) {
		node.Services, err = filterList(expression, node.Services)
		return node, err
	}), err
}

// catalogNode is a node with its services by ID.
type catalogNode struct {
	Node     *model.Node
	Services map[string]*model.Service
}

func readCatalogNode(r *Request) (ops.Read[*catalogNode], error) {
	read, err := readNodeServices(r)
	return ops.Map(read, func(found catalog.NodeServices) (node *catalogNode, _ error) {
		if found.Node != nil {
			node = &catalogNode{Node: found.Node, Services: make(map[string]*model.Service, len(found.Services))}
			for _, service := range found.Services {
				node.Services[service.ID] = service
			}
		}
		return node, nil
	}), err
}
