package state

import (
	"net/netip"
	"strings"

	"github.com/legate-mesh/legate/internal/model"
)

// Node returns the node of that name, or nil.
func (v *View) Node(name string) *model.Node { return v.nodes.get(fold(name)) }

// NodeByID returns the node with that ID, or nil.
func (v *View) NodeByID(id string) *model.Node {
	node, ok := v.nodesByID.lookup(fold(id))
	if !ok {
		return nil
	}
	return v.nodes.get(node)
}

// Nodes returns every node, by name.
func (v *View) Nodes() []*model.Node { return v.nodes.list("") }

// Service returns a node's service by its ID, or nil.
func (v *View) Service(node, id string) *model.Service {
	return v.services.get(compound(fold(node), id))
}

// NodeServices returns a node's services, by ID.
func (v *View) NodeServices(node string) []*model.Service {
	return v.services.list(compound(fold(node), ""))
}

// Check returns a node's check by its ID, or nil.
func (v *View) Check(node, id string) *model.Check { return v.checks.get(compound(fold(node), id)) }

// NodeChecks returns a node's checks and those of its services, by ID.
func (v *View) NodeChecks(node string) []*model.Check { return v.checks.list(compound(fold(node), "")) }

// Checks returns every check, by node and ID.
func (v *View) Checks() []*model.Check { return v.checks.list("") }

// ServiceTags returns the name of each service with the tags of all its instances, sorted.
func (v *View) ServiceTags() map[string][]string {
	services := make(map[string][]string)
	for key := range v.tagCounts.scan("") {
		if name, tag, isTag := strings.Cut(key, "\x00"); isTag {
			services[name] = append(services[name], tag)
		} else {
			services[name] = []string{}
		}
	}
	return services
}

// Instances returns a service's instances, by node and ID.
func (v *View) Instances(name string) []model.Instance {
	return v.instances(&v.servicesByName, fold(name))
}

// MeshInstances returns the sidecars, native instances and terminating
// gateways that accept mesh connections for a service.
func (v *View) MeshInstances(name string) []model.Instance {
	return append(v.instances(&v.servicesByMesh, fold(name)), v.terminatingGateways(name)...)
}

// AtAddress returns the nodes (with a nil Service) and the services that have
// an IP address, without checks.
func (v *View) AtAddress(ip netip.Addr) []model.Instance { return v.atAddress(AddressTopic(ip).Name) }

func (v *View) atAddress(ip string) []model.Instance {
	var found []model.Instance
	for _, at := range v.byAddress.scan(compound(ip, "")) {
		found = append(found, model.Instance{Node: v.nodes.get(at.node), Service: at.service})
	}
	return found
}

func (v *View) instances(index *table[placement], name string) []model.Instance {
	found := []model.Instance{}
	if strings.ContainsRune(name, 0) {
		return found // it would reach into the key's next part
	}
	for _, at := range index.scan(compound(name, "")) {
		checks := v.checksByService.list(compound(at.node, "", ""))
		for _, c := range v.checksByService.scan(compound(at.node, at.service.ID, "")) {
			checks = append(checks, c)
		}
		found = append(found, model.Instance{Node: v.nodes.get(at.node), Service: at.service, Checks: checks})
	}
	return found
}
