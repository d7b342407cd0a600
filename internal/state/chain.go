package state

import (
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/model"
)

// These topics have no marks of their own. Each takes the highest index among
// the entries that it is made from, so a change elsewhere does not move it.
const (
	kindChain    Kind = "chain"
	kindDefaults Kind = "defaults"
)

// ChainTopic covers the entries that can go into a service's discovery chain, and the trust domain.
func ChainTopic(service string) Topic { return Topic{kindChain, service} }

// DefaultsTopic covers the entries that WithDefaults merges into s.
func DefaultsTopic(s *model.Service) Topic {
	own, upstreams := chain.DefaultsOf(s)
	return Topic{kindDefaults, compound(append([]string{own}, upstreams...)...)}
}

// WithDefaults returns a proxy or a gateway with the central defaults merged
// in, or s itself if they add nothing.
func (v *View) WithDefaults(s *model.Service) *model.Service { return chain.WithDefaults(v, s) }

// trustDomainTopic moves when the trust domain is set, or the mesh is turned on
// or off, and not with each new root.
var trustDomainTopic = Topic{Kind: "trust-domain"}

// TrustDomain returns the cluster's, or why the mesh cannot be used. Besides
// RootsTopic, ChainTopic and IntentionsToTopic cover it.
func (v *View) TrustDomain() (string, error) {
	switch roots := v.Roots(); {
	case roots.Disabled:
		return "", model.ErrMeshOff
	case roots.TrustDomain == "":
		return "", model.ErrNoCA
	default:
		return roots.TrustDomain, nil
	}
}

// meshSawRoots runs after the public side of the CA changed.
func (tx *txn) meshSawRoots(before, after model.CARoots) {
	if before.Disabled != after.Disabled || before.TrustDomain != after.TrustDomain {
		tx.touch(trustDomainTopic)
		tx.wakeAll(kindChain)
		tx.wakeAll(kindIntentionsTo)
	}
}

func (tx *txn) copyTrustDomain(from *View) {
	roots := from.Roots()
	tx.caRoots.put(tx, "", model.CARoots{Disabled: roots.Disabled, TrustDomain: roots.TrustDomain})
	tx.copyMark(from, trustDomainTopic)
}

// eachChainEntry names the entries, there or not, that can go into a service's chain.
func (v *View) eachChainEntry(service string, visit func(kind, name string)) {
	visit(api.ProxyDefaults, api.ProxyConfigGlobal)
	for _, reached := range chain.Reach(v, service) {
		visit(api.ServiceDefaults, reached)
		for _, kind := range chain.RoutingKinds {
			if chain.Consults(service, kind, reached) {
				visit(kind, reached)
			}
		}
	}
}

func chainRule() topicRule {
	return topicRule{
		index: func(v *View, service string) uint64 {
			index := v.mark(trustDomainTopic)
			v.eachChainEntry(service, func(kind, name string) { index = max(index, v.mark(EntryTopic(kind, name))) })
			return index
		},
		extract: func(from *View, to *txn, service string) {
			to.copyTrustDomain(from)
			from.eachChainEntry(service, func(kind, name string) { to.copyEntry(from, kind, name) })
		},
		// The extract holds whole entries, which show more than the chain does.
		redact: func(tx *txn, service string, rights *acl.Authorizer) error {
			for _, reached := range chain.Reach(&tx.View, service) {
				if err := rights.Require(acl.Service.Read(reached)); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

func defaultsRule() topicRule {
	return topicRule{
		index: func(v *View, services string) uint64 {
			index := v.mark(EntryTopic(api.ProxyDefaults, api.ProxyConfigGlobal))
			for service := range strings.SplitSeq(services, "\x00") {
				index = max(index, v.mark(EntryTopic(api.ServiceDefaults, service)))
			}
			return index
		},
		extract: extractDefaults,
		redact: func(_ *txn, services string, rights *acl.Authorizer) error {
			own, _, _ := strings.Cut(services, "\x00")
			return rights.Require(acl.Service.Read(own))
		},
	}
}

// extractDefaults copies of each upstream's entry only its protocol.
func extractDefaults(from *View, to *txn, services string) {
	names := strings.Split(services, "\x00")
	for _, upstream := range names[1:] {
		to.copyMark(from, EntryTopic(api.ServiceDefaults, upstream))
		if whole, ok := from.Entry(api.ServiceDefaults, upstream).(*api.ServiceConfigEntry); ok {
			bare := &api.ServiceConfigEntry{Kind: whole.Kind, Name: whole.Name, Protocol: whole.Protocol}
			to.entries.put(to, compound(bare.Kind, bare.Name), entry.Stored{ConfigEntry: bare})
		}
	}
	to.copyEntry(from, api.ServiceDefaults, names[0])
	to.copyEntry(from, api.ProxyDefaults, api.ProxyConfigGlobal)
}
