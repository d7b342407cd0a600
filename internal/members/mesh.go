package members

import (
	"context"
	"errors"
	"sync"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
)

// mesh keeps this server's link to each of the others. They each keep one to
// it as well, so no two ever have to agree on who dials.
type mesh struct {
	*Node
	circle   *circle
	bulletin *bulletin

	mu       sync.Mutex
	ctx      context.Context // of run
	fail     context.CancelCauseFunc
	sessions sync.WaitGroup
}

// hurry dials back at once a server that has just linked to this one.
func (m *mesh) hurry(p peer) {
	_, linked := m.circle.links.to(p.id())
	m.mu.Lock()
	defer m.mu.Unlock()
	if !linked && m.ctx != nil {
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

	(&search{candidates: m.bulletin.toDial.Get, attempt: m.attempt, resolve: resolve, log: m.log}).run(ctx)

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
		m.bulletin.stale.raise()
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
			news, _ := m.bulletin.notices.Get()
			return m.tradeRequest(remote, news.addresses())
		}
		if proof, err = m.trust(remote); err != nil {
			return request, err
		}
		if address.IsURL() {
			return m.request(link.ForJoin), nil // Raft needs the cluster port, so the link may as well use it
		}
		if !m.circle.links.claim(remote.Profile.Node.ID) {
			return request, errNothingNew
		}
		claimed = remote.Profile.Node.ID
		return m.request(link.ForLink), nil
	})
	if err != nil {
		m.circle.links.release(claimed)
		return err
	}
	if conn.Remote.Profile.Role != model.RoleServer {
		m.seeds.add(clusterAddresses(welcome.Servers)...)
	} else if p := m.circle.meet(&conn.Remote, proof); claimed != "" && m.start(p, address, conn) {
		return nil
	}
	m.circle.links.release(claimed)
	_ = conn.Close()
	return errNothingNew
}

// trust decides on a server that this one has dialled. Filing it will also let
// it in, so it must show all that a joiner would.
func (m *mesh) trust(remote *link.Remote) (model.Proof, error) {
	if err := m.circle.check(remote); err != nil {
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
	case m.circle.knows(remote):
		return "", nil
	case m.ByToken() && remote.Cluster.IsZero():
		return "", errUncertified
	}
	return "", err
}

// start runs a claimed link, unless the server is not running.
func (m *mesh) start(p peer, address link.Address, conn *link.Conn) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	ctx := m.ctx
	if ctx == nil {
		return false
	}
	session := link.NewSession(conn, link.Peer{ID: p.id(), Name: p.Profile.Node.Node, Role: model.RoleServer})
	m.log.Info("linked to a server", "server", p.Profile.Node.Node, "address", address.Target)
	m.sessions.Go(func() {
		defer m.circle.links.release(p.id())
		defer context.AfterFunc(p.standing, func() { session.Close(errRemoved) })()
		cause := session.Run(ctx, func(_ context.Context, kind link.Kind, stream *link.Stream) {
			defer func() { _ = stream.Close() }()
			if kind == link.KindNotices {
				readNotices(session, stream, func(n notice) { m.circle.links.heard(session, address, n) })
			}
		})
		if last, _ := m.circle.links.to(p.id()); ctx.Err() == nil && !last.leaving && !errors.Is(cause, errRemoved) {
			m.log.Warn("lost the link to a server", "server", p.Profile.Node.Node, "cause", cause)
		}
	})
	return true
}
