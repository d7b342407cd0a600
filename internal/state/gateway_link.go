package state

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/model"
)

// linkedNames returns the services that a gateway's entry lists, the wildcard too.
func linkedNames(e api.ConfigEntry) (names []string) {
	switch e := e.(type) {
	case *api.TerminatingGatewayConfigEntry:
		for _, s := range e.Services {
			names = append(names, s.Name)
		}
	case *api.IngressGatewayConfigEntry:
		for _, listener := range e.Listeners {
			for _, s := range listener.Services {
				names = append(names, s.Name)
			}
		}
	}
	return names
}

func linksEveryService(e api.ConfigEntry) bool {
	return slices.Contains(linkedNames(e), entry.Wildcard)
}

// relinkWildcards brings up to date whether the wildcards of gateways cover a service.
func (tx *txn) relinkWildcards(service string) {
	for _, gateway := range tx.wildcardGateways.scan("") {
		tx.relink(gateway.GetKind(), gateway.GetName(), service)
	}
}

// relinkGateway brings all of a gateway's links in line with its entry, which may be gone.
func (tx *txn) relinkGateway(kind, gateway string) {
	candidates := map[string]bool{}
	for _, link := range tx.GatewayServices(gateway) {
		candidates[link.Service.Name] = true
	}
	for _, name := range linkedNames(tx.Entry(kind, gateway)) {
		candidates[name] = true
	}
	if candidates[entry.Wildcard] {
		for _, index := range []*table[placement]{&tx.servicesByName, &tx.servicesByMesh} {
			for key := range index.scan("") {
				service, _, _ := strings.Cut(key, "\x00")
				candidates[service] = true
			}
		}
		for _, defaults := range tx.Entries(api.ServiceDefaults) {
			candidates[defaults.GetName()] = true
		}
	}
	for _, service := range slices.Sorted(maps.Keys(candidates)) {
		tx.relink(kind, gateway, service)
	}
}

func (tx *txn) relink(kind, gateway, service string) {
	if service == entry.Wildcard {
		return
	}
	var links []api.GatewayService
	switch e := tx.Entry(kind, gateway).(type) {
	case *api.TerminatingGatewayConfigEntry:
		links = tx.terminatingLinks(e, service)
	case *api.IngressGatewayConfigEntry:
		links = tx.ingressLinks(e, service)
	}
	key := compound(fold(service), kind, gateway)
	switch {
	case reflect.DeepEqual(links, tx.links.get(key)):
		return
	case links == nil:
		tx.links.remove(tx, key)
		tx.linksByGateway.remove(tx, compound(fold(gateway), key))
	default:
		tx.links.put(tx, key, links)
		tx.linksByGateway.put(tx, compound(fold(gateway), key), links)
	}
	tx.touch(GatewayTopic(gateway))
	tx.touchLinked(kind, service)
	tx.settleVirtualIP(service)
}

func newLink(gateway api.ConfigEntry, service string, fromWildcard bool) api.GatewayService {
	return api.GatewayService{
		Gateway: api.CompoundServiceName{Name: gateway.GetName()}, GatewayKind: api.ServiceKind(gateway.GetKind()),
		Service: api.CompoundServiceName{Name: service}, FromWildcard: fromWildcard,
	}
}

// pick returns the position of the item that names service, or else of the wildcard, or -1.
func pick[T any](items []T, name func(T) string, service string) int {
	if at := slices.IndexFunc(items, func(item T) bool { return fold(name(item)) == fold(service) }); at >= 0 {
		return at
	}
	return slices.IndexFunc(items, func(item T) bool { return name(item) == entry.Wildcard })
}

// terminatingLinks lets the wildcard cover the services that are outside the mesh.
func (v *View) terminatingLinks(e *api.TerminatingGatewayConfigEntry, service string) []api.GatewayService {
	at := pick(e.Services, func(s api.LinkedService) string { return s.Name }, service)
	if at < 0 {
		return nil
	}
	listed := e.Services[at]
	link := newLink(e, listed.Name, false)
	if listed.Name == entry.Wildcard {
		if link = newLink(e, v.nameOutsideMesh(service), true); link.Service.Name == "" {
			return nil
		}
	}
	link.CAFile, link.CertFile, link.KeyFile, link.SNI = listed.CAFile, listed.CertFile, listed.KeyFile, listed.SNI
	return []api.GatewayService{link}
}

// ingressLinks lets the wildcard cover the services in the mesh that speak the listener's protocol.
func (v *View) ingressLinks(e *api.IngressGatewayConfigEntry, service string) (links []api.GatewayService) {
	for _, listener := range e.Listeners {
		at := pick(listener.Services, func(s api.IngressService) string { return s.Name }, service)
		if at < 0 {
			continue
		}
		listed := listener.Services[at]
		link := newLink(e, listed.Name, false)
		if listed.Name == entry.Wildcard {
			link = newLink(e, v.nameInMesh(service), true)
			if link.Service.Name == "" || chain.Protocol(v, link.Service.Name) != listener.Protocol {
				continue
			}
		}
		link.Port, link.Protocol, link.Hosts = listener.Port, listener.Protocol, listed.Hosts
		links = append(links, link)
	}
	return links
}

// nameInMesh returns a service's name as its first sidecar or native instance spells it, or "".
func (v *View) nameInMesh(service string) string {
	for _, at := range v.servicesByMesh.scan(compound(fold(service), "")) {
		return at.service.MeshName()
	}
	return ""
}

// nameOutsideMesh returns a service's name if it is an outside destination, or
// has plain instances and no way into the mesh of its own. Otherwise it returns "".
func (v *View) nameOutsideMesh(service string) string {
	for key := range v.namedServices.scan(compound(fold(service), api.ServiceDefaults, "")) {
		name := key[strings.LastIndexByte(key, 0)+1:]
		if defaults, ok := v.Entry(api.ServiceDefaults, name).(*api.ServiceConfigEntry); ok && defaults.Destination != nil {
			return name
		}
	}
	if fold(service) == model.ServerService || v.nameInMesh(service) != "" {
		return ""
	}
	for _, at := range v.servicesByName.scan(compound(fold(service), "")) {
		if at.service.Kind == api.ServiceKindTypical {
			return at.service.Service
		}
	}
	return ""
}
