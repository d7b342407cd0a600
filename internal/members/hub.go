package members

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// farewell is how long the link of a node that has left stays up, so that it hears the answer to its leave.
const farewell = time.Second

var errRemoved = errors.New("the node is no longer a member")

// hub holds the links that other agents have made to this server.
type hub struct {
	store    *state.Store
	bulletin *bulletin
	requests *link.Queue
	tunnels  *link.Queue
	log      *slog.Logger
	changed  signal

	mu       sync.Mutex
	sessions map[string]*link.Session // by node ID
}

func (h *hub) links() map[model.PublicKey]*link.Session {
	h.mu.Lock()
	defer h.mu.Unlock()
	links := make(map[model.PublicKey]*link.Session, len(h.sessions))
	for _, session := range h.sessions {
		links[session.Key()] = session
	}
	return links
}

func (h *hub) holds(id string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.sessions[id] != nil
}

// serveServer runs another server's link for as long as that server is admitted.
func (h *hub) serveServer(ctx context.Context, session *link.Session, p peer) {
	defer context.AfterFunc(p.standing, func() { session.Close(errRemoved) })()
	h.serve(ctx, session, func() (<-chan struct{}, bool) { return nil, true })
}

// serveClient runs a client's link for as long as the state has its key under its name.
func (h *hub) serveClient(ctx context.Context, session *link.Session) {
	subscription := h.store.Subscribe(state.MemberTopic(session.Peer().ID))
	defer subscription.Release()
	h.serve(ctx, session, func() (<-chan struct{}, bool) {
		view, changed := subscription.Current()
		m := view.Member(session.Peer().ID)
		if m == nil || m.Key != session.Key() || m.Name() != session.Peer().Name {
			return nil, false
		}
		if !m.Status.InCatalog() {
			// If it was made to leave and is in fact alive, it will link again and be let back.
			select {
			case <-session.Done():
			case <-time.After(farewell):
			}
			return nil, false
		}
		return changed, true
	})
}

// serve runs a link until it ends. standing says whether the other end may
// stay, and gives a channel that is closed when it should be asked again.
func (h *hub) serve(ctx context.Context, session *link.Session, standing func() (<-chan struct{}, bool)) {
	h.enter(session)
	var informing sync.WaitGroup
	informing.Go(func() {
		session.Close(h.inform(session, standing))
		h.remove(session)
	})
	cause := session.Run(ctx, func(ctx context.Context, kind link.Kind, stream *link.Stream) {
		switch kind {
		case link.KindRequest:
			h.requests.Offer(ctx, stream)
		case link.KindTunnel:
			h.tunnels.Offer(ctx, stream)
		default:
			_ = stream.Close()
		}
	})
	informing.Wait()
	h.log.Debug("a link ended", "node", session.Peer().Name, "cause", cause)
}

// inform sends the server's notices until the link or the other end's standing ends.
func (h *hub) inform(session *link.Session, standing func() (<-chan struct{}, bool)) error {
	stream, err := session.Open(link.KindNotices)
	if err != nil {
		return err
	}
	var fresh <-chan struct{}
	for due := true; ; {
		reconsider, ok := standing()
		if !ok {
			return errRemoved
		}
		if due {
			var news notice
			news, fresh = h.bulletin.notices.Get()
			// A node that stops reading must not put off its own removal.
			_ = stream.SetWriteDeadline(time.Now().Add(link.MaxSilence))
			if err := link.WriteFrame(stream, news); err != nil {
				return err
			}
		}
		select {
		case <-fresh:
			due = true
		case <-reconsider:
			due = false
		case <-session.Done():
			return link.ErrClosed
		}
	}
}

// enter makes session its node's link. An older one may linger behind an ingress, and is closed.
func (h *hub) enter(session *link.Session) {
	h.mu.Lock()
	older := h.sessions[session.Peer().ID]
	h.sessions[session.Peer().ID] = session
	h.mu.Unlock()
	linksHeld.Add(1)
	h.announce(session)
	if older != nil {
		older.Close(errors.New("the node has made a newer link"))
	}
}

func (h *hub) remove(session *link.Session) {
	h.mu.Lock()
	if h.sessions[session.Peer().ID] == session {
		delete(h.sessions, session.Peer().ID)
	}
	h.mu.Unlock()
	linksHeld.Add(-1)
	h.announce(session)
}

func (h *hub) announce(session *link.Session) {
	h.changed.raise()
	if session.Peer().Role == model.RoleServer {
		h.bulletin.stale.raise()
	}
}
