package state

import (
	"fmt"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/entry"
)

// An entry's name is matched exactly, as the ACL rules that guard it are.
type entryTables struct {
	entries table[entry.Stored] // kind, name

	referrers     table[string]   // service, kind, name → the name of a routing entry that leads to it
	namedServices table[struct{}] // folded service, kind, name: the entries that earn it a virtual IP

	intentionTables
	gatewayTables
	virtualIPTables
}

const (
	kindEntry   Kind = "entry"
	kindEntries Kind = "entries"
)

// EntryTopic covers one config entry.
func EntryTopic(kind, name string) Topic { return Topic{kindEntry, compound(kind, name)} }

// EntriesTopic covers every config entry of a kind.
func EntriesTopic(kind string) Topic { return Topic{kindEntries, kind} }

func entryArea() area {
	return area{
		commands: []Command{new(SetEntry), new(DeleteEntry), new(SetIntention), new(DeleteIntention), new(SetManualIPs)},
		sections: []section{
			newSection("entries", func(v *View) *table[entry.Stored] { return &v.entries }, loadEntry),
			newSection("gateway-links", func(v *View) *table[[]api.GatewayService] { return &v.links }, loadLinks),
			newSection("virtual-ips", func(v *View) *table[virtualIP] { return &v.virtualIPs }, loadVirtualIP),
			newSection("virtual-ip-cursor", func(v *View) *table[uint32] { return &v.lastOffset }, nil),
		},
		topics: map[Kind]topicRule{
			kindEntry:        {exists: func(v *View, key string) bool { return v.entries.get(key).ConfigEntry != nil }},
			kindIntentionsTo: intentionsToRule(),
			kindChain:        chainRule(),
			kindDefaults:     defaultsRule(),
			kindGateway:      gatewayRule(),
			kindIngress:      ingressRule(),
			kindVirtualIP:    virtualIPRule(),
		},
	}
}

// Entry returns a config entry, or nil.
func (v *View) Entry(kind, name string) api.ConfigEntry {
	return v.entries.get(compound(kind, name)).ConfigEntry
}

// Entries returns the config entries of a kind, by name.
func (v *View) Entries(kind string) []api.ConfigEntry {
	found := []api.ConfigEntry{}
	for _, stored := range v.entries.scan(compound(kind, "")) {
		found = append(found, stored.ConfigEntry)
	}
	return found
}

func loadEntry(tx *txn, key string, stored entry.Stored) error {
	if stored.ConfigEntry == nil || key != compound(stored.GetKind(), stored.GetName()) {
		return fmt.Errorf("the config entry under %q is another", strings.ReplaceAll(key, "\x00", "/"))
	}
	tx.indexEntry(stored.ConfigEntry)
	return nil
}

// indexEntry touches no topic, so that loading a snapshot can use it too.
func (tx *txn) indexEntry(e api.ConfigEntry) {
	kind, name := e.GetKind(), e.GetName()
	for _, service := range chain.References(e) {
		tx.referrers.put(tx, compound(service, kind, name), name)
	}
	if earnsVirtualIP(e) {
		tx.namedServices.put(tx, compound(fold(name), kind, name), struct{}{})
	}
	if linksEveryService(e) {
		tx.wildcardGateways.put(tx, compound(kind, name), e)
	}
	if e, ok := e.(*api.ServiceIntentionsConfigEntry); ok {
		tx.indexIntentions(e)
	}
}

func (tx *txn) unindexEntry(e api.ConfigEntry) {
	kind, name := e.GetKind(), e.GetName()
	for _, service := range chain.References(e) {
		tx.referrers.remove(tx, compound(service, kind, name))
	}
	tx.namedServices.remove(tx, compound(fold(name), kind, name))
	tx.wildcardGateways.remove(tx, compound(kind, name))
	if e, ok := e.(*api.ServiceIntentionsConfigEntry); ok {
		tx.unindexIntentions(e)
	}
}

// copyEntry enters an entry of another View in an extract, with its index even if it is missing.
func (tx *txn) copyEntry(from *View, kind, name string) {
	if e := from.Entry(kind, name); e != nil {
		tx.entries.put(tx, compound(kind, name), entry.Stored{ConfigEntry: e})
		tx.indexEntry(e)
	}
	tx.copyMark(from, EntryTopic(kind, name))
}
