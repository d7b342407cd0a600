package local

import (
	"context"
	"slices"

	"github.com/legate-mesh/legate/internal/check"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// maxAliasDepth bounds how far a change is passed on, since aliases can form a ring.
const maxAliasDepth = 8

// aliasIndex holds the alias checks that mirror this node, by the ID of the
// service that they mirror, or "" for the node alone.
type aliasIndex map[string][]*liveCheck

func (index aliasIndex) add(live *liveCheck) {
	target := live.entry.Definition.AliasService
	index[target] = append(index[target], live)
}

func (index aliasIndex) remove(live *liveCheck) {
	if live.entry.checkType() != model.CheckAlias {
		return
	}
	target := live.entry.Definition.AliasService
	if index[target] = slices.DeleteFunc(index[target], func(other *liveCheck) bool { return other == live }); len(index[target]) == 0 {
		delete(index, target)
	}
}

// refreshAliasesLocked follows a change in a service's health, or for "" in the node's, which all aliases count.
func (m *monitor) refreshAliasesLocked(serviceID string) {
	if serviceID != "" {
		m.mirrorAllLocked(m.aliases[serviceID], 0)
		return
	}
	for _, aliases := range m.aliases {
		m.mirrorAllLocked(aliases, 0)
	}
}

func (m *monitor) mirrorAllLocked(aliases []*liveCheck, depth int) {
	for _, live := range aliases {
		m.mirrorLocked(live, depth)
	}
}

// mirrorLocked works out the result of live, if it is an alias within this node.
func (m *monitor) mirrorLocked(live *liveCheck, depth int) {
	def := &live.entry.Definition
	if !m.isLocalAlias(live.entry) || depth > maxAliasDepth {
		return
	}
	before := live.result.Status
	changed := m.setLocked(live, m.aliasResultLocked(live))
	// Beyond the first step only a status travels: in a ring, outputs would quote each other without end.
	if changed && def.ServiceID != "" && (depth == 0 || live.result.Status != before) {
		m.mirrorAllLocked(m.aliases[def.ServiceID], depth+1)
	}
}

func (m *monitor) isLocalAlias(entry *checkEntry) bool {
	return entry.checkType() == model.CheckAlias && !m.config.aliasesAnotherNode(&entry.Definition)
}

func (m *monitor) aliasResultLocked(alias *liveCheck) check.Result {
	target := alias.entry.Definition.AliasService
	if target != "" && m.registry.service(target) == nil {
		return check.AliasMissing(m.config.Node, target)
	}
	var mirrored []*model.Check
	for entry := range m.registry.checksOf("") {
		// Two aliases on the node would each count the other, and never recover.
		if !m.isLocalAlias(entry) {
			mirrored = append(mirrored, m.describeLocked(entry))
		}
	}
	for entry := range m.registry.checksOf(target) {
		if target != "" && entry != alias.entry {
			mirrored = append(mirrored, m.describeLocked(entry))
		}
	}
	return check.Alias(mirrored, !m.config.HideAliasedOutput)
}

// mirrorNode reports the health of the node, or the service on it, that def
// names, until ctx ends. While the servers are away the last result stands.
func (c *Config) mirrorNode(ctx context.Context, def *model.CheckDefinition, report func(check.Result)) {
	c.follow(ctx, state.NodeTopic(def.AliasNode), func(view *state.View) {
		switch {
		case view.Node(def.AliasNode) == nil:
			report(check.AliasMissing(def.AliasNode, ""))
		case def.AliasService != "" && view.Service(def.AliasNode, def.AliasService) == nil:
			report(check.AliasMissing(def.AliasNode, def.AliasService))
		default:
			mirrored := slices.DeleteFunc(view.NodeChecks(def.AliasNode), func(other *model.Check) bool {
				return other.ServiceID != "" && other.ServiceID != def.AliasService
			})
			report(check.Alias(mirrored, !c.HideAliasedOutput))
		}
	}, func(err error) {
		report(check.Result{Status: model.Critical, Output: "Failure checking aliased node or service: " + err.Error()})
	})
}
