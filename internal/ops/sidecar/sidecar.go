// Package sidecar follows all that one registered proxy needs, as its token may
// see it: its registration, certificates, intentions and upstreams.
package sidecar

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/leaf"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/ca"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/watch"
)

// Snapshot is a proxy's world at one moment. It never changes.
type Snapshot struct {
	Proxy        *model.Service // with the central defaults merged in
	Datacenter   string
	AgentAddress netip.Addr
	Roots        model.CARoots
	Leaf         *leaf.Leaf
	Intentions   []*api.Intention // those that apply to the proxy's service
	DefaultAllow bool
	Upstreams    []Upstream
	Exposed      []api.ExposePath // the proxy's own, and those of its service's checks
	// Problems say what the proxy has to do without, and why.
	Problems []error
}

// Registrations is the services of this agent.
type Registrations interface {
	// Service also returns a channel that is closed when the service changes or goes.
	Service(id string) (*model.Service, <-chan struct{}, error)
	// ExposedChecks returns the paths that a proxy must serve for its service's checks.
	ExposedChecks(proxyID string) ([]api.ExposePath, <-chan struct{})
}

// Leaves gives out services' certificates, as ca.Leaves does.
type Leaves interface {
	Get(ctx context.Context, q ca.LeafQuery) (found *leaf.Leaf, held bool, err error)
}

// Follower makes the snapshots of one agent's proxies.
type Follower struct {
	Local  Registrations
	Source state.Source
	Tokens ops.Tokens
	Leaves Leaves

	Datacenter    string
	AgentAddress  netip.Addr
	DefaultAllow  bool // decides where no intention does
	MergeDefaults bool // of proxy-defaults and service-defaults
}

// errOtherService says that the proxy was registered again for another service.
var errOtherService = errors.New("the proxy stands for another service now")

// Follow publishes a snapshot, and another whenever something in it may have
// changed. It waits out the servers' absence. It ends with ctx, or as soon as
// the proxy is gone or the token may not write the proxy's service.
func (f *Follower) Follow(ctx context.Context, token, proxyID string, publish func(*Snapshot)) error {
	rights, err := f.Tokens.Follow(ctx, token)
	if err != nil {
		return err
	}
	defer rights.Release()
	p := &proxy{Follower: f, id: proxyID, token: token, rights: rights, tracker: &tracker{source: f.Source}}
	defer p.tracker.close()
	for {
		if err := p.follow(ctx, publish); !errors.Is(err, errOtherService) {
			return err
		}
	}
}

// proxy is the state of one Follow.
type proxy struct {
	*Follower
	id, token string
	rights    ops.TokenFeed
	tracker   *tracker
	leaf      watch.Value[*leaf.Leaf]
	// defaultsOf is the registration whose defaults are followed.
	defaultsOf *model.Service
}

// follow lasts while the proxy stands for one service, whose leaf it holds.
func (p *proxy) follow(ctx context.Context, publish func(*Snapshot)) error {
	registered, _, err := p.authorize()
	if err != nil {
		return err
	}
	service := registered.MeshName()
	p.leaf.Set(nil)
	p.defaultsOf = registered
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return p.renewLeaf(ctx, service) })
	group.Go(func() error {
		var backoff retry.Backoff
		for ctx.Err() == nil {
			var again <-chan time.Time
			switch snapshot, err := p.gather(ctx, service); {
			case model.IsPassing(err):
				// Half a snapshot would take working upstreams from the proxy.
				again = time.After(backoff.Next())
			case err != nil:
				return err
			default:
				backoff.Reset()
				p.tracker.releaseUnread()
				if snapshot.Leaf != nil {
					publish(snapshot)
				}
			}
			p.tracker.wait(ctx, again)
		}
		return context.Cause(ctx)
	})
	return group.Wait()
}

func (p *proxy) renewLeaf(ctx context.Context, service string) error {
	query := ca.LeafQuery{Service: service, Token: p.token}
	var backoff retry.Backoff
	for {
		switch found, _, err := p.Leaves.Get(ctx, query); {
		case err == nil:
			backoff.Reset()
			query.After = found.Index
			p.leaf.Set(found)
		case !model.IsPassing(err) || !backoff.Wait(ctx):
			return err
		}
	}
}

// authorize returns the proxy's registration, if the token may act as its service.
func (p *proxy) authorize() (*model.Service, ops.Caller, error) {
	grant, rulesChanged, err := p.rights.Current()
	caller := ops.Caller{Token: p.token, Grant: grant}
	if err != nil {
		return nil, caller, err
	}
	registered, replaced, err := p.Local.Service(p.id)
	if err != nil {
		return nil, caller, model.NotFound("no proxy with the ID %.200q is registered on this agent", p.id)
	}
	p.tracker.wakeOn(rulesChanged, replaced)
	if registered.Kind != api.ServiceKindConnectProxy {
		return nil, caller, model.Invalid("%q is not registered as a connect-proxy: Legate configures sidecars, and no gateways", p.id)
	}
	return registered, caller, grant.Rights.Require(acl.Service.Write(registered.MeshName()))
}

func (p *proxy) gather(ctx context.Context, service string) (*Snapshot, error) {
	registered, caller, err := p.authorize()
	if err != nil {
		return nil, err
	}
	if registered.MeshName() != service {
		return nil, errOtherService
	}
	s := &Snapshot{Proxy: registered, Datacenter: p.Datacenter, AgentAddress: p.AgentAddress, DefaultAllow: p.DefaultAllow}
	var renewed <-chan struct{}
	s.Leaf, renewed = p.leaf.Get()
	p.tracker.wakeOn(renewed)
	if s.Roots, err = ops.Once(ctx, p.tracker, caller, 0, ca.Roots()); err != nil {
		return nil, err
	}
	if err := s.Roots.Err(); err != nil {
		return nil, err
	}
	view, err := p.tracker.ViewOf(ctx, state.Want{Topic: state.IntentionsToTopic(service), Token: p.token})
	if err != nil {
		return nil, err
	}
	s.Intentions = view.IntentionsTo(service)
	if p.MergeDefaults {
		if view, err = p.tracker.ViewOf(ctx, state.Want{Topic: p.defaultsTopic(registered), Token: p.token}); err != nil {
			return nil, err
		}
		s.Proxy = view.WithDefaults(registered)
	}
	checks, checksChanged := p.Local.ExposedChecks(p.id)
	p.tracker.wakeOn(checksChanged)
	s.Exposed = slices.Concat(s.Proxy.Proxy.Expose.Paths, checks)
	return s, p.addUpstreams(ctx, caller, s)
}

// defaultsTopic stays the same while it covers the proxy's upstreams, so that
// taking one away closes its port even when no server can be asked.
func (p *proxy) defaultsTopic(registered *model.Service) state.Topic {
	_, covered := chain.DefaultsOf(p.defaultsOf)
	_, needed := chain.DefaultsOf(registered)
	if slices.ContainsFunc(needed, func(name string) bool { return !slices.Contains(covered, name) }) {
		p.defaultsOf = registered
	}
	return state.DefaultsTopic(p.defaultsOf)
}
