package state

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/model"
)

// A service has a virtual IP for as long as the mesh can reach it or an entry is about it.
type virtualIPTables struct {
	virtualIPs table[virtualIP] // folded service
	lastOffset table[uint32]    // one row, under the empty key

	offsetsInUse table[struct{}] // the address
	manualOwners table[string]   // a manual address → folded service
}

type virtualIP struct {
	Service string
	Offset  uint32
	Manual  []string `cbor:",omitempty"`
}

// Addresses come from 240.0.0.0/4, which nothing routes.
const (
	virtualNetwork = 240 << 24
	maxOffset      = 1<<28 - 2
)

func (ip virtualIP) address() netip.Addr {
	var bytes [4]byte
	binary.BigEndian.PutUint32(bytes[:], virtualNetwork+ip.Offset)
	return netip.AddrFrom4(bytes)
}

const kindVirtualIP Kind = "virtual-ip"

// VirtualIPTopic covers a service's virtual IPs.
func VirtualIPTopic(service string) Topic { return Topic{kindVirtualIP, fold(service)} }

func virtualIPRule() topicRule {
	return topicRule{
		exists: func(v *View, service string) bool { return v.virtualIPs.get(service).Offset != 0 },
		extract: func(from *View, to *txn, service string) {
			if ip, ok := from.virtualIPs.lookup(service); ok {
				to.virtualIPs.put(to, service, ip)
			}
		},
		redact: func(tx *txn, service string, rights *acl.Authorizer) error {
			if !rights.Allows(acl.Service.Read(tx.virtualIPs.get(service).Service)) {
				tx.virtualIPTables = virtualIPTables{}
			}
			return nil
		},
	}
}

// VirtualIP returns the address that the cluster gave a service, if it has one.
func (v *View) VirtualIP(service string) (netip.Addr, bool) {
	ip, ok := v.virtualIPs.lookup(fold(service))
	if !ok {
		return netip.Addr{}, false
	}
	return ip.address(), true
}

// ManualIPs returns the further addresses that an operator gave a service.
func (v *View) ManualIPs(service string) []string { return v.virtualIPs.get(fold(service)).Manual }

func loadVirtualIP(tx *txn, service string, ip virtualIP) error {
	tx.offsetsInUse.put(tx, ip.address().String(), struct{}{})
	for _, address := range ip.Manual {
		tx.manualOwners.put(tx, address, service)
	}
	return nil
}

func earnsVirtualIP(e api.ConfigEntry) bool {
	kind := e.GetKind()
	return e.GetName() != entry.Wildcard &&
		(kind == api.ServiceDefaults || kind == api.ServiceIntentions || slices.Contains(chain.RoutingKinds, kind))
}

// settleVirtualIP gives a service an address, or takes it back, as it now deserves.
func (tx *txn) settleVirtualIP(service string) {
	key := fold(service)
	prefix := compound(key, "")
	deserved := tx.servicesByMesh.hasPrefix(prefix) || tx.namedServices.hasPrefix(prefix) ||
		tx.links.hasPrefix(compound(key, api.TerminatingGateway, ""))
	ip, held := tx.virtualIPs.lookup(key)
	switch {
	case deserved == held:
		return
	case deserved:
		ip = virtualIP{Service: service, Offset: tx.nextOffset()}
		tx.virtualIPs.put(tx, key, ip)
		tx.offsetsInUse.put(tx, ip.address().String(), struct{}{})
	default:
		tx.virtualIPs.remove(tx, key)
		tx.offsetsInUse.remove(tx, ip.address().String())
		for _, address := range ip.Manual {
			tx.manualOwners.remove(tx, address)
		}
	}
	tx.touch(VirtualIPTopic(service))
}

// nextOffset goes round the whole network before it gives an address out
// again, so that a caller with an old DNS answer reaches no other service.
func (tx *txn) nextOffset() uint32 {
	ip := virtualIP{Offset: tx.lastOffset.get("")}
	for inUse := true; inUse; {
		ip.Offset = ip.Offset%maxOffset + 1
		_, inUse = tx.offsetsInUse.lookup(ip.address().String())
	}
	tx.lastOffset.put(tx, "", ip.Offset)
	return ip.Offset
}

// SetManualIPs replaces a service's manual addresses, and takes them from any
// other service. It fails with model.KindNotFound if the service has no virtual IP.
type SetManualIPs struct {
	Service   string
	Addresses []string // in their normal form, sorted, each once
}

func (*SetManualIPs) name() string { return "virtual-ip.set-manual" }

func (c *SetManualIPs) apply(tx *txn) error {
	if _, held := tx.VirtualIP(c.Service); !held {
		return model.NotFound("service %q has no virtual IP", c.Service)
	}
	for _, other := range tx.ManualIPOwners(c.Addresses, c.Service) {
		tx.putManualIPs(other, slices.DeleteFunc(slices.Clone(tx.ManualIPs(other)), func(address string) bool {
			return slices.Contains(c.Addresses, address)
		}))
	}
	tx.putManualIPs(c.Service, c.Addresses)
	return nil
}

// ManualIPOwners returns, sorted, the services besides except that have any of the addresses.
func (v *View) ManualIPOwners(addresses []string, except string) (services []string) {
	for _, address := range addresses {
		if owner, owned := v.manualOwners.lookup(address); owned && owner != fold(except) {
			services = append(services, v.virtualIPs.get(owner).Service)
		}
	}
	slices.Sort(services)
	return slices.Compact(services)
}

func (tx *txn) putManualIPs(service string, addresses []string) {
	key := fold(service)
	ip := tx.virtualIPs.get(key)
	if slices.Equal(ip.Manual, addresses) {
		return
	}
	for _, address := range ip.Manual {
		tx.manualOwners.remove(tx, address)
	}
	for _, address := range addresses {
		tx.manualOwners.put(tx, address, key)
	}
	ip.Manual = append([]string(nil), addresses...) // nil if empty, as after a snapshot
	tx.virtualIPs.put(tx, key, ip)
	tx.touch(VirtualIPTopic(service))
}
