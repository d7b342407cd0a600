//go:build bench

package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/replica"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/state"
)

const (
	// fleetPatience is how long a whole fleet may take over one step.
	fleetPatience = 2 * time.Minute
	// fleetHandshakes is more than three servers take at a time. With all of them
	// under way, this process would be seconds late with each message, as no real node is.
	fleetHandshakes = 1024
)

// fleet is many client agents in one process. Each has its own key, link and
// replica, made of the agent's own packages, and nothing else of an agent.
type fleet struct {
	nodes []*fleetNode

	mu    sync.Mutex
	views map[string]*state.View // by their encoding
}

// decode reads each distinct push once. A real node has cores of its own for
// that; here 10,000 of them would take as long as all else together.
func (f *fleet) decode(encoded []byte) (view *state.View, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if view = f.views[string(encoded)]; view == nil {
		view, err = state.ReadView(bytes.NewReader(encoded))
		f.views[string(encoded)] = view
	}
	return view, err
}

type fleetNode struct {
	dialer  *link.Dialer
	turns   chan struct{} // the fleet's; it holds one for a handshake
	relay   *relay.Relay
	replica *replica.Replica
	session atomic.Pointer[link.Session] // nil while it has no link
	feed    state.Feed                   // set by watch
}

// startFleet returns once nodes node-0, node-1 and so on have joined. They stop with the test.
func startFleet(t *testing.T, cluster *harness.Cluster, size int) *fleet {
	token, err := link.ParseToken(cluster.Leader().CLI("join-token", "create", fmt.Sprint("-uses=", size)).OK())
	harness.Check(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	f := &fleet{nodes: make([]*fleetNode, size), views: map[string]*state.View{}}
	servers, turns := cluster.JoinAddrs(), make(chan struct{}, fleetHandshakes)
	spread(t, 64, size, func(i int) error {
		n, err := f.newNode(i, token)
		if err != nil {
			return err
		}
		f.nodes[i], n.turns = n, turns
		running.Go(func() { n.keepLinked(t.Context(), link.Address{Target: servers[i%len(servers)]}) })
		running.Go(func() {
			defer n.relay.Close()
			defer n.replica.Close()
			n.replica.Run(t.Context(), func(error) {}) // the step that waits for this node reports it
		})
		return n.awaitLink(t.Context(), nil)
	})
	return f
}

func (f *fleet) newNode(i int, token *link.Token) (*fleetNode, error) {
	identity, err := link.NewIdentity(link.NewSeed())
	if err != nil {
		return nil, err
	}
	node := model.Node{ID: model.NewID(), Node: fmt.Sprint("node-", i), Address: nodeAddress(i), Datacenter: "dc1"}
	n := &fleetNode{dialer: &link.Dialer{Self: &link.Self{
		Identity: identity, Secrets: link.Secrets{Token: token},
		Profile: func() model.Profile { return model.Profile{Role: model.RoleClient, Node: node} },
	}}}
	n.relay = relay.New(relay.Origin{Name: node.Node}, relay.NewTracker(false, model.DefaultHoldTime), func(context.Context, string) (net.Conn, error) {
		if session := n.session.Load(); session != nil {
			return session.Open(link.KindRequest)
		}
		return nil, model.ErrNoServers
	})
	n.replica = replica.New(replica.Config{
		Relay: n.relay, AgentToken: func() (string, <-chan struct{}) { return "", nil }, Rewound: func() {}, Decode: f.decode,
	})
	return n, nil
}

func (n *fleetNode) keepLinked(ctx context.Context, server link.Address) {
	backoff := retry.Backoff{Max: 2 * time.Second}
	for serial := 1; ctx.Err() == nil; serial++ {
		n.turns <- struct{}{}
		conn, _, err := n.dialer.Dial(ctx, server, func(*link.Remote) (link.Request, error) { return link.Request{Purpose: link.ForLink}, nil })
		<-n.turns
		if err != nil {
			backoff.Wait(ctx)
			continue
		}
		backoff.Reset()
		session := link.NewSession(conn, link.Peer{})
		n.session.Store(session)
		n.relay.SetNext(fmt.Sprint("link", serial), false)
		_ = session.Run(ctx, func(_ context.Context, _ link.Kind, notices *link.Stream) {
			_, _ = io.Copy(io.Discard, notices)
			_ = notices.Close()
		})
		n.session.Store(nil)
		n.relay.SetNext("", false)
	}
}

// awaitLink returns once the node has a link other than former.
func (n *fleetNode) awaitLink(ctx context.Context, former *link.Session) error {
	ctx, cancel := context.WithTimeout(ctx, fleetPatience)
	defer cancel()
	for {
		_, moved := n.relay.Position()
		if session := n.session.Load(); session != nil && session != former {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return fmt.Errorf("%s has no link: %w", n.relay.Self().Name, ctx.Err())
		}
	}
}

// relink cuts every link at once, as the restart of an ingress does, and waits for the new ones.
func (f *fleet) relink(t *testing.T) {
	spread(t, len(f.nodes), len(f.nodes), func(i int) error {
		former := f.nodes[i].session.Load()
		if former != nil {
			former.Close(errors.New("cut"))
		}
		return f.nodes[i].awaitLink(t.Context(), former)
	})
}

// watch has every node follow a service.
func (f *fleet) watch(t *testing.T, service string) {
	ctx, cancel := context.WithTimeout(t.Context(), fleetPatience)
	defer cancel()
	spread(t, 64, len(f.nodes), func(i int) (err error) {
		n := f.nodes[i]
		for backoff := new(retry.Backoff); ; {
			n.feed, err = n.replica.Follow(ctx, state.Want{Topic: state.ServiceTopic(service)})
			if !model.IsPassing(err) || !backoff.Wait(ctx) {
				return err
			}
		}
	})
}

// awaitOutput returns once every node's copy of the watched service has a check with this output.
func (f *fleet) awaitOutput(t *testing.T, service, output string) {
	hasOutput := func(i model.Instance) bool {
		return slices.ContainsFunc(i.Checks, func(c *model.Check) bool { return c.Output == output })
	}
	timeout := time.After(fleetPatience)
	for _, n := range f.nodes {
		for view, changed := n.feed.Current(); !slices.ContainsFunc(view.Instances(service), hasOutput); view, changed = n.feed.Current() {
			select {
			case <-changed:
			case <-timeout:
				t.Fatalf("%s has not seen the change", n.relay.Self().Name)
			}
		}
	}
}
