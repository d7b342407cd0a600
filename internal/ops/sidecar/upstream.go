package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/filter"
	"github.com/legate-mesh/legate/internal/freeform"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/catalog"
	"github.com/legate-mesh/legate/internal/ops/entries"
	"github.com/legate-mesh/legate/internal/ops/query"
	"github.com/legate-mesh/legate/internal/state"
)

// Upstream is a local port and all that it leads to.
type Upstream struct {
	model.Upstream
	// Chain has one target if the upstream is a prepared query: the query's service.
	Chain *chain.Chain
	// Instances holds those of each target, by its ID. Critical ones are among them.
	Instances map[string][]model.Instance
}

// IsQuery reports whether the destination is a prepared query.
func (u Upstream) IsQuery() bool { return u.DestinationType == api.UpstreamDestTypePreparedQuery }

// chainSettings is the part of an upstream's Config that overrides its chain.
type chainSettings struct {
	Protocol         string
	ConnectTimeoutMs uint32
}

// addUpstreams leaves out an upstream that cannot work, and fails only if trying again can help.
func (p *proxy) addUpstreams(ctx context.Context, caller ops.Caller, s *Snapshot) error {
	for _, defined := range s.Proxy.Proxy.Upstreams {
		if defined.LocalBindPort == 0 && defined.LocalBindSocketPath == "" {
			continue // it only holds settings, for a transparent proxy
		}
		u := Upstream{Upstream: defined, Instances: map[string][]model.Instance{}}
		// The reader of the other settings reports a wrong value.
		settings, _ := freeform.Decode[chainSettings](u.Config)
		overrides := chain.Overrides{
			OverrideProtocol:       strings.ToLower(settings.Protocol),
			OverrideConnectTimeout: time.Duration(settings.ConnectTimeoutMs) * time.Millisecond,
		}
		var err error
		switch {
		case u.DestinationPeer != "":
			err = errors.New("Legate has no cluster peering")
		case u.IsQuery():
			err = p.runQuery(ctx, caller, &u, chain.Request{Datacenter: p.Datacenter, TrustDomain: s.Roots.TrustDomain, Overrides: overrides})
		default:
			err = p.readChain(ctx, caller, &u, overrides)
		}
		if model.IsPassing(err) || ctx.Err() != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if err != nil {
			s.Problems = append(s.Problems, fmt.Errorf("upstream %q: %w", u.DestinationName, err))
		}
		if u.Chain != nil {
			s.Upstreams = append(s.Upstreams, u)
		}
	}
	return nil
}

func (p *proxy) readChain(ctx context.Context, caller ops.Caller, u *Upstream, overrides chain.Overrides) error {
	if err := ops.CheckDatacenter(p.Datacenter, u.Datacenter); err != nil {
		return err
	}
	read, err := entries.Chain(u.DestinationName, p.Datacenter, overrides)
	if err != nil {
		return err
	}
	compiled, err := ops.Once(ctx, p.tracker, caller, 0, read)
	if err != nil {
		return err
	}
	u.Chain = compiled
	var problem error
	for _, id := range slices.Sorted(maps.Keys(compiled.Targets)) {
		u.Instances[id], err = p.instancesOf(ctx, caller, compiled.Targets[id])
		if model.IsPassing(err) {
			return err
		}
		problem = cmp.Or(problem, err)
	}
	return problem
}

func (p *proxy) instancesOf(ctx context.Context, caller ops.Caller, target *chain.Target) ([]model.Instance, error) {
	if target.Peer != "" || !strings.EqualFold(target.Datacenter, p.Datacenter) {
		return nil, fmt.Errorf("its target %s is in another cluster, and Legate does not federate", target.ID)
	}
	instances, err := ops.Once(ctx, p.tracker, caller, 0, catalog.Instances(catalog.Selection{
		Service: target.Service, Reach: catalog.ViaMesh, PassingOnly: target.Subset.OnlyPassing,
	}))
	if err != nil {
		return nil, err
	}
	inSubset, err := filter.Compile[model.Instance](target.Subset.Filter)
	if err != nil {
		return nil, fmt.Errorf("the filter of the subset %q of %q: %w", target.ServiceSubset, target.Service, err)
	}
	return ops.Keep(instances, inSubset), nil
}

// noEntries gives a service the default chain. Config entries do not apply to prepared queries.
type noEntries struct{}

func (noEntries) Entry(string, string) api.ConfigEntry { return nil }

func (p *proxy) runQuery(ctx context.Context, caller ops.Caller, u *Upstream, request chain.Request) error {
	if err := ops.CheckDatacenter(p.Datacenter, u.Datacenter); err != nil {
		return err
	}
	view, err := p.tracker.ViewOf(ctx, state.Want{Topic: state.QueriesTopic, Token: caller.Token})
	if err != nil {
		return err
	}
	q, err := query.Resolve(view, u.DestinationName)
	if err != nil {
		return err
	}
	if q.Token == model.HiddenQueryToken {
		return errors.New("the prepared query has a token of its own, which only servers hold: remove it, and let the proxy's token read the service")
	}
	result, err := query.Runner{Source: p.tracker, Tokens: p.Tokens}.Run(ctx, caller, q, query.Options{Connect: true})
	if err != nil {
		return err
	}
	request.Service = q.Service.Service
	if u.Chain, err = chain.Compile(noEntries{}, request); err != nil {
		return err
	}
	for id, target := range u.Chain.Targets {
		target.Name = u.DestinationName + ".default." + p.Datacenter + ".query." + request.TrustDomain
		u.Instances[id] = result.Instances
	}
	return nil
}
