// Package overview sums up the cluster for the web UI: nodes, services and the
// calls between them. It shows nothing that the caller could not read piece by piece.
package overview

import (
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/catalog"
	"github.com/legate-mesh/legate/internal/state"
)

// pace keeps an open page from costing a server a summary for each change in a busy cluster.
const pace = 300 * time.Millisecond

// Health counts things by their status.
type Health struct {
	Passing  int `json:",omitempty"`
	Warning  int `json:",omitempty"`
	Critical int `json:",omitempty"`
}

func (h *Health) count(status model.Status) {
	switch status {
	case model.Passing:
		h.Passing++
	case model.Warning:
		h.Warning++
	case model.Critical:
		h.Critical++
	}
}

// Node sums up a node of the catalog. Its Health counts checks.
type Node struct {
	Name, Address string
	Services      int
	Health
	Link *Link `json:",omitempty"` // nil for a node without an agent
}

// Link is an agent's standing in the cluster.
type Link struct {
	Up      bool
	Since   time.Time
	Role    model.AgentRole
	Proof   model.Proof
	Version string
}

// NodeDetail is a node with all that is on it. Node is nil if it is missing or hidden.
type NodeDetail struct {
	catalog.NodeServices
	Checks []*model.Check
	Link   *Link
}

// Nodes reads every node's summary, by name.
func Nodes() ops.Read[[]Node] {
	return ops.Read[[]Node]{Topic: state.OverviewTopic, Pace: pace, Fetch: func(view *state.View, rights *ops.Rights) ([]Node, error) {
		nodes := []Node{}
		for _, detail := range readableNodes(view, rights) {
			node := Node{Name: detail.Node.Node, Address: detail.Node.Address, Services: len(detail.Services), Link: detail.Link}
			for _, check := range detail.Checks {
				node.count(check.Status)
			}
			nodes = append(nodes, node)
		}
		return nodes, nil
	}}
}

// OneNode reads the node with that name.
func OneNode(name string) ops.Read[NodeDetail] {
	return ops.Read[NodeDetail]{Topic: state.OverviewTopic, Pace: pace, Fetch: func(view *state.View, rights *ops.Rights) (NodeDetail, error) {
		node := view.Node(name)
		if node == nil || !rights.Keeps(acl.Node.Read(node.Node)) {
			return NodeDetail{}, nil
		}
		return detailOf(view, rights, node), nil
	}}
}

func readableNodes(view *state.View, rights *ops.Rights) []NodeDetail {
	var details []NodeDetail
	for _, node := range view.Nodes() {
		if rights.Keeps(acl.Node.Read(node.Node)) {
			details = append(details, detailOf(view, rights, node))
		}
	}
	return details
}

func detailOf(view *state.View, rights *ops.Rights, node *model.Node) NodeDetail {
	detail := NodeDetail{Checks: ops.Keep(view.NodeChecks(node.Node), func(c *model.Check) bool { return rights.Keeps(catalog.ToReadCheck(c)...) })}
	detail.Node = node
	detail.Services = ops.Keep(view.NodeServices(node.Node), func(s *model.Service) bool { return rights.Keeps(acl.Service.Read(s.Service)) })
	if m := view.MemberByName(node.Node); m != nil && m.Status.InCatalog() {
		detail.Link = &Link{Up: m.Status == model.MemberAlive, Since: m.Since, Role: m.Profile.Role, Proof: m.Proof, Version: m.Profile.Version}
	}
	return detail
}
