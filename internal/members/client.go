package members

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/watch"
)

// Client is a client agent's side of membership: one link, to whichever server
// has a leader.
type Client struct {
	*Node
	listener net.Listener // nil for a node that came by a token
	relay    *relay.Relay
	calls    *relay.Calls

	mu      sync.Mutex // orders the updates of current
	current watch.Value[uplink]
	serial  int
}

// uplink is the state of a client's link.
type uplink struct {
	session *link.Session // nil while there is none
	hop     string        // names this link to the relay; no other link has the same
	address link.Address  // of this link, or of the last
	direct  bool
	notice  notice // likewise
}

// NewClient returns the client side of node. It takes over listener, which may be nil.
func NewClient(node *Node, listener net.Listener) *Client {
	return &Client{Node: node, listener: listener}
}

// Attach gives the client the relay that it keeps pointed at its link. Call it before Run.
func (c *Client) Attach(r *relay.Relay, calls *relay.Calls) { c.relay, c.calls = r, calls }

// Dial opens a stream on the link that the relay knows as hop.
func (c *Client) Dial(_ context.Context, hop string) (net.Conn, error) {
	up, _ := c.current.Get()
	if up.session == nil || up.hop != hop {
		return nil, model.ErrNoServers
	}
	return openRequest(up.session)
}

func openRequest(session *link.Session) (net.Conn, error) {
	stream, err := session.Open(link.KindRequest)
	if err != nil {
		return nil, err
	}
	return stream, nil
}

// Run keeps a link until ctx ends. It fails if the node can never join, or with ErrSettingsChanged.
func (c *Client) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.keepLinked(ctx) })
	group.Go(func() error { c.describe(ctx, c.calls); return nil })
	group.Go(func() error { return c.insist(ctx, c.hasLinked) })
	if c.listener != nil {
		acceptor := &link.Acceptor{Self: c.self, Admit: c.trade, Timeout: c.cfg.Limits.RPCHandshakeTimeout, Logger: c.log}
		group.Go(func() error { acceptor.Serve(ctx, c.listener); return nil })
	}
	return group.Wait()
}

// minLinkLife paces a client whose links are cut as soon as they are made.
const minLinkLife = time.Second

func (c *Client) keepLinked(ctx context.Context) error {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	churn := retry.Backoff{Max: maxRedialPause}
	for ctx.Err() == nil {
		up, changed := c.current.Get()
		if c.Leaving() || up.session != nil && !up.notice.Leaderless {
			select {
			case <-changed:
			case <-ctx.Done():
			}
			continue
		}
		found, err := c.find(ctx, up, changed)
		if err != nil {
			return err
		}
		if found == nil {
			continue
		}
		session := c.install(found)
		sessions.Go(func() { c.uninstall(ctx, session, session.Run(ctx, c.serveStream(session))) })
		select {
		case <-session.Done():
			churn.Wait(ctx)
		case <-time.After(minLinkLife):
			churn.Reset()
		case <-ctx.Done():
		}
	}
	return nil
}

// install makes a new connection the link, and closes the one before it.
func (c *Client) install(found *foundServer) *link.Session {
	server := found.conn.Remote.Profile.Node
	session := link.NewSession(found.conn, link.Peer{ID: server.ID, Name: server.Node, Role: model.RoleServer})
	var former *link.Session
	c.update(func(up *uplink) {
		c.serial++
		former = up.session
		up.session, up.hop = session, "link"+strconv.Itoa(c.serial)
		up.address, up.direct = found.address, isDirect(found.address, found.conn, found.welcome)
		up.notice.Leaderless = found.welcome.Leaderless
	})
	if former != nil {
		former.Close(errors.New("another server has a leader"))
	}
	c.log.Info("linked to a server", "server", server.Node, "address", found.address.Target)
	return session
}

func (c *Client) uninstall(ctx context.Context, session *link.Session, cause error) {
	c.update(func(up *uplink) {
		if up.session != session {
			return
		}
		up.session, up.hop, up.notice.Leaderless = nil, "", false
		if ctx.Err() == nil && !c.Leaving() {
			linksLost.Inc()
			c.log.Warn("lost the link to a server", "server", session.Peer().Name, "cause", cause)
		}
	})
}

func (c *Client) update(change func(*uplink)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	up, _ := c.current.Get()
	change(&up)
	c.current.Set(up)
	c.relay.SetNext(up.hop, up.notice.Leaderless)
}

// serveStream returns the handler of the streams that the server opens on session.
func (c *Client) serveStream(session *link.Session) func(context.Context, link.Kind, *link.Stream) {
	return func(ctx context.Context, kind link.Kind, stream *link.Stream) {
		if kind == link.KindTunnel {
			c.tunnels.Offer(ctx, stream)
			return
		}
		defer func() { _ = stream.Close() }()
		if kind == link.KindNotices {
			readNotices(session, stream, func(n notice) { c.heard(session, n) })
		}
	}
}

// readNotices passes on each notice of a server. The link is of no use without them.
func readNotices(session *link.Session, stream *link.Stream, heard func(notice)) {
	for {
		n, err := link.ReadFrame[notice](stream, link.MaxFrame)
		if err != nil {
			session.Close(link.ErrClosed)
			return
		}
		heard(n)
	}
}

func (c *Client) heard(session *link.Session, n notice) {
	direct := false
	c.update(func(up *uplink) {
		if up.session == session {
			up.notice, direct = n, up.direct
		}
	})
	if direct && !c.Leaving() {
		if err := c.memory.update(func(m *membership) { m.Servers = n.addresses() }); err != nil {
			c.log.Warn("cannot remember the servers' addresses", "error", err)
		}
	}
}

func (c *Client) linked() (bool, <-chan struct{}) {
	up, changed := c.current.Get()
	return up.session != nil, changed
}

// Recorded reports whether the cluster lists this client, as it does before it takes a link.
func (c *Client) Recorded() bool { return c.hasLinked() }

func (c *Client) hasLinked() bool {
	up, _ := c.current.Get()
	return up.address.Target != ""
}

// trade answers an agent that has this client in its retry_join, or was told to join it.
func (c *Client) trade(ctx context.Context, remote *link.Remote, request link.Request) (link.Admission, error) {
	if request.Purpose != link.ForTrade {
		return link.Admission{}, model.Denied("the agent %q is a client, and takes no links", c.cfg.NodeName)
	}
	if err := c.policy.trades(remote); err != nil {
		return link.Admission{}, err
	}
	if linked, _ := c.linked(); !linked && len(request.Servers) > 0 {
		c.seeds.add(clusterAddresses(request.Servers)...)
		waitFor(ctx, joinWait, c.linked) // so that a join is done when it returns
	}
	return link.Admission{Welcome: link.Welcome{Servers: c.memory.get().Servers}}, nil
}

// Join joins the cluster of the agent at address.
func (c *Client) Join(ctx context.Context, address string) error {
	admitted := false
	err := c.join(ctx, address, func(ctx context.Context, one link.Address) error {
		err := c.enroll(ctx, one)
		if errors.Is(err, ErrSettingsChanged) {
			err = nil // the link finds the same, and restarts the agent
		}
		admitted = admitted || err == nil
		return err
	})
	if admitted {
		waitFor(ctx, joinWait, c.linked)
	}
	return err
}

// Leave takes the node out of the catalog, and ends its link. Its key stays good.
func (c *Client) Leave(ctx context.Context) error {
	if !c.hasLinked() {
		c.leaving.Store(true)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	waitFor(ctx, maxRedialPause, c.linked)
	c.leaving.Store(true)
	up, _ := c.current.Get()
	if up.session == nil {
		return model.ErrNoServers
	}
	defer up.session.Close(errors.New("the node has left"))
	if _, err := leaveCall.Do(ctx, c.calls, struct{}{}); err != nil {
		return err
	}
	if c.ByToken() || c.cfg.RejoinAfterLeave {
		return nil
	}
	return c.memory.update(func(m *membership) { m.Servers = nil })
}

// Members lists the cluster. With no leader to ask, it lists the node and the servers that it knows.
func (c *Client) Members(ctx context.Context) []Listing {
	self := listingOf(c.Profile(), model.MemberAlive)
	if listings, err := listCall.Try(ctx, c.calls, struct{}{}); err == nil {
		return merge(listings, self)
	}
	up, _ := c.current.Get()
	servers := slices.Clone(up.notice.Servers)
	for i, server := range servers {
		if up.session == nil && server.Status == model.MemberAlive {
			servers[i].Status = model.MemberFailed
		}
	}
	return merge(servers, self)
}
