package forward

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/tunnel"
)

const (
	// maxPerNode bounds the forwards that end at a node, and apart from them its
	// relays, so that mesh traffic cannot lock an operator out.
	maxPerNode = 1024
	// maxPerLink bounds the tunnels that one end opens on a link, well within link.MaxStreams.
	maxPerLink = 8192
)

// quota counts open tunnels by a key. The zero value is ready to use.
type quota struct {
	mu   sync.Mutex
	open map[string]int
}

// admit runs open if key has fewer than limit tunnels, and counts the tunnel until it closes.
func (q *quota) admit(key string, limit int, which string, open func() (*Tunnel, error)) (*Tunnel, error) {
	if q.add(key, 1) > limit {
		q.add(key, -1)
		return nil, tunnel.Refuse(tunnel.Crowded, "%d are open %s, which is the limit; close some, and try again", limit, which)
	}
	t, err := open()
	if err != nil {
		q.add(key, -1)
		return nil, err
	}
	t.hold(func() { q.add(key, -1) })
	return t, nil
}

func (q *quota) add(key string, n int) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.open == nil {
		q.open = make(map[string]int)
	}
	count := q.open[key] + n
	if q.open[key] = count; count == 0 {
		delete(q.open, key)
	}
	return count
}

// errNoAnswer means that a link broke, or time ran out, before the next agent answered.
var errNoAnswer = errors.New("no answer came over the link")

// hops opens tunnels on links.
type hops struct{ open quota }

// pass hands a call to the agent at the other end of session.
func (h *hops) pass(ctx context.Context, session *link.Session, call *Call) (*Tunnel, error) {
	peer := session.Peer()
	return h.open.admit(peer.ID, maxPerLink, "on the link to "+peer.Name, func() (*Tunnel, error) {
		stream, reply, err := ask[answer](ctx, session, message{Call: *call})
		if err != nil {
			return nil, err
		}
		if reply.Refusal != nil {
			_ = stream.Close()
			return nil, reply.Refusal
		}
		t := &Tunnel{Opened: reply.Opened, carry: func(ctx context.Context, caller net.Conn, meter tunnel.Meter) error {
			return tunnel.Pass(ctx, caller, stream, meter)
		}}
		t.hold(func() { _ = stream.Close() })
		return t, nil
	})
}

// ask sends a message on a new stream, which the caller must close, and waits for the reply.
func ask[Reply any](ctx context.Context, session *link.Session, m message) (stream *link.Stream, reply Reply, err error) {
	if stream, err = session.Open(link.KindTunnel); err != nil {
		return nil, reply, errNoAnswer
	}
	if err = link.WriteFrame(stream, m); err == nil {
		reply, err = receive[Reply](ctx, stream)
	}
	if err != nil {
		_ = stream.Close()
		return nil, reply, errNoAnswer
	}
	return stream, reply, nil
}

// Uplink hands a client's calls to its server.
type Uplink struct {
	Link    func() *link.Session // nil while there is none
	Tracker *relay.Tracker

	hops hops
}

func (u *Uplink) open(ctx context.Context, call *Call) (t *Tunnel, err error) {
	attempt := func(relay.Position) error {
		session := u.Link()
		if session == nil {
			return model.ErrNoServers
		}
		if t, err = u.hops.pass(ctx, session, call); errors.Is(err, errNoAnswer) {
			return model.NotApplied("%w to the server %s: check it, and this agent's log", err, session.Peer().Name)
		}
		return err
	}
	if call.Request.Patient {
		err = u.Tracker.Hold(ctx, true, attempt)
	} else {
		err = attempt(relay.Position{})
	}
	return t, err
}
