package catalog

import (
	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// These functions say what a change takes. Whoever overwrites an entry needs
// the rights to what was there as well as to what will be.

// ToReadCheck returns the permissions that it takes to see a stored check.
func ToReadCheck(c *model.Check) []acl.Permission {
	if c.ServiceID == "" {
		return []acl.Permission{acl.Node.Read(c.Node)}
	}
	return []acl.Permission{acl.Node.Read(c.Node), acl.Service.Read(c.ServiceName)}
}

// ToWriteNode returns the permissions that it takes to store node.
func ToWriteNode(view *state.View, node *model.Node) []acl.Permission {
	needs := []acl.Permission{acl.Node.Write(node.Node)}
	// Names match in any case, and a known ID under a new name removes the old entry.
	for _, old := range []*model.Node{view.Node(node.Node), view.NodeByID(node.ID)} {
		if old != nil && old.Node != node.Node {
			needs = append(needs, acl.Node.Write(old.Node))
		}
	}
	return needs
}

// ToWriteService returns the permissions that it takes to store service on a node.
func ToWriteService(view *state.View, node string, service *model.Service) []acl.Permission {
	needs := []acl.Permission{acl.Service.Write(service.Service)}
	if destination := service.Proxy.DestinationServiceName; destination != "" {
		needs = append(needs, acl.Service.Write(destination))
	}
	if old := view.Service(node, service.ID); old != nil {
		needs = append(needs, acl.Service.Write(old.Service))
	}
	return needs
}

// ToWriteCheck returns the permissions that it takes to store check. owner is
// its service if that is written with it, and otherwise nil.
func ToWriteCheck(view *state.View, check *model.Check, owner *model.Service) []acl.Permission {
	if owner == nil {
		owner = view.Service(check.Node, check.ServiceID)
	}
	needs := []acl.Permission{toChange(view, check.Node, owner)}
	if old := view.Check(check.Node, check.CheckID); old != nil {
		needs = append(needs, ToRemove(view, check.Node, "", check.CheckID))
	}
	return needs
}

// ToRemove returns the permission that it takes to remove a service, or else a
// check, or else the whole node.
func ToRemove(view *state.View, node, serviceID, checkID string) acl.Permission {
	if check := view.Check(node, checkID); serviceID == "" && check != nil {
		serviceID = check.ServiceID
	}
	return toChange(view, node, view.Service(node, serviceID))
}

// toChange returns the permission over service, or if that is nil over the node.
func toChange(view *state.View, node string, service *model.Service) acl.Permission {
	if service != nil {
		return acl.Service.Write(service.Service)
	}
	return acl.Node.Write(storedName(view, node))
}

// storedName returns a node's name as the catalog spells it. Rules are matched
// against that, so that another letter case gets around none.
func storedName(view *state.View, node string) string {
	if stored := view.Node(node); stored != nil {
		return stored.Node
	}
	return node
}
