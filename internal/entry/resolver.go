package entry

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/filter"
	"github.com/legate-mesh/legate/internal/model"
)

// A subset's name becomes a label of a TLS server name.
var subsetName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

const maxSubsets = 256

func prepareResolver(e *api.ServiceResolverConfigEntry) error {
	if len(e.Subsets) > maxSubsets {
		return fmt.Errorf("Subsets is over the fixed limit of %d", maxSubsets)
	}
	return cmp.Or(
		serviceName("Name", e.Name),
		eachKey("Subsets", e.Subsets, checkSubset),
		checkOwnSubset(e, "DefaultSubset", e.Name, e.DefaultSubset),
		refuse(e.Redirect != nil && len(e.Failover) > 0, "Redirect and Failover exclude each other: keep one"),
		optional("Redirect", e.Redirect, func(r *api.ServiceResolverRedirect) error { return checkRedirect(e, r) }),
		eachKey("Failover", e.Failover, func(subset string, f api.ServiceResolverFailover) error { return checkFailover(e, subset, f) }),
		notNegative("ConnectTimeout", e.ConnectTimeout),
		notNegative("RequestTimeout", e.RequestTimeout),
		optional("PrioritizeByLocality", e.PrioritizeByLocality, checkLocality),
		optional("LoadBalancer", e.LoadBalancer, checkLoadBalancer),
	)
}

func checkSubset(name string, subset api.ServiceResolverSubset) error {
	if !subsetName.MatchString(name) {
		return errors.New("Name must be 1 to 63 lower-case letters, digits and inner dashes")
	}
	if _, err := filter.Compile[model.Instance](subset.Filter); err != nil {
		return fmt.Errorf("Filter: %w", err)
	}
	return nil
}

// checkOwnSubset looks up a subset if it is one of the resolver's own service.
func checkOwnSubset(e *api.ServiceResolverConfigEntry, field, service, subset string) error {
	if _, defined := e.Subsets[subset]; defined || subset == "" || cmp.Or(service, e.Name) != e.Name {
		return nil
	}
	return fmt.Errorf("%s %.80q is not a valid subset: define it under Subsets", field, subset)
}

func checkRedirect(e *api.ServiceResolverConfigEntry, r *api.ServiceResolverRedirect) error {
	return cmp.Or(
		refuse(*r == api.ServiceResolverRedirect{}, "Service, Datacenter, Peer or SamenessGroup must be set"),
		refuse(r.Service == "" && r.ServiceSubset != "", "ServiceSubset needs Service"),
		refuse(r.SamenessGroup != "" && r.ServiceSubset+r.Datacenter+r.Peer != "", "SamenessGroup excludes ServiceSubset, Datacenter and Peer"),
		checkTarget(e, api.ServiceResolverFailoverTarget{Service: r.Service, ServiceSubset: r.ServiceSubset, Datacenter: r.Datacenter, Peer: r.Peer}),
	)
}

func checkTarget(e *api.ServiceResolverConfigEntry, t api.ServiceResolverFailoverTarget) error {
	return cmp.Or(
		serviceName("Service", t.Service),
		refuse(t.Peer != "" && t.ServiceSubset+t.Datacenter != "", "Peer excludes ServiceSubset and Datacenter"),
		checkOwnSubset(e, "ServiceSubset", t.Service, t.ServiceSubset),
	)
}

func checkFailover(e *api.ServiceResolverConfigEntry, subset string, f api.ServiceResolverFailover) error {
	_, defined := e.Subsets[subset]
	direct := f.Service+f.ServiceSubset != "" || len(f.Datacenters) > 0
	return cmp.Or(
		refuse(!defined && subset != Wildcard, `Name is not a valid subset: define it under Subsets, or use "*"`),
		refuse(!direct && len(f.Targets) == 0 && f.SamenessGroup+f.Namespace == "", "Service, ServiceSubset, Datacenters, Targets or SamenessGroup must be set"),
		refuse(direct && len(f.Targets) > 0, "Targets excludes Service, ServiceSubset and Datacenters"),
		refuse(f.SamenessGroup != "" && len(f.Targets)+len(f.Datacenters) > 0, "SamenessGroup excludes Targets and Datacenters"),
		refuse(slices.Contains(f.Datacenters, ""), "Datacenters must not hold an empty name"),
		checkTarget(e, api.ServiceResolverFailoverTarget{Service: f.Service, ServiceSubset: f.ServiceSubset}),
		each("Targets", f.Targets, func(t *api.ServiceResolverFailoverTarget) error { return checkTarget(e, *t) }),
		optional("Policy", f.Policy, checkFailoverPolicy),
	)
}

func checkFailoverPolicy(p *api.ServiceResolverFailoverPolicy) error {
	return oneOf("Mode", p.Mode, "sequential", "order-by-locality")
}

func checkLocality(p *api.ServiceResolverPrioritizeByLocality) error {
	return oneOf("Mode", p.Mode, "none", "failover")
}

func checkLoadBalancer(b *api.LoadBalancer) error {
	ring := valueOf(b.RingHashConfig)
	return cmp.Or(
		oneOf("Policy", b.Policy, "random", "round_robin", "least_request", "ring_hash", "maglev"),
		refuse(b.RingHashConfig != nil && b.Policy != "ring_hash", `RingHashConfig needs Policy "ring_hash"`),
		refuse(ring.MaximumRingSize != 0 && ring.MinimumRingSize > ring.MaximumRingSize, "RingHashConfig.MinimumRingSize is above MaximumRingSize"),
		refuse(b.LeastRequestConfig != nil && b.Policy != "least_request", `LeastRequestConfig needs Policy "least_request"`),
		refuse(len(b.HashPolicies) > 0 && b.Policy != "ring_hash" && b.Policy != "maglev", `HashPolicies needs Policy "ring_hash" or "maglev"`),
		each("HashPolicies", b.HashPolicies, checkHashPolicy),
	)
}

func checkHashPolicy(p *api.HashPolicy) error {
	cookie := valueOf(p.CookieConfig)
	return cmp.Or(
		oneOf("Field", p.Field, "header", "cookie", "query_parameter"),
		refuse(p.SourceIP == (p.Field != ""), "Field or SourceIP must be set, and only one"),
		refuse((p.Field == "") != (p.FieldValue == ""), "Field and FieldValue must be set together"),
		refuse(p.CookieConfig != nil && p.Field != "cookie", `CookieConfig needs Field "cookie"`),
		refuse(cookie.Session && cookie.TTL != 0, "CookieConfig.Session and TTL exclude each other: keep one"),
		notNegative("CookieConfig.TTL", cookie.TTL),
	)
}
