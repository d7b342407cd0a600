package members

import (
	"context"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/legate-mesh/legate/internal/consensus"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/telemetry"
	"github.com/legate-mesh/legate/internal/watch"
)

// Server is a server agent's side of membership. It is made before Raft, whose
// network it is, and is then attached to it.
type Server struct {
	*Node
	store              *state.Store
	listener           net.Listener
	circle             *circle
	bulletin           bulletin
	hub                *hub  // links from any agent
	mesh               *mesh // links to the other servers
	sockets, raftConns *link.Queue

	attached  Attachments
	registrar *Registrar
}

// Attachments are the parts that a Server needs once it runs.
type Attachments struct {
	Raft  *consensus.Node
	Calls *relay.Calls
	// MayWriteNode returns nil if an ACL token has node:write on a name.
	MayWriteNode func(ctx context.Context, secret, name string) error
}

// signal wakes whoever waits for something to change.
type signal struct{ watch.Value[struct{}] }

func (s *signal) raise() { s.Set(struct{}{}) }

func (s *signal) next() <-chan struct{} {
	_, changed := s.Get()
	return changed
}

// NewServer returns the server side of node. It takes over listener.
func NewServer(node *Node, store *state.Store, listener net.Listener) (*Server, error) {
	s := &Server{Node: node, store: store, listener: listener, sockets: link.NewQueue(link.Route), raftConns: link.NewQueue("raft")}
	peers, err := loadPeers(node.dir, node.log, s.bulletin.stale.raise)
	if err != nil {
		return nil, err
	}
	s.circle = &circle{Node: node, store: store, peers: peers, links: &peerLinks{changed: s.bulletin.stale.raise, byID: make(map[string]*peerLink)}}
	s.mesh = &mesh{Node: node, circle: s.circle, bulletin: &s.bulletin}
	s.hub = &hub{store: store, bulletin: &s.bulletin, requests: link.NewQueue("link"), tunnels: node.tunnels, log: node.log, sessions: make(map[string]*link.Session)}
	s.bulletin.servers.Set([]model.Server{new(node.Profile()).Server(model.MemberAlive)})
	s.bulletin.notices.Set(notice{Leaderless: true, HasState: true}) // until the roster knows better, nobody may count on this server
	return s, nil
}

// Attach connects the server to Raft and the relay, and returns the part that
// works while it leads. Call it before Run.
func (s *Server) Attach(a Attachments) *Registrar {
	s.attached, s.circle.hasState = a, a.Raft.HasState
	s.registrar = &Registrar{node: s.Node, store: s.store, raft: a.Raft, peers: s.circle.peers, links: s.circle.links, peersChanged: &s.bulletin.stale}
	s.registrar.handle(a.Calls)
	return s.registrar
}

// Requests yields the streams on which other agents send HTTP. Each is a link.Stream.
func (s *Server) Requests() net.Listener { return s.hub.requests }

// LinkHandler serves link.Route.
func (s *Server) LinkHandler() http.Handler { return link.Upgrader{Queue: s.sockets} }

// Dial opens a stream to the server with a node ID.
func (s *Server) Dial(_ context.Context, id string) (net.Conn, error) {
	l, ok := s.circle.links.to(id)
	if !ok {
		return nil, model.NotApplied("%w (this server has no link to server %s)", model.ErrNoLeader, id)
	}
	return openRequest(l.session)
}

// Servers returns every server that this one knows, itself too, and a channel
// that is closed when that changes.
func (s *Server) Servers() ([]model.Server, <-chan struct{}) { return s.bulletin.servers.Get() }

// ForceLeave lists a dead server as left, for autopilot on the leader.
func (s *Server) ForceLeave(ctx context.Context, id string) error {
	return s.registrar.markLeft(ctx, id)
}

// Recorded reports whether this server's own state lists it as a member.
func (s *Server) Recorded() bool { return s.store.View().Member(s.id) != nil }

// Members lists the cluster as this server knows it, with or without a leader.
func (s *Server) Members(context.Context) []Listing {
	news, _ := s.bulletin.notices.Get()
	listings := merge(listMembers(s.store.View()), append([]Listing{listingOf(s.Profile(), model.MemberAlive)}, news.Servers...)...)
	for i, l := range listings {
		// With no leader nobody records a failure, so go by this server's own links.
		id := l.Profile.Node.ID
		if news.Leaderless && l.Profile.Role == model.RoleServer && l.Status.InCatalog() {
			listings[i].Status = model.MemberFailed
			if _, linked := s.circle.links.to(id); linked || id == s.id {
				listings[i].Status = model.MemberAlive
			}
		}
	}
	return listings
}

// Run admits agents and keeps the links to the other servers until ctx ends.
// It fails if the server can never join, or with ErrSettingsChanged.
func (s *Server) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	start := func(run func(context.Context)) { group.Go(func() error { run(ctx); return nil }) }
	d := &door{
		Node: s.Node, Attachments: s.attached, store: s.store, circle: s.circle, bulletin: &s.bulletin, hub: s.hub,
		raftConns: s.raftConns, dialBack: s.mesh.hurry, refusals: telemetry.Quiet(s.log, time.Minute), open: telemetry.Quiet(s.log, 0),
	}
	acceptor := &link.Acceptor{Self: s.self, Admit: d.admit, Timeout: s.cfg.Limits.RPCHandshakeTimeout, Logger: s.log}

	start((&roster{circle: s.circle, raft: s.attached.Raft, hub: s.hub, bulletin: &s.bulletin}).run)
	start(func(ctx context.Context) { acceptor.Serve(ctx, s.listener, s.sockets) })
	start((&reporter{self: s.self.Identity.Key(), hub: s.hub, leader: s.attached.Raft.Leader, calls: s.attached.Calls}).run)
	start(func(ctx context.Context) { s.describe(ctx, s.attached.Calls) })
	group.Go(func() error { return s.mesh.run(ctx) })
	group.Go(func() error { return s.insist(ctx, func() bool { return len(s.circle.peers.all()) > 0 }) })
	return group.Wait()
}

// Join joins the cluster of the agent at address.
func (s *Server) Join(ctx context.Context, address string) error {
	return s.join(ctx, address, s.mesh.attempt)
}

// Leave hands over the lead if this server has it, and takes the server out of
// Raft and the catalog. The only voter stays in both, since nobody could let it back.
func (s *Server) Leave(ctx context.Context) error {
	s.leaving.Store(true)
	s.bulletin.stale.raise()
	if !s.attached.Raft.HasState() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	if err := s.attached.Raft.Leave(ctx); err != nil {
		return err
	}
	_, err := leaveCall.Do(ctx, s.attached.Calls, struct{}{})
	return err
}
