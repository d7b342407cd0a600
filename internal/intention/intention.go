// Package intention decides whether one service may call another.
//
// Of the intentions that name a caller and a callee, exactly or by wildcard,
// the one with the highest precedence decides alone; with none, the cluster's
// default does. The package does no I/O, so agents and proxies share it.
package intention

import (
	"cmp"
	"slices"

	"github.com/hashicorp/consul/api"
)

// Wildcard stands for every service, as a whole name only.
const Wildcard = "*"

// Precedence ranks an intention by Consul's numbers: an exact destination
// outranks an exact source, and a deny has no priority of its own.
func Precedence(source, destination string) int {
	precedence := 9
	if destination == Wildcard {
		precedence -= 3
	}
	if source == Wildcard {
		precedence--
	}
	return precedence
}

// Sort puts intentions in the order in which they are tried, with ties by name.
func Sort(intentions []*api.Intention) {
	slices.SortFunc(intentions, func(a, b *api.Intention) int {
		return cmp.Or(
			cmp.Compare(b.Precedence, a.Precedence),
			cmp.Compare(a.SourceSamenessGroup, b.SourceSamenessGroup),
			cmp.Compare(a.SourcePeer, b.SourcePeer),
			cmp.Compare(a.SourceName, b.SourceName),
			cmp.Compare(a.DestinationName, b.DestinationName),
		)
	})
}

// IsLocal reports whether i is about callers of this cluster. One whose source
// is in a peer, or in another namespace or partition, never matches them.
func IsLocal(i *api.Intention) bool {
	return i.SourcePeer == "" && i.SourceSamenessGroup == "" && isOurs(i.SourceNS) && isOurs(i.SourcePartition)
}

func isOurs(scope string) bool {
	return scope == "" || scope == api.IntentionDefaultNamespace || scope == Wildcard
}

// Set is an immutable collection of intentions, ready to decide. A nil Set is empty.
type Set struct {
	rules map[pair]*Rule
}

type pair struct{ source, destination string }

// NewSet prepares intentions, which must not change afterwards. Of two for the
// same names, which only another server's namespaces can bring, the higher
// Precedence wins.
func NewSet(intentions []*api.Intention) *Set {
	s := &Set{rules: make(map[pair]*Rule, len(intentions))}
	for _, i := range intentions {
		key := pair{i.SourceName, i.DestinationName}
		if other := s.rules[key]; IsLocal(i) && (other == nil || other.Intention.Precedence < i.Precedence) {
			s.rules[key] = newRule(i)
		}
	}
	return s
}

// Find returns the rule that decides calls from source to destination. It is
// nil when the default decides, and a nil Rule's methods say just that.
func (s *Set) Find(source, destination string) *Rule {
	if s == nil {
		return nil
	}
	for _, key := range [...]pair{{source, destination}, {Wildcard, destination}, {source, Wildcard}, {Wildcard, Wildcard}} {
		if rule := s.rules[key]; rule != nil {
			return rule
		}
	}
	return nil
}
