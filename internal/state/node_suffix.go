package state

import (
	"iter"
	"strings"
)

// A node named db.example.com makes example.com and com exist in DNS too, and a
// resolver that is told otherwise never asks for the whole name (RFC 8020). So
// the NodeTopic of each such suffix also covers whether any node lies below it.

// HasNodesBelow reports whether some node's name ends in a dot and suffix.
func (v *View) HasNodesBelow(suffix string) bool {
	return v.nodesBySuffix.hasPrefix(compound(fold(suffix), ""))
}

// suffixes yields what follows each dot in a node's name, if DNS could carry it.
func suffixes(node string) iter.Seq[string] {
	return func(yield func(string) bool) {
		const maxDNSName = 253
		if len(node) > maxDNSName {
			return
		}
		for _, rest, more := strings.Cut(node, "."); more && yield(rest); {
			_, rest, more = strings.Cut(rest, ".")
		}
	}
}

// trackSuffixes runs after a node was written or removed.
func (tx *txn) trackSuffixes(name string) {
	node := fold(name)
	for suffix := range suffixes(node) {
		before := tx.HasNodesBelow(suffix)
		if tx.Node(node) != nil {
			tx.nodesBySuffix.put(tx, compound(suffix, node), true)
		} else {
			tx.nodesBySuffix.remove(tx, compound(suffix, node))
		}
		if before != tx.HasNodesBelow(suffix) {
			tx.touch(NodeTopic(suffix))
		}
	}
}

// copyNodesBelow makes HasNodesBelow hold in an extract, without naming any node.
func (tx *txn) copyNodesBelow(from *View, suffix string) {
	if from.HasNodesBelow(suffix) {
		tx.nodesBySuffix.put(tx, compound(suffix, ""), true)
	}
}
