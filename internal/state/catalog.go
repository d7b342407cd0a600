package state

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
)

// Node and service names are folded to lower case in keys and topics.
type catalogTables struct {
	nodes    table[*model.Node]    // node
	services table[*model.Service] // node, service ID
	checks   table[*model.Check]   // node, check ID

	nodesBySuffix   table[bool]         // a dotted suffix of a node's name, node
	nodesByID       table[string]       // node ID → node
	servicesByName  table[placement]    // service name, node, service ID
	servicesByMesh  table[placement]    // mesh name, node, service ID
	checksByService table[*model.Check] // node, service ID or "", check ID
	byAddress       table[placement]    // IP address, node, service ID or ""
	// tagCounts counts instances by their exact name, and by name and tag, so
	// that the list of services changes only when its content does.
	tagCounts table[int]
}

// placement is a service on a node, or with no service the node itself.
type placement struct {
	node    string
	service *model.Service
}

const (
	kindNodes       Kind = "nodes"
	kindNode        Kind = "node"
	kindServiceList Kind = "service-list"
	kindCatalog     Kind = "catalog"
	kindService     Kind = "service"
	kindMeshService Kind = "mesh-service"
	kindChecks      Kind = "checks"
	kindAddress     Kind = "address"
)

// The topics that span the catalog.
var (
	NodesTopic       = Topic{Kind: kindNodes}       // every node, without its services and checks
	ServiceListTopic = Topic{Kind: kindServiceList} // the names of services, with their tags
	CatalogTopic     = Topic{Kind: kindCatalog}     // every node and service
	ChecksTopic      = Topic{Kind: kindChecks}      // every check
)

// NodeTopic covers a node with its services and checks.
func NodeTopic(node string) Topic { return Topic{kindNode, fold(node)} }

// ServiceTopic covers a service's instances with their nodes and checks.
func ServiceTopic(name string) Topic { return Topic{kindService, fold(name)} }

// MeshServiceTopic covers the instances that accept mesh connections for a service.
func MeshServiceTopic(name string) Topic { return Topic{kindMeshService, fold(name)} }

// AddressTopic covers the nodes and services that have an IP address.
func AddressTopic(ip netip.Addr) Topic { return Topic{kindAddress, ip.Unmap().String()} }

func fold(name string) string { return strings.ToLower(name) }

// addressTopic returns the topic of address, if it is an IP address.
func addressTopic(address string) (Topic, bool) {
	if address == "" {
		return Topic{}, false
	}
	ip, err := netip.ParseAddr(address)
	return AddressTopic(ip), err == nil
}

func catalogArea() area {
	return area{
		commands: []Command{new(Register), new(Deregister)},
		sections: []section{
			newSection("nodes", func(v *View) *table[*model.Node] { return &v.nodes },
				func(tx *txn, _ string, n *model.Node) error { tx.indexNode(n); return nil }),
			newSection("node-suffixes", func(v *View) *table[bool] { return &v.nodesBySuffix }, nil),
			newSection("services", func(v *View) *table[*model.Service] { return &v.services },
				func(tx *txn, key string, s *model.Service) error {
					node, _, _ := strings.Cut(key, "\x00")
					if tx.nodes.get(node) == nil {
						return fmt.Errorf("service %q is on the unknown node %q", s.ID, node)
					}
					tx.indexService(node, s)
					return nil
				}),
			newSection("checks", func(v *View) *table[*model.Check] { return &v.checks },
				func(tx *txn, _ string, c *model.Check) error { tx.indexCheck(c); return nil }),
		},
		topics: map[Kind]topicRule{
			kindNode: {
				exists:  func(v *View, node string) bool { return v.nodes.get(node) != nil || v.HasNodesBelow(node) },
				extract: extractNode,
				redact:  redactCatalog,
			},
			kindService: {
				exists:  func(v *View, name string) bool { return v.servicesByName.hasPrefix(compound(name, "")) },
				extract: func(from *View, to *txn, name string) { to.copyInstances(from.Instances(name)) },
				redact:  redactCatalog,
			},
			kindMeshService: {
				exists: func(v *View, name string) bool { return len(v.MeshInstances(name)) > 0 },
				extract: func(from *View, to *txn, name string) {
					to.copyInstances(from.MeshInstances(name))
					extractTerminatingGateways(from, to, name)
				},
				redact: redactCatalog,
			},
			kindAddress: {
				exists:  func(v *View, ip string) bool { return v.byAddress.hasPrefix(compound(ip, "")) },
				extract: func(from *View, to *txn, ip string) { to.copyInstances(from.atAddress(ip)) },
				redact:  redactCatalog,
			},
		},
	}
}

func extractNode(from *View, to *txn, node string) {
	to.copyNodesBelow(from, node)
	if n := from.Node(node); n != nil {
		to.copyInstances([]model.Instance{{Node: n, Checks: from.NodeChecks(node)}})
		for _, s := range from.NodeServices(node) {
			to.copyInstances([]model.Instance{{Node: n, Service: s}})
		}
	}
}

// redactCatalog keeps the nodes and services that rights may read.
func redactCatalog(tx *txn, _ string, rights *acl.Authorizer) error {
	whole := tx.View
	tx.catalogTables = catalogTables{}
	if rights.Allows(acl.Node.ReadAll()) {
		tx.nodesBySuffix = whole.nodesBySuffix
	}
	for _, n := range whole.Nodes() {
		if !rights.Allows(acl.Node.Read(n.Node)) {
			continue
		}
		checksOf := func(id string) []*model.Check { return whole.checksByService.list(compound(fold(n.Node), id, "")) }
		tx.copyInstances([]model.Instance{{Node: n, Checks: checksOf("")}})
		for _, s := range whole.NodeServices(n.Node) {
			if rights.Allows(acl.Service.Read(s.Service)) {
				tx.copyInstances([]model.Instance{{Node: n, Service: s, Checks: checksOf(s.ID)}})
			}
		}
	}
	return nil
}

// copyInstances enters rows of another View in an extract, as they are.
func (tx *txn) copyInstances(instances []model.Instance) {
	for _, i := range instances {
		node := fold(i.Node.Node)
		tx.nodes.put(tx, node, i.Node)
		tx.indexNode(i.Node)
		if i.Service != nil {
			tx.services.put(tx, compound(node, i.Service.ID), i.Service)
			tx.indexService(node, i.Service)
		}
		for _, c := range i.Checks {
			tx.checks.put(tx, compound(node, c.CheckID), c)
			tx.indexCheck(c)
		}
	}
}
