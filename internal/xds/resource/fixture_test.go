package resource_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"testing"

	"github.com/hashicorp/consul/api"
	"google.golang.org/protobuf/proto"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/leaf"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/ca"
	"github.com/legate-mesh/legate/internal/ops/sidecar"
	"github.com/legate-mesh/legate/internal/scenario"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/state/statetest"
	"github.com/legate-mesh/legate/internal/xds/resource"
	"github.com/legate-mesh/legate/internal/xds/xdstest"
)

const trustDomain = "test.consul"

// mesh is a cluster's state, with words in place of certificates.
type mesh struct {
	t           *testing.T
	log         *statetest.Log
	defaultDeny bool
	proxies     map[string]*model.Service
}

func newMesh(t *testing.T, entries ...string) *mesh {
	m := &mesh{t: t, log: statetest.NewLog(), proxies: map[string]*model.Service{}}
	m.log.Must(&state.SetCA{Seen: 1, Public: model.CARoots{TrustDomain: trustDomain, Roots: []*model.CARoot{{ID: "1", Cert: "ROOT"}}}})
	for _, text := range entries {
		node, err := document.Parse([]byte(text))
		m.check(err)
		e, err := entry.Decode(node)
		m.check(err)
		m.check(entry.Prepare(e))
		m.log.Must(&state.SetEntry{Entry: entry.Stored{ConfigEntry: e}})
	}
	return m
}

func (m *mesh) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

// add registers an instance's sidecar under the instance's ID.
func (m *mesh) add(i scenario.Instance, proxy model.Proxy, address string) {
	proxy.DestinationServiceName, proxy.LocalServicePort = i.Name(), 8080
	s := &model.Service{
		Kind: api.ServiceKindConnectProxy, ID: i.ID, Service: i.Name() + "-sidecar-proxy", Meta: i.Meta, Proxy: proxy,
		Address: cmp.Or(address, fmt.Sprint("10.0.0.", len(m.proxies)+1)), Port: 21000, Weights: model.Weights{Passing: cmp.Or(i.Weight, 1), Warning: 1},
	}
	s.Normalize()
	check := &model.Check{Node: "node", CheckID: i.ID, ServiceID: i.ID, Status: model.Status(i.Health())}
	check.Normalize()
	m.log.Must(&state.Register{Node: &model.Node{Node: "node", Address: "10.0.1.1"}, Services: []*model.Service{s}, Checks: []*model.Check{check}})
	m.proxies[i.ID] = s
}

// addCaller registers the sidecar "web" with a Proxy in JSON.
func (m *mesh) addCaller(text string) {
	var proxy model.Proxy
	m.check(json.Unmarshal([]byte(text), &proxy))
	m.add(scenario.Instance{ID: "web", Service: "web"}, proxy, "")
}

func (m *mesh) Service(id string) (*model.Service, <-chan struct{}, error) {
	return m.proxies[id], nil, nil
}

func (*mesh) ExposedChecks(string) ([]api.ExposePath, <-chan struct{}) { return nil, nil }

func (m *mesh) Get(ctx context.Context, q ca.LeafQuery) (*leaf.Leaf, bool, error) {
	if q.After > 0 {
		<-ctx.Done()
		return nil, false, ctx.Err()
	}
	return &leaf.Leaf{SignedLeaf: model.SignedLeaf{CertPEM: "LEAF of " + q.Service}, PrivateKeyPEM: "KEY", Index: 1}, true, nil
}

// build returns a proxy's resources, which must be valid, and its problems.
func (m *mesh) build(proxyID string) (set resource.Set, problems error) {
	m.t.Helper()
	follower := &sidecar.Follower{
		Local: m, Leaves: m, Source: m.log.Store, Tokens: ops.Unchecked,
		Datacenter: "dc1", AgentAddress: netip.MustParseAddr("10.0.1.1"), DefaultAllow: !m.defaultDeny, MergeDefaults: true,
	}
	ctx, stop := context.WithCancel(m.t.Context())
	defer stop()
	err := follower.Follow(ctx, "", proxyID, func(s *sidecar.Snapshot) {
		built, found := resource.Build(s)
		set, problems = built, errors.Join(found...)
		stop()
	})
	if set == nil {
		m.t.Fatal(err)
	}
	for _, resources := range set {
		for _, r := range resources {
			m.check(xdstest.Validate(m.open(r)))
		}
	}
	return set, problems
}

func (m *mesh) open(r resource.Resource) proto.Message {
	m.t.Helper()
	message, err := r.Body.UnmarshalNew()
	m.check(err)
	return message
}
