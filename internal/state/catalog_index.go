package state

import "github.com/legate-mesh/legate/internal/model"

// The catalog's secondary indexes. These functions touch no topic, so that
// loading a snapshot can use them too.

func (tx *txn) indexNode(n *model.Node) {
	node := fold(n.Node)
	if n.ID != "" {
		tx.nodesByID.put(tx, fold(n.ID), node)
	}
	if ip, ok := addressTopic(n.Address); ok {
		tx.byAddress.put(tx, compound(ip.Name, node, ""), placement{node: node})
	}
}

func (tx *txn) unindexNode(n *model.Node) {
	tx.nodesByID.remove(tx, fold(n.ID))
	if ip, ok := addressTopic(n.Address); ok {
		tx.byAddress.remove(tx, compound(ip.Name, fold(n.Node), ""))
	}
}

// indexService reports whether s brought a new name or tag to the list of services.
func (tx *txn) indexService(node string, s *model.Service) bool {
	at := placement{node, s}
	tx.servicesByName.put(tx, compound(fold(s.Service), node, s.ID), at)
	if name := s.MeshName(); name != "" {
		tx.servicesByMesh.put(tx, compound(fold(name), node, s.ID), at)
	}
	if ip, ok := addressTopic(s.Address); ok {
		tx.byAddress.put(tx, compound(ip.Name, node, s.ID), at)
	}
	return tx.countTags(s, +1)
}

// unindexService undoes indexService but for the tag counts, which a caller
// lowers after it has indexed the replacement.
func (tx *txn) unindexService(node string, s *model.Service) {
	tx.servicesByName.remove(tx, compound(fold(s.Service), node, s.ID))
	if name := s.MeshName(); name != "" {
		tx.servicesByMesh.remove(tx, compound(fold(name), node, s.ID))
	}
	if ip, ok := addressTopic(s.Address); ok {
		tx.byAddress.remove(tx, compound(ip.Name, node, s.ID))
	}
}

// countTags reports whether a name or a tag came or went.
func (tx *txn) countTags(s *model.Service, delta int) (changed bool) {
	count := func(key string) {
		before := tx.tagCounts.get(key)
		if before+delta == 0 {
			tx.tagCounts.remove(tx, key)
		} else {
			tx.tagCounts.put(tx, key, before+delta)
		}
		changed = changed || before == 0 || before+delta == 0
	}
	count(s.Service)
	for _, tag := range s.Tags {
		count(compound(s.Service, tag))
	}
	return changed
}

func checkIndexKey(c *model.Check) string { return compound(fold(c.Node), c.ServiceID, c.CheckID) }

func (tx *txn) indexCheck(c *model.Check) { tx.checksByService.put(tx, checkIndexKey(c), c) }
