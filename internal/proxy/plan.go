package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/balance"
	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/proxy/routing"
	"github.com/legate-mesh/legate/internal/watch"
)

// A plan is where an upstream's traffic goes under one version of its config and its chain.
type plan struct {
	Upstream // with the protocol and the ejection that are in force
	table    *routing.Table
	clusters map[*routing.Resolver][]*cluster
	// raw ends when the upstream comes to speak HTTP, which its TCP connections would escape.
	raw context.Context
	// err says why there is no table yet. With neither, the first request for the chain is still out.
	err error
}

func (p *plan) search(resolver *routing.Resolver, choice balance.Choice) (search, error) {
	s := search{clusters: p.clusters[resolver], choice: choice, timeout: cmp.Or(p.Timeout, resolver.ConnectTimeout)}
	if len(s.clusters) == 0 {
		return s, errors.New("its resolver leads to a peer, and cluster peering is not supported")
	}
	s.restart()
	return s, nil
}

// A planner keeps the plan of one upstream port current.
type planner struct {
	proxy *Proxy
	plans watch.Value[*plan]

	// stop ends the goroutine that follows the chain, which owns the rest until then.
	stop     func()
	clusters map[connect.Target]*cluster
	raw      rawScope
}

// follow replaces the config. Traffic waits until the agent has sent its chain.
func (p *planner) follow(config Upstream) {
	if p.stop != nil {
		p.stop()
	}
	p.plans.Set(&plan{Upstream: config})
	ctx, cancel := context.WithCancel(p.proxy.ctx)
	done := make(chan struct{})
	p.stop = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		p.run(ctx, config)
	}()
}

func (p *planner) close() {
	p.stop()
	for _, c := range p.clusters {
		c.close()
	}
}

// tabled is a chain that is ready for traffic.
type tabled struct {
	protocol string
	table    *routing.Table
}

func tableOf(c *chain.Chain) (tabled, error) {
	table, err := routing.New(c)
	return tabled{c.Protocol, table}, err
}

func (p *planner) run(ctx context.Context, config Upstream) {
	if config.Target.Query {
		direct, err := tableOf(chain.Direct(config.Target.Name))
		if err != nil {
			p.plans.Set(&plan{Upstream: config, err: err})
			return
		}
		p.install(config, direct)
		return
	}
	var answered, stale bool
	w := apiclient.Watch[tabled]{
		What: "discovery chain of " + config.Target.String(),
		Log:  p.proxy.log,
		Fetch: func(q *api.QueryOptions) (tabled, *api.QueryMeta, error) {
			q.Datacenter, q.AllowStale = config.Target.Datacenter, stale
			c, meta, err := fetchChain(p.proxy.client, config.Target.Name, config.Protocol, q)
			if err != nil {
				return tabled{}, nil, err
			}
			next, err := tableOf(c)
			return next, meta, err
		},
		Publish: func(next tabled) {
			answered, stale = true, false
			p.install(config, next)
		},
		Failed: func(err error) {
			if !answered {
				stale = true // with nothing held, an agent's old knowledge beats none
				p.plans.Set(&plan{Upstream: config, err: fmt.Errorf("reading the discovery chain of %s: %w", config.Target, err)})
			}
		},
	}
	_ = w.Follow(ctx) // it fails only with the token, which ends the service too
}

// install keeps the clusters that stay, and closes the others.
func (p *planner) install(config Upstream, from tabled) {
	config.Protocol, config.Ejection = cmp.Or(config.Protocol, from.protocol), cmp.Or(config.Ejection, balance.DefaultEjection)
	next := &plan{Upstream: config, table: from.table, clusters: map[*routing.Resolver][]*cluster{}}
	kept := map[connect.Target]*cluster{}
	for _, resolver := range from.table.Resolvers {
		for _, t := range resolver.Targets {
			if t.Peer != "" {
				continue
			}
			target := p.targetOf(config, t)
			if kept[target] = cmp.Or(kept[target], p.clusters[target]); kept[target] == nil {
				kept[target] = p.proxy.newCluster(target)
			}
			next.clusters[resolver] = append(next.clusters[resolver], kept[target])
		}
	}
	next.raw = p.raw.under(p.proxy.ctx, config.Protocol)
	p.plans.Set(next)
	for target, c := range p.clusters {
		if kept[target] == nil {
			c.close()
		}
	}
	p.clusters = kept
}

func (p *planner) targetOf(config Upstream, t *chain.Target) connect.Target {
	if config.Target.Query {
		return config.Target
	}
	target := connect.Target{Name: t.Service, Filter: t.Subset.Filter, OnlyPassing: t.Subset.OnlyPassing}
	if !strings.EqualFold(t.Datacenter, p.proxy.service.Identity().Datacenter) {
		target.Datacenter = t.Datacenter
	}
	return target
}

// current waits for the first plan, and returns it even with an error.
func (p *planner) current(ctx context.Context) (*plan, error) {
	var until time.Time
	for {
		newest, changed := p.plans.Get()
		if newest.table != nil || newest.err != nil {
			return newest, newest.err
		}
		if until.IsZero() {
			until = time.Now().Add(cmp.Or(newest.Timeout, chain.DefaultConnectTimeout))
		}
		if !changedBy(ctx, changed, until) {
			return newest, fmt.Errorf("the agent has not sent the discovery chain of %s", newest.Target)
		}
	}
}
