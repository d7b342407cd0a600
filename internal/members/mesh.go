package members

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/watch"
)

// mesh keeps this server's link to each of the others. They each keep one to
// it as well, so no two ever have to agree on who dials.
type mesh struct {
	*Server
	wanted watch.Value[[]link.Address] // what the roster says to dial

	mu       sync.Mutex
	links    map[string]*peerLink // by node ID; there from the moment that one is asked for
	ctx      context.Context      // of run
	fail     context.CancelCauseFunc
	sessions sync.WaitGroup
}

// peerLink is a link to another server.
type peerLink struct {
	session *link.Session
	address link.Address
	notice  notice
	up      bool // its first notice has come
	leaving bool
}

// linkTo returns the link to a server, if it is up.
func (m *mesh) linkTo(id string) (peerLink, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l := m.links[id]; l != nil && l.up {
		return *l, true
	}
	return peerLink{}, false
}

// markLeaving notes that a server is going, for as long as its link lasts.
func (m *mesh) markLeaving(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l := m.links[id]; l != nil {
		l.leaving = true
	}
}

// hurry dials back at once a server that has just linked to this one.
func (m *mesh) hurry(id string) {
	m.roster.stale.raise()
	p, known := m.peers.get(id)
	if !known || !m.hub.holds(id) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.links[id] == nil && m.ctx != nil {
		ctx := m.ctx
		m.sessions.Go(func() { _ = m.attempt(ctx, link.Address{Target: p.Profile.ClusterAddress()}) }) // the search reports a lasting failure
	}
}

func (m *mesh) run(parent context.Context) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	m.mu.Lock()
	m.ctx, m.fail = ctx, fail
	m.mu.Unlock()

	(&search{candidates: m.wanted.Get, attempt: m.attempt, resolve: resolve, log: m.log}).run(ctx)

	m.mu.Lock()
	m.ctx = nil
	m.mu.Unlock()
	m.sessions.Wait()
	if parent.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

// attempt links to the server at address, or learns of servers from whatever else is there.
func (m *mesh) attempt(ctx context.Context, address link.Address) error {
	var err error
	if token := m.self.Secrets.Token; token != nil && m.cluster().IsZero() {
		err = m.enroll(ctx, address)
		m.roster.stale.raise()
	} else {
		err = m.dial(ctx, address)
	}
	if m.isFatal(err) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.fail != nil {
			m.fail(err)
		}
	}
	return err
}

func (m *mesh) dial(ctx context.Context, address link.Address) error {
	var proof model.Proof
	var claimed string
	conn, welcome, err := m.dialer.Dial(ctx, address, func(remote *link.Remote) (request link.Request, err error) {
		if remote.Profile.Role != model.RoleServer {
			news, _ := m.roster.notices.Get()
			return m.tradeRequest(remote, news.addresses())
		}
		if proof, err = m.trust(remote); err != nil {
			return request, err
		}
		if address.IsURL() {
			return m.request(link.ForJoin), nil // Raft needs the cluster port, so the link may as well use it
		}
		if !m.claim(remote.Profile.Node.ID) {
			return request, errNothingNew
		}
		claimed = remote.Profile.Node.ID
		return m.request(link.ForLink), nil
	})
	if err != nil {
		m.release(claimed)
		return err
	}
	if conn.Remote.Profile.Role != model.RoleServer {
		m.seeds.add(clusterAddresses(welcome.Servers)...)
	} else if p := m.meet(&conn.Remote, proof); claimed != "" && m.start(p, address, conn) {
		return nil
	}
	m.release(claimed)
	_ = conn.Close()
	return errNothingNew
}

// trust decides on a server that this one has dialled. Filing it will also let
// it in, so it must show all that a joiner would.
func (m *mesh) trust(remote *link.Remote) (model.Proof, error) {
	if err := m.checkServer(remote); err != nil {
		return "", err
	}
	proof, err := m.policy.admits(remote, link.Request{})
	if err == nil && proof == model.ProofJoinToken {
		err = errNoProof // only a dialer's token can be checked
	}
	if err == nil {
		err = m.policy.trusts(remote)
	}
	switch {
	case err == nil:
		return proof, nil
	case m.knowsServer(remote):
		return "", nil
	case m.ByToken() && remote.Cluster.IsZero():
		return "", errUncertified
	}
	return "", err
}

func (m *mesh) claim(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.links[id] != nil {
		return false
	}
	m.links[id] = new(peerLink)
	return true
}

func (m *mesh) release(id string) {
	if id == "" {
		return
	}
	m.mu.Lock()
	delete(m.links, id)
	m.mu.Unlock()
	m.roster.stale.raise()
}

// start runs a claimed link, unless the server is not running.
func (m *mesh) start(p peer, address link.Address, conn *link.Conn) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	ctx, l := m.ctx, m.links[p.id()]
	if ctx == nil {
		return false
	}
	session := link.NewSession(conn, link.Peer{ID: p.id(), Name: p.Profile.Node.Node, Role: model.RoleServer})
	l.session, l.address = session, address
	m.log.Info("linked to a server", "server", p.Profile.Node.Node, "address", address.Target)
	m.sessions.Go(func() {
		defer m.release(p.id())
		defer context.AfterFunc(p.standing, func() { session.Close(errRemoved) })()
		cause := session.Run(ctx, func(_ context.Context, kind link.Kind, stream *link.Stream) {
			defer func() { _ = stream.Close() }()
			if kind == link.KindNotices {
				readNotices(session, stream, func(n notice) { m.heard(l, n) })
			}
		})
		if last, _ := m.linkTo(p.id()); ctx.Err() == nil && !last.leaving && !errors.Is(cause, errRemoved) {
			m.log.Warn("lost the link to a server", "server", p.Profile.Node.Node, "cause", cause)
		}
	})
	return true
}

func (m *mesh) heard(l *peerLink, n notice) {
	m.mu.Lock()
	l.notice, l.up, l.leaving = n, true, l.leaving || n.Leaving
	m.mu.Unlock()
	m.roster.stale.raise()
}

// want sets the addresses to dial.
func (m *mesh) want(addresses []link.Address) {
	if old, _ := m.wanted.Get(); !slices.Equal(old, addresses) {
		m.wanted.Set(addresses)
	}
}
