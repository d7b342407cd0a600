package state

import (
	"bytes"
	"encoding/json"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/model"
)

// SetEntry writes a prepared config entry, if it fits with the others. What is
// already stored just so is left alone.
type SetEntry struct {
	Entry entry.Stored
	// CAS, if set, is the ModifyIndex that the entry must have: zero if it must be new.
	CAS *uint64 `cbor:",omitempty"`
}

func (*SetEntry) name() string { return "entry.set" }

func (c *SetEntry) apply(tx *txn) error {
	if err := checkEntryIndex(tx.Entry(c.Entry.GetKind(), c.Entry.GetName()), c.CAS); err != nil {
		return err
	}
	return tx.putEntry(c.Entry.ConfigEntry)
}

// DeleteEntry removes a config entry, if the others fit without it. Removing
// what is not there succeeds.
type DeleteEntry struct {
	Kind, Name string
	CAS        *uint64 `cbor:",omitempty"`
}

func (*DeleteEntry) name() string { return "entry.delete" }

func (c *DeleteEntry) apply(tx *txn) error {
	old := tx.Entry(c.Kind, c.Name)
	if c.CAS != nil && old == nil {
		return model.Conflict("there is no such config entry")
	}
	if err := checkEntryIndex(old, c.CAS); err != nil || old == nil {
		return err
	}
	return tx.removeEntry(old)
}

func checkEntryIndex(current api.ConfigEntry, wanted *uint64) error {
	if index := indexesOf(current).ModifyIndex; wanted != nil && *wanted != index {
		return model.Conflict("the config entry has ModifyIndex %d, not %d", index, *wanted)
	}
	return nil
}

func indexesOf(e api.ConfigEntry) model.Indexes {
	if e == nil {
		return model.Indexes{}
	}
	return model.Indexes{CreateIndex: e.GetCreateIndex(), ModifyIndex: e.GetModifyIndex()}
}

func (tx *txn) putEntry(e api.ConfigEntry) error {
	old := tx.Entry(e.GetKind(), e.GetName())
	if old != nil && sameJSON(old, entry.Stamped(e, indexesOf(old))) {
		return nil
	}
	return tx.replaceEntry(old, e)
}

func sameJSON[T any](a, b T) bool {
	first, firstErr := json.Marshal(a)
	second, secondErr := json.Marshal(b)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

// replaceEntry stores e in place of old, which may be nil.
func (tx *txn) replaceEntry(old, e api.ConfigEntry) error {
	if old != nil {
		tx.unindexEntry(old)
	}
	e = entry.Stamped(e, tx.stamp(indexesOf(old)))
	if err := tx.checkAdmission(old, e); err != nil {
		return model.Invalid("%s is refused: %w", entry.Title(e), err)
	}
	tx.entries.put(tx, compound(e.GetKind(), e.GetName()), entry.Stored{ConfigEntry: e})
	tx.indexEntry(e)
	if err := tx.settleEntry(e.GetKind(), e.GetName()); err != nil {
		return model.Invalid("%s is refused: %w", entry.Title(e), err)
	}
	return nil
}

func (tx *txn) removeEntry(old api.ConfigEntry) error {
	tx.unindexEntry(old)
	tx.entries.remove(tx, compound(old.GetKind(), old.GetName()))
	if err := tx.settleEntry(old.GetKind(), old.GetName()); err != nil {
		return model.Invalid("%s cannot be deleted: %w", entry.Title(old), err)
	}
	return nil
}

// settleEntry runs after an entry was written or removed. It brings up to date
// all that follows from the entry, and checks all that depends on it.
func (tx *txn) settleEntry(kind, name string) error {
	tx.touch(EntryTopic(kind, name), EntriesTopic(kind))
	tx.settleVirtualIP(name)
	switch kind {
	case api.ServiceIntentions:
		tx.wakeIntentionsTo(name)
		return tx.checkIntentions(name)
	case api.ServiceRouter:
		return tx.settleChain(name)
	case api.ServiceSplitter, api.ServiceResolver:
		return tx.settleChainsThrough(name)
	case api.ServiceDefaults:
		tx.wakeAll(kindDefaults)
		tx.relinkWildcards(name)
		if err := tx.settleChainsThrough(name); err != nil {
			return err
		}
		return tx.checkProtocolUsers(name)
	case api.ProxyDefaults:
		tx.wakeAll(kindDefaults)
		tx.wakeAll(kindChain)
		for _, gateway := range tx.wildcardGateways.list(compound(api.IngressGateway, "")) {
			tx.relinkGateway(api.IngressGateway, gateway.GetName())
		}
		return tx.checkEveryProtocolUser()
	case api.IngressGateway, api.TerminatingGateway:
		tx.relinkGateway(kind, name)
		return tx.checkListeners(tx.Entry(kind, name))
	case api.JWTProvider:
		return tx.checkEveryIntention()
	}
	return nil
}

// meshSawService runs after a service was written (before may be nil) or removed (after is nil).
func (tx *txn) meshSawService(before, after *model.Service) {
	for _, s := range [...]*model.Service{before, after} {
		if s == nil {
			continue
		}
		if s.Kind == api.ServiceKindTypical {
			tx.relinkWildcards(s.Service)
		}
		if name := s.MeshName(); name != "" {
			tx.relinkWildcards(name)
			tx.settleVirtualIP(name)
		}
	}
}
