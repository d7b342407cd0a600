package chain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
)

// DefaultConnectTimeout applies where no resolver sets one.
const DefaultConnectTimeout = 5 * time.Second

// place is what tells targets apart. It is in a datacenter or in a peer, never both.
type place struct{ service, subset, datacenter, peer string }

func (c *compiler) local(service, subset string) place {
	return place{service: service, subset: subset, datacenter: c.request.Datacenter}
}

// moved returns p with the parts that to sets. A subset belongs to its
// service, so it does not follow to another.
func (p place) moved(to place) place {
	if to.service != "" && to.service != p.service {
		p.service, p.subset = to.service, ""
	}
	p.subset, p.datacenter = cmp.Or(to.subset, p.subset), cmp.Or(to.datacenter, p.datacenter)
	if to.peer != "" {
		p = place{service: p.service, peer: to.peer}
	}
	return p
}

func (p place) label() string { return strings.TrimPrefix(p.subset+"."+p.service, ".") }

func (p place) id() string {
	if p.peer != "" {
		return scoped(p.service) + ".external." + p.peer
	}
	return scoped(p.label()) + "." + p.datacenter
}

func (p place) serverName(trustDomain string) string {
	if p.peer != "" {
		return scoped(p.service) + "." + p.peer + ".external." + trustDomain
	}
	return p.label() + "." + scope + "." + p.datacenter + ".internal." + trustDomain
}

var noResolver api.ServiceResolverConfigEntry

// follow applies redirects and the default subset, and returns where they end
// with the resolver entry there. A peer's services have their entries in the peer.
func (c *compiler) follow(p place) (place, *api.ServiceResolverConfigEntry, error) {
	var path []place
	for {
		if c.lookups++; c.lookups > maxLookups {
			return p, nil, fmt.Errorf("its routes, splits, redirects and failovers are over the fixed limit of %d", maxLookups)
		}
		if p.peer != "" {
			return p, &noResolver, nil
		}
		if slices.Contains(path, p) {
			return p, nil, redirectLoop(append(path, p))
		}
		if path = append(path, p); len(path) > maxDepth {
			return p, nil, fmt.Errorf("service-resolver %q starts more redirects in a row than the fixed limit of %d", path[0].service, maxDepth)
		}
		if err := c.checkProtocol(p.service); err != nil {
			return p, nil, err
		}
		e := cmp.Or(find[*api.ServiceResolverConfigEntry](c.entries, api.ServiceResolver, p.service), &noResolver)
		c.chain.Default = c.chain.Default && e == &noResolver
		if err := c.checkExternal(p.service, e); err != nil {
			return p, nil, err
		}
		if r := e.Redirect; r != nil {
			if next := p.moved(place{r.Service, r.ServiceSubset, r.Datacenter, r.Peer}); next != p {
				p = next
				continue
			}
		}
		p.subset = cmp.Or(p.subset, e.DefaultSubset)
		if _, defined := e.Subsets[p.subset]; !defined && p.subset != "" {
			return p, nil, fmt.Errorf("service %q does not have a subset named %q: define it in that service's service-resolver", p.service, p.subset)
		}
		return p, e, nil
	}
}

func redirectLoop(path []place) error {
	labels := make([]string, len(path))
	for i, p := range path {
		labels[i] = p.label()
	}
	return fmt.Errorf("detected circular resolver redirect: [%s]", strings.Join(labels, " -> "))
}

func (c *compiler) checkExternal(service string, e *api.ServiceResolverConfigEntry) error {
	if serviceDefaults(c.entries, service).ExternalSNI != "" && (e.Redirect != nil || len(e.Subsets)+len(e.Failover) > 0) {
		return fmt.Errorf("service %q has an external SNI set; its service-resolver cannot define redirects, subsets or failover", service)
	}
	return nil
}

func (c *compiler) resolver(start place) (*Node, error) {
	p, e, err := c.follow(start)
	if err != nil {
		return nil, err
	}
	target := c.target(p, e)
	node := &Node{Type: ResolverNode, Name: target.ID, LoadBalancer: e.LoadBalancer}
	if known := c.chain.Nodes[node.key()]; known != nil {
		return known, nil
	}
	node.Resolver = &Resolver{
		Default: e == &noResolver, Target: target.ID,
		ConnectTimeout: target.ConnectTimeout, RequestTimeout: model.Duration(e.RequestTimeout),
	}
	node.Resolver.Failover, err = c.failover(p, e)
	return node, err
}

// failover does not go on to the failover of the targets that it names.
func (c *compiler) failover(from place, e *api.ServiceResolverConfigEntry) (*Failover, error) {
	rule, ok := e.Failover[from.subset]
	if !ok {
		rule = e.Failover["*"]
	}
	var ids []string
	listed := map[place]bool{from: true}
	for _, to := range failoverPlaces(rule) {
		p, resolver, err := c.follow(from.moved(to))
		if err != nil {
			return nil, err
		}
		if !listed[p] {
			listed[p], ids = true, append(ids, c.target(p, resolver).ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	return &Failover{Targets: ids, Policy: cmp.Or(rule.Policy, proxyDefaults(c.entries).FailoverPolicy)}, nil
}

func failoverPlaces(rule api.ServiceResolverFailover) []place {
	var places []place
	for _, t := range rule.Targets {
		places = append(places, place{t.Service, t.ServiceSubset, t.Datacenter, t.Peer})
	}
	for _, datacenter := range rule.Datacenters {
		places = append(places, place{service: rule.Service, subset: rule.ServiceSubset, datacenter: datacenter})
	}
	if len(places) == 0 && rule.Service+rule.ServiceSubset != "" {
		places = append(places, place{service: rule.Service, subset: rule.ServiceSubset})
	}
	return places
}

// target adds the target at p, whose resolver entry is e, unless the chain has it.
func (c *compiler) target(p place, e *api.ServiceResolverConfigEntry) *Target {
	if known := c.targets[p]; known != nil {
		return known
	}
	defaults := serviceDefaults(c.entries, p.service)
	t := &Target{
		ID: p.id(), Service: p.service, ServiceSubset: p.subset, Namespace: scope, Partition: scope,
		Datacenter: p.datacenter, Peer: p.peer, Subset: e.Subsets[p.subset],
		MeshGateway:    cmp.Or(defaults.MeshGateway, proxyDefaults(c.entries).MeshGateway),
		ConnectTimeout: model.Duration(cmp.Or(e.ConnectTimeout, DefaultConnectTimeout)),
		SNI:            p.serverName(c.request.TrustDomain), Name: p.serverName(c.request.TrustDomain),
	}
	if defaults.ExternalSNI != "" && p.peer == "" {
		t.External, t.SNI, t.MeshGateway = true, defaults.ExternalSNI, api.MeshGatewayConfig{}
	}
	if gateway := c.request.OverrideMeshGateway; gateway.Mode != "" && gateway != t.MeshGateway && !t.External {
		t.MeshGateway, c.applied.OverrideMeshGateway = gateway, gateway
	}
	if timeout := c.request.OverrideConnectTimeout; timeout > 0 && model.Duration(timeout) != t.ConnectTimeout {
		t.ConnectTimeout, c.applied.OverrideConnectTimeout = model.Duration(timeout), timeout
	}
	// The service "v1.web" and the subset v1 of "web" would share an ID.
	for c.chain.Targets[t.ID] != nil {
		t.ID, t.Name = t.ID+"~", t.Name+"~"
	}
	c.targets[p], c.chain.Targets[t.ID] = t, t
	return t
}
