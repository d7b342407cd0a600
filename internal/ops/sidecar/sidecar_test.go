package sidecar_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/leaf"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/ca"
	"github.com/legate-mesh/legate/internal/ops/sidecar"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/state/statetest"
	"github.com/legate-mesh/legate/internal/watch"
)

// agent is all around a Follower of one proxy. Its leaves last an hour.
type agent struct {
	*state.Store
	t *testing.T

	proxy    watch.Value[*model.Service]
	rights   watch.Value[*acl.Authorizer]
	unlinked atomic.Bool
	feeds    atomic.Int32

	newest watch.Value[*sidecar.Snapshot]
	ended  watch.Value[error]
}

type tokens struct {
	ops.Fixed
	rights *watch.Value[*acl.Authorizer]
}

func (t tokens) Follow(context.Context, string) (ops.TokenFeed, error) { return t, nil }

func (t tokens) Current() (ops.Grant, <-chan struct{}, error) {
	rights, changed := t.rights.Get()
	return ops.Grant{Rights: rights}, changed, nil
}

type countedFeed struct {
	state.Feed
	open *atomic.Int32
}

func (f countedFeed) Release() {
	f.open.Add(-1)
	f.Feed.Release()
}

func (a *agent) Follow(_ context.Context, want state.Want) (state.Feed, error) {
	if a.unlinked.Load() {
		return nil, model.ErrNoServers
	}
	a.feeds.Add(1)
	return countedFeed{a.Subscribe(want.Topic), &a.feeds}, nil
}

func (a *agent) Service(string) (*model.Service, <-chan struct{}, error) {
	proxy, changed := a.proxy.Get()
	if proxy == nil {
		return nil, nil, model.NotFound("unknown service")
	}
	return proxy, changed, nil
}

func (*agent) ExposedChecks(string) ([]api.ExposePath, <-chan struct{}) { return nil, nil }

func (a *agent) Get(ctx context.Context, q ca.LeafQuery) (*leaf.Leaf, bool, error) {
	if q.After > 0 && !retry.Sleep(ctx, time.Hour) {
		return nil, false, ctx.Err()
	}
	return &leaf.Leaf{SignedLeaf: model.SignedLeaf{CertPEM: fmt.Sprint(q.Service, q.After+1)}, Index: q.After + 1}, false, nil
}

func (a *agent) register(service string, upstreams ...string) {
	proxy := &model.Service{Kind: api.ServiceKindConnectProxy, Proxy: model.Proxy{DestinationServiceName: service}}
	for i, name := range upstreams {
		proxy.Proxy.Upstreams = append(proxy.Proxy.Upstreams, model.Upstream{DestinationName: name, LocalBindPort: i + 1})
	}
	a.proxy.Set(proxy)
}

func (a *agent) grant(rules string) {
	policy, err := acl.Parse(rules)
	if err != nil {
		a.t.Fatal(err)
	}
	a.rights.Set(acl.Compile(false, policy.Rules).For("token"))
}

// has requires the newest snapshot's leaf and upstreams.
func (a *agent) has(want string) *sidecar.Snapshot {
	a.t.Helper()
	synctest.Wait()
	s, _ := a.newest.Get()
	words := []string{s.Leaf.CertPEM}
	for _, u := range s.Upstreams {
		words = append(words, u.DestinationName)
	}
	if got := strings.Join(words, " "); got != want {
		a.t.Fatalf("the proxy has %q, want %q", got, want)
	}
	return s
}

func (a *agent) endsWith(kind model.ErrorKind) {
	a.t.Helper()
	synctest.Wait()
	if err, _ := a.ended.Get(); model.KindOf(err) != kind || a.feeds.Load() != 0 {
		a.t.Errorf("it ended with %v, and holds %d topics", err, a.feeds.Load())
	}
}

func following(t *testing.T, test func(*agent)) {
	synctest.Test(t, func(t *testing.T) {
		log := statetest.NewLog()
		log.Must(&state.SetCA{Seen: 1, Public: model.CARoots{TrustDomain: "test.consul", Roots: []*model.CARoot{{ID: "1"}}}})
		a := &agent{t: t, Store: log.Store}
		a.grant(`service_prefix "" { policy = "write" }`)
		a.register("web", "db", "cache")
		follower := &sidecar.Follower{Local: a, Source: a, Leaves: a, Tokens: tokens{rights: &a.rights}, Datacenter: "dc1", MergeDefaults: true}
		var running sync.WaitGroup
		running.Go(func() { a.ended.Set(follower.Follow(t.Context(), "", "proxy", a.newest.Set)) })
		t.Cleanup(running.Wait)
		a.has("web1 db cache")
		test(a)
	})
}

func TestTheLeafIsRenewedAndFollowsTheService(t *testing.T) {
	following(t, func(a *agent) {
		time.Sleep(2 * time.Hour)
		a.has("web3 db cache")
		a.register("shop", "db")
		a.has("shop1 db")
	})
}

func TestNothingIsFollowedForLongerThanItIsNeeded(t *testing.T) {
	following(t, func(a *agent) {
		before := a.feeds.Load()
		a.register("web", "db")
		if a.has("web1 db"); a.feeds.Load() != before-2 {
			a.t.Errorf("it went from %d topics to %d, and the chain and the instances are two", before, a.feeds.Load())
		}
		a.proxy.Set(nil)
		a.endsWith(model.KindNotFound)
	})
}

func TestRightsAreFollowed(t *testing.T) {
	following(t, func(a *agent) {
		a.grant(`service "web" { policy = "write" } service "db" { policy = "read" }`)
		if problems := fmt.Sprint(a.has("web1 db").Problems); !strings.Contains(problems, `upstream "cache": Permission denied`) {
			a.t.Errorf("the problems are %s", problems)
		}
		a.grant(`service_prefix "" { policy = "read" }`)
		a.endsWith(model.KindDenied)
	})
}

func TestWithoutServersTheProxyLosesNothing(t *testing.T) {
	following(t, func(a *agent) {
		a.unlinked.Store(true)
		a.register("web", "db")
		a.has("web1 db")
		a.register("web", "queue", "db")
		time.Sleep(time.Minute)
		a.has("web1 db")
		a.unlinked.Store(false)
		time.Sleep(2 * time.Second)
		a.has("web1 queue db")
	})
}
