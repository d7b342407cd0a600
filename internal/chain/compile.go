package chain

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/mitchellh/hashstructure"
)

// scope is the only namespace and the only partition.
const scope = "default"

// Bounds on one chain. Nested splitters and failovers multiply, so a few small
// entries could otherwise keep every server busy for good.
const (
	maxSplits  = 4096  // made while flattening
	maxLookups = 16384 // of a resolver, for a route, a split, a redirect or a failover
	maxDepth   = 64    // of nested splitters, and of redirects in a row
)

// Request says which chain to compile.
type Request struct {
	Service     string
	Datacenter  string // where the caller is
	TrustDomain string
	Overrides
}

// Overrides are what an upstream's own configuration puts above the entries.
type Overrides struct {
	OverrideProtocol       string // "tcp" leaves routers and splitters out
	OverrideMeshGateway    api.MeshGatewayConfig
	OverrideConnectTimeout time.Duration
}

// hash has Consul's value, which ends up in the names of Envoy's clusters and
// so in users' dashboards. The type's name would go into it, hence the copy.
func (o Overrides) hash() (string, error) {
	if o == (Overrides{}) {
		return "", nil
	}
	sum, err := hashstructure.Hash(struct {
		OverrideProtocol       string
		OverrideMeshGateway    api.MeshGatewayConfig
		OverrideConnectTimeout time.Duration
	}(o), nil)
	return fmt.Sprintf("%.8s", fmt.Sprintf("%x", sum)), err
}

type compiler struct {
	entries Entries
	request Request
	chain   *Chain

	// applied holds the overrides that made a difference.
	applied   Overrides
	targets   map[place]*Target
	splitters map[string]*Node
	nesting   []string // the splitters being flattened, outermost first
	splits    int
	lookups   int
}

// Compile returns a service's chain, or says why its entries do not fit together.
func Compile(entries Entries, request Request) (*Chain, error) {
	defaults := serviceDefaults(entries, request.Service)
	c := &compiler{
		entries: entries, request: request, targets: map[place]*Target{}, splitters: map[string]*Node{},
		chain: &Chain{
			ServiceName: request.Service, Namespace: scope, Partition: scope, Datacenter: request.Datacenter,
			Default: true, Protocol: Protocol(entries, request.Service),
			ServiceMeta:     defaults.Meta,
			EnvoyExtensions: extensions(proxyDefaults(entries), defaults, nil),
			Nodes:           map[string]*Node{}, Targets: map[string]*Target{},
		},
	}
	start, err := c.start()
	if err != nil {
		return nil, err
	}
	if start.Type != ResolverNode && !IsHTTP(c.chain.Protocol) {
		return nil, fmt.Errorf("discovery chain %q uses a protocol %q that does not permit advanced routing or splitting behavior: "+
			"its service-%s needs Protocol http, http2 or grpc in service-defaults", request.Service, c.chain.Protocol, start.Type)
	}
	c.chain.StartNode = c.add(start)
	if override := request.OverrideProtocol; override != "" && override != c.chain.Protocol {
		c.chain.Protocol, c.applied.OverrideProtocol = override, override
	}
	c.chain.CustomizationHash, err = c.applied.hash()
	return c.chain, err
}

// add makes a node part of the chain, and returns its key.
func (c *compiler) add(node *Node) string {
	c.chain.Nodes[node.key()] = node
	return node.key()
}

func (c *compiler) start() (*Node, error) {
	service := c.request.Service
	if override := c.request.OverrideProtocol; override != "" && !IsHTTP(override) {
		return c.resolver(c.local(service, ""))
	}
	if router := find[*api.ServiceRouterConfigEntry](c.entries, api.ServiceRouter, service); router != nil {
		return c.router(router)
	}
	return c.splitterOrResolver(service, "")
}

func (c *compiler) router(e *api.ServiceRouterConfigEntry) (*Node, error) {
	c.chain.Default = false
	node := &Node{Type: RouterNode, Name: scoped(e.Name)}
	rest := api.ServiceRoute{
		Match:       &api.ServiceRouteMatch{HTTP: &api.ServiceRouteHTTPMatch{PathPrefix: "/"}},
		Destination: &api.ServiceRouteDestination{Service: e.Name, Namespace: scope, Partition: scope},
	}
	for _, route := range append(e.Routes[:len(e.Routes):len(e.Routes)], rest) {
		to := cmp.Or(route.Destination, rest.Destination)
		next, err := c.splitterOrResolver(cmp.Or(to.Service, e.Name), to.ServiceSubset)
		if err != nil {
			return nil, err
		}
		node.Routes = append(node.Routes, Route{Definition: &route, NextNode: c.add(next)})
	}
	return node, nil
}

// splitterOrResolver passes over the splitter when a subset is already chosen.
func (c *compiler) splitterOrResolver(service, subset string) (*Node, error) {
	if e := find[*api.ServiceSplitterConfigEntry](c.entries, api.ServiceSplitter, service); e != nil && subset == "" {
		return c.splitter(e)
	}
	return c.resolver(c.local(service, subset))
}

// checkProtocol refuses a service that speaks something else than the chain's first.
func (c *compiler) checkProtocol(service string) error {
	if protocol := Protocol(c.entries, service); protocol != c.chain.Protocol {
		return fmt.Errorf("discovery chain %q uses inconsistent protocols; service %q has %q which is not %q: give both the same Protocol in service-defaults",
			c.request.Service, service, protocol, c.chain.Protocol)
	}
	return nil
}

func scoped(service string) string { return service + "." + scope + "." + scope }

// Direct returns the chain of a service that has no entries.
func Direct(service string) *Chain {
	target := &Target{ID: service, Service: service}
	node := &Node{Type: ResolverNode, Name: service, Resolver: &Resolver{Default: true, Target: target.ID}}
	return &Chain{
		ServiceName: service, Default: true, Protocol: TCP, StartNode: node.key(),
		Nodes: map[string]*Node{node.key(): node}, Targets: map[string]*Target{target.ID: target},
	}
}
