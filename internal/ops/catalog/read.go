// Package catalog is the operations on nodes, services and their health.
package catalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// Nodes says which nodes a read is about, and in what order.
type Nodes struct {
	Meta map[string]string // pairs that a node's metadata must hold
	// Near names a node whose entries come first. With no network coordinates,
	// all the others are equally far.
	Near string
}

// nearestFirst moves the items of the node near to the front.
func nearestFirst[T any](items []T, near string, nodeOf func(T) string) []T {
	distance := func(item T) int {
		if strings.EqualFold(nodeOf(item), near) {
			return 0
		}
		return 1
	}
	if near != "" {
		slices.SortStableFunc(items, func(a, b T) int { return distance(a) - distance(b) })
	}
	return items
}

// ListNodes reads the nodes.
func ListNodes(on Nodes) ops.Read[[]*model.Node] {
	return ops.Read[[]*model.Node]{Topic: state.NodesTopic, Fetch: func(view *state.View, rights *ops.Rights) ([]*model.Node, error) {
		nodes := ops.Keep(view.Nodes(), func(n *model.Node) bool { return n.HasMeta(on.Meta) && rights.Keeps(acl.Node.Read(n.Node)) })
		return nearestFirst(nodes, on.Near, func(n *model.Node) string { return n.Node }), nil
	}}
}

// NodeServices is a node with its services. Node is nil if it is missing or hidden.
type NodeServices struct {
	Node     *model.Node
	Services []*model.Service
}

// ReadNode reads the node with a name, or else an ID. With withDefaults, central
// configuration is merged into its proxies.
func ReadNode(nameOrID string, withDefaults bool) ops.Read[NodeServices] {
	topic := state.NodeTopic(nameOrID)
	if withDefaults {
		topic = state.AnyTopic
	} else if model.IsID(nameOrID) {
		topic = state.CatalogTopic
	}
	return ops.Read[NodeServices]{Topic: topic, Fetch: func(view *state.View, rights *ops.Rights) (NodeServices, error) {
		node := view.Node(nameOrID)
		if node == nil && model.IsID(nameOrID) {
			node = view.NodeByID(nameOrID)
		}
		if node == nil || !rights.Keeps(acl.Node.Read(node.Node)) {
			return NodeServices{}, nil
		}
		services := ops.Keep(view.NodeServices(node.Node), func(s *model.Service) bool { return rights.Keeps(acl.Service.Read(s.Service)) })
		if withDefaults {
			for i, s := range services {
				services[i] = view.WithDefaults(s)
			}
		}
		return NodeServices{Node: node, Services: services}, nil
	}}
}

// ListServices reads each service's name with the tags of all its instances.
func ListServices() ops.Read[map[string][]string] {
	return ops.Read[map[string][]string]{Topic: state.ServiceListTopic, Fetch: func(view *state.View, rights *ops.Rights) (map[string][]string, error) {
		services := view.ServiceTags()
		maps.DeleteFunc(services, func(name string, _ []string) bool { return !rights.Keeps(acl.Service.Read(name)) })
		return services, nil
	}}
}

// ListInstances reads the instances of every service, without their checks.
// Whatever is made of them can tell about their nodes, so it takes node:read too.
func ListInstances(on Nodes) ops.Read[[]model.Instance] {
	return ops.Read[[]model.Instance]{Topic: state.CatalogTopic, Fetch: func(view *state.View, rights *ops.Rights) ([]model.Instance, error) {
		var instances []model.Instance
		for _, node := range view.Nodes() {
			if !node.HasMeta(on.Meta) {
				continue
			}
			for _, service := range view.NodeServices(node.Node) {
				if instance := (model.Instance{Node: node, Service: service}); keepsInstance(rights, instance) {
					instances = append(instances, instance)
				}
			}
		}
		return instances, nil
	}}
}

// TagsByService sums up instances as ListServices does.
func TagsByService(instances []model.Instance) map[string][]string {
	services := make(map[string][]string)
	for _, i := range instances {
		services[i.Service.Service] = append(services[i.Service.Service], i.Service.Tags...)
	}
	for name, tags := range services {
		slices.Sort(tags)
		services[name] = append([]string{}, slices.Compact(tags)...)
	}
	return services
}

func keepsInstance(rights *ops.Rights, i model.Instance) bool {
	return rights.Keeps(acl.Service.Read(i.Service.Service), acl.Node.Read(i.Node.Node))
}
