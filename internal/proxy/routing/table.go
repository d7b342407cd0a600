// Package routing turns a discovery chain into the decisions that the built-in
// proxy makes for a request: which route, which split, which headers, and
// whether to try again. It does no I/O.
package routing

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/chain"
)

// A Table is one version of a chain, ready for requests. It is safe for concurrent use.
type Table struct {
	// Resolvers are all that the routes lead to. A TCP service has just one.
	Resolvers []*Resolver
	routes    []*Route
}

// A Route is what happens to the requests that meet one condition.
type Route struct {
	Retry Retry
	// IdleTimeout is how long a request may move no data. Zero is for ever.
	IdleTimeout time.Duration

	match   match
	rewrite string
	splits  []*Split
	turn    atomic.Uint32
}

// A Split is one of the ways that a route's requests go.
type Split struct {
	Resolver *Resolver
	// Timeout is how long a request may take, with its retries and its whole answer. Zero is for ever.
	Timeout           time.Duration
	Request, Response HeaderChanges

	upTo float64 // its weight and those before it, in percent
}

// New refuses a chain whose nodes do not fit together, which no agent should send.
func New(c *chain.Chain) (*Table, error) {
	b := builder{chain: c, table: new(Table), resolvers: map[string]*Resolver{}}
	routes := []chain.Route{{NextNode: c.StartNode}}
	if start := c.Nodes[c.StartNode]; start != nil && len(start.Routes) > 0 {
		routes = start.Routes
	}
	for _, route := range routes {
		if err := b.addRoute(route); err != nil {
			return nil, fmt.Errorf("the discovery chain of %q: %w", c.ServiceName, err)
		}
	}
	return b.table, nil
}

// Route returns the first route that a request matches. path is as it was sent.
func (t *Table) Route(r *http.Request, path string) *Route {
	last := len(t.routes) - 1 // it matches everything
	for _, route := range t.routes[:last] {
		if route.match.matches(r, path) {
			return route
		}
	}
	return t.routes[last]
}

// Rewrite returns the path to send on, for one that matched the route.
func (r *Route) Rewrite(path string) string {
	if r.rewrite == "" {
		return path
	}
	return r.rewrite + path[min(len(r.match.literal), len(path)):]
}

// goldenStep is 2³² over the golden ratio. Steps of it cover a circle evenly
// from the first few on, and never fall in step with a caller's own pattern.
const goldenStep = 0x9e3779b9

// Split chooses by weight.
func (r *Route) Split() *Split {
	last := r.splits[len(r.splits)-1]
	if len(r.splits) == 1 {
		return last
	}
	point := float64(r.turn.Add(goldenStep)) / (math.MaxUint32 + 1) * last.upTo
	for _, split := range r.splits {
		if point < split.upTo {
			return split
		}
	}
	return last
}

type builder struct {
	chain     *chain.Chain
	table     *Table
	resolvers map[string]*Resolver
}

func (b *builder) addRoute(from chain.Route) (err error) {
	definition := cmp.Or(from.Definition, new(api.ServiceRoute))
	to := cmp.Or(definition.Destination, new(api.ServiceRouteDestination))
	route := &Route{Retry: retryOf(to), IdleTimeout: to.IdleTimeout, rewrite: to.PrefixRewrite}
	route.turn.Store(rand.Uint32())
	if definition.Match != nil && definition.Match.HTTP != nil {
		if route.match, err = newMatch(definition.Match.HTTP); err != nil {
			return err
		}
	}
	splits := []chain.Split{{Weight: 100, NextNode: from.NextNode}}
	if next := b.chain.Nodes[from.NextNode]; next != nil && len(next.Splits) > 0 {
		splits = next.Splits
	}
	total := 0.0
	for _, split := range splits {
		resolver, err := b.resolver(split.NextNode)
		if err != nil {
			return err
		}
		total += float64(split.Weight)
		own := cmp.Or(split.Definition, new(api.ServiceSplit))
		route.splits = append(route.splits, &Split{
			Resolver: resolver, Timeout: cmp.Or(to.RequestTimeout, resolver.requestTimeout), upTo: total,
			// The route's changes come last and so win, as in Envoy.
			Request:  headerChanges(own.RequestHeaders, to.RequestHeaders),
			Response: headerChanges(own.ResponseHeaders, to.ResponseHeaders),
		})
	}
	b.table.routes = append(b.table.routes, route)
	return nil
}

func (b *builder) resolver(key string) (*Resolver, error) {
	if known := b.resolvers[key]; known != nil {
		return known, nil
	}
	resolver, err := newResolver(b.chain, key)
	if err != nil {
		return nil, err
	}
	b.resolvers[key], b.table.Resolvers = resolver, append(b.table.Resolvers, resolver)
	return resolver, nil
}
