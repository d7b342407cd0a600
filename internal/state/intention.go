package state

import (
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/intention"
)

// Intentions are stored as service-intentions entries. These tables hold them
// again in the form that reads and decisions need.
type intentionTables struct {
	destinations table[*destination]
	intentionIDs table[string] // folded ID → destination
}

// destination holds the intentions of one entry.
type destination struct {
	intentions []*api.Intention
	rules      *intention.Set
}

const kindIntentionsTo Kind = "intentions-to"

// IntentionsTopic covers every intention.
var IntentionsTopic = EntriesTopic(api.ServiceIntentions)

// IntentionsToTopic covers the intentions that apply to a destination, and the trust domain.
func IntentionsToTopic(service string) Topic { return Topic{kindIntentionsTo, service} }

func intentionsToRule() topicRule {
	return topicRule{
		index: func(v *View, service string) uint64 {
			return max(v.mark(trustDomainTopic),
				v.mark(EntryTopic(api.ServiceIntentions, service)), v.mark(EntryTopic(api.ServiceIntentions, intention.Wildcard)))
		},
		extract: func(from *View, to *txn, service string) {
			to.copyTrustDomain(from)
			to.copyEntry(from, api.ServiceIntentions, service)
			to.copyEntry(from, api.ServiceIntentions, intention.Wildcard)
		},
		redact: func(_ *txn, service string, rights *acl.Authorizer) error {
			if rights.Allows(acl.Service.Write(service)) {
				return nil // it may authorize the service's callers
			}
			return rights.Require(acl.Intention.Read(service))
		},
	}
}

func (tx *txn) wakeIntentionsTo(service string) {
	tx.wake(OverviewTopic)
	if service == intention.Wildcard {
		tx.wakeAll(kindIntentionsTo)
	} else {
		tx.wake(IntentionsToTopic(service))
	}
}

func (tx *txn) indexIntentions(e *api.ServiceIntentionsConfigEntry) {
	intentions := intention.FromEntry(e)
	tx.destinations.put(tx, e.Name, &destination{intentions, intention.NewSet(intentions)})
	for _, source := range e.Sources {
		if source.LegacyID != "" {
			tx.intentionIDs.put(tx, fold(source.LegacyID), e.Name)
		}
	}
}

func (tx *txn) unindexIntentions(e *api.ServiceIntentionsConfigEntry) {
	tx.destinations.remove(tx, e.Name)
	for _, source := range e.Sources {
		tx.intentionIDs.remove(tx, fold(source.LegacyID))
	}
}

func (v *View) intentionsEntry(destination string) *api.ServiceIntentionsConfigEntry {
	e, _ := v.Entry(api.ServiceIntentions, destination).(*api.ServiceIntentionsConfigEntry)
	return e
}

// Intentions returns every intention, in the order in which they are tried.
func (v *View) Intentions() []*api.Intention {
	return selectIntentions(v.destinations.list(""), func(*api.Intention) bool { return true })
}

// IntentionsTo returns, in that order, the intentions that apply to a destination.
func (v *View) IntentionsTo(service string) []*api.Intention {
	entries := slices.Compact([]*destination{v.destinations.get(service), v.destinations.get(intention.Wildcard)})
	return selectIntentions(entries, func(*api.Intention) bool { return true })
}

// IntentionsFrom returns, in that order, the intentions that apply to a source in this cluster.
func (v *View) IntentionsFrom(service string) []*api.Intention {
	return selectIntentions(v.destinations.list(""), func(i *api.Intention) bool {
		return (i.SourceName == service || i.SourceName == intention.Wildcard) && intention.IsLocal(i)
	})
}

func selectIntentions(entries []*destination, keep func(*api.Intention) bool) []*api.Intention {
	selected := []*api.Intention{}
	for _, d := range entries {
		if d == nil {
			continue
		}
		for _, i := range d.intentions {
			if keep(i) {
				selected = append(selected, i)
			}
		}
	}
	intention.Sort(selected)
	return selected
}

// IntentionByID returns the intention with that ID, or nil.
func (v *View) IntentionByID(id string) *api.Intention {
	return v.findIntention(v.intentionIDs.get(fold(id)), func(i *api.Intention) bool { return fold(i.ID) == fold(id) })
}

// IntentionBetween returns the intention that has exactly these names, or nil.
// peer is empty for a source in this cluster.
func (v *View) IntentionBetween(source, peer, destination string) *api.Intention {
	return v.findIntention(destination, func(i *api.Intention) bool {
		return i.SourceName == source && i.SourcePeer == peer && i.SourceSamenessGroup == ""
	})
}

func (v *View) findIntention(destination string, matches func(*api.Intention) bool) *api.Intention {
	if d := v.destinations.get(destination); d != nil {
		if at := slices.IndexFunc(d.intentions, matches); at >= 0 {
			return d.intentions[at]
		}
	}
	return nil
}

// IntentionRule returns the rule that decides calls from source to destination,
// or nil if the default does. Its cost does not grow with the number of sources.
func (v *View) IntentionRule(source, destination string) *intention.Rule {
	for _, name := range [...]string{destination, intention.Wildcard} {
		if d := v.destinations.get(name); d != nil {
			if rule := d.rules.Find(source, destination); rule != nil {
				return rule
			}
		}
	}
	return nil
}
