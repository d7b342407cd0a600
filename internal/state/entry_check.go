package state

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/entry"
)

// Whether entries fit together is checked inside the command, so that two
// writes which are each fine cannot race into a state that is not.

// checkAdmission holds the rules that look only at a write, and not at what is
// stored already. old, which may be nil, is no longer indexed.
func (v *View) checkAdmission(old, e api.ConfigEntry) error {
	if e, ok := e.(*api.ServiceIntentionsConfigEntry); ok {
		for i, source := range e.Sources {
			if other, taken := v.intentionIDs.lookup(fold(source.LegacyID)); taken {
				return fmt.Errorf("Sources[%d].LegacyID is that of an intention toward %q: leave it out", i, other)
			}
		}
	}
	if isPermissive(e) && !isPermissive(old) {
		mesh, _ := v.Entry(api.MeshConfig, api.MeshConfigMesh).(*api.MeshConfigEntry)
		if mesh == nil || !mesh.AllowEnablingPermissiveMutualTLS {
			return errors.New("cannot set MutualTLSMode=permissive because AllowEnablingPermissiveMutualTLS=false in the mesh config entry")
		}
	}
	return nil
}

func isPermissive(e api.ConfigEntry) bool {
	switch e := e.(type) {
	case *api.ServiceConfigEntry:
		return e.MutualTLSMode == api.MutualTLSModePermissive
	case *api.ProxyConfigEntry:
		return e.MutualTLSMode == api.MutualTLSModePermissive
	}
	return false
}

// settleChainsThrough wakes and compiles each chain that can reach a service.
func (tx *txn) settleChainsThrough(service string) error {
	referrers := func(kind, to string) []string { return tx.referrers.list(compound(to, kind, "")) }
	affected := chain.Closure(service, func(to string) []string {
		return append(referrers(api.ServiceSplitter, to), referrers(api.ServiceResolver, to)...)
	})
	// A router counts only in its own chain, so the search ends at one.
	for _, reached := range affected {
		affected = append(affected, referrers(api.ServiceRouter, reached)...)
	}
	slices.Sort(affected)
	for _, name := range slices.Compact(affected) {
		if err := tx.settleChain(name); err != nil {
			return err
		}
	}
	return nil
}

func (tx *txn) settleChain(service string) error {
	tx.wake(ChainTopic(service))
	return tx.checkChain(service)
}

// checkChain needs no real datacenter: whether a chain compiles does not depend on it.
func (v *View) checkChain(service string) error {
	if _, err := chain.Compile(v, chain.Request{Service: service, Datacenter: "local"}); err != nil {
		return fmt.Errorf("the chain of %q would not compile: %w", service, err)
	}
	return nil
}

// checkProtocolUsers checks what counts on a service's protocol, chains aside.
func (v *View) checkProtocolUsers(service string) error {
	for _, links := range v.links.scan(compound(fold(service), api.IngressGateway, "")) {
		if err := v.checkListeners(v.Entry(api.IngressGateway, links[0].Gateway.Name)); err != nil {
			return err
		}
	}
	return v.checkIntentions(service)
}

func (v *View) checkEveryProtocolUser() error {
	for _, kind := range chain.RoutingKinds {
		for _, e := range v.Entries(kind) {
			if err := v.checkChain(e.GetName()); err != nil {
				return err
			}
		}
	}
	for _, gateway := range v.Entries(api.IngressGateway) {
		if err := v.checkListeners(gateway); err != nil {
			return err
		}
	}
	return v.checkEveryIntention()
}

// checkListeners checks that an ingress gateway speaks its services' protocols. Anything else passes.
func (v *View) checkListeners(e api.ConfigEntry) error {
	gateway, ok := e.(*api.IngressGatewayConfigEntry)
	if !ok {
		return nil
	}
	for _, listener := range gateway.Listeners {
		for _, s := range listener.Services {
			if protocol := chain.Protocol(v, s.Name); s.Name != entry.Wildcard && protocol != listener.Protocol {
				return fmt.Errorf("service %q has protocol %q, which does not match defined listener protocol %q on port %d of %s",
					s.Name, protocol, listener.Protocol, listener.Port, entry.Title(e))
			}
		}
	}
	return nil
}

func (v *View) checkEveryIntention() error {
	for destination := range v.destinations.scan("") {
		if err := v.checkIntentions(destination); err != nil {
			return err
		}
	}
	return nil
}

// checkIntentions checks that a proxy could enforce the intentions toward a destination.
func (v *View) checkIntentions(destination string) error {
	e := v.intentionsEntry(destination)
	if e == nil {
		return nil
	}
	perRequest := e.JWT != nil || slices.ContainsFunc(e.Sources, func(s *api.SourceIntention) bool { return len(s.Permissions) > 0 })
	if protocol := chain.Protocol(v, destination); perRequest && !chain.IsHTTP(protocol) {
		return fmt.Errorf("service %q has protocol %q, which is incompatible with L7 intentions permissions: "+
			"its service-intentions needs Protocol http, http2 or grpc in service-defaults", destination, protocol)
	}
	for _, provider := range entry.JWTProviders(e) {
		if v.Entry(api.JWTProvider, provider) == nil {
			return fmt.Errorf("%s needs the jwt-provider %q", entry.Title(e), provider)
		}
	}
	return nil
}
