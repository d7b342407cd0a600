package members

import (
	"sync"

	"github.com/legate-mesh/legate/internal/link"
)

// peerLink is a link that this server has made to another.
type peerLink struct {
	session *link.Session
	address link.Address
	notice  notice
	up      bool // its first notice has come
	leaving bool
}

// peerLinks holds at most one link to each server.
type peerLinks struct {
	changed func()

	mu   sync.Mutex
	byID map[string]*peerLink // from the moment that one is asked for
}

// to returns the link to a server, if it is up.
func (t *peerLinks) to(id string) (peerLink, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.byID[id]; l != nil && l.up {
		return *l, true
	}
	return peerLink{}, false
}

// claim reserves the one link to a server, or reports that it is taken.
func (t *peerLinks) claim(id string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID[id] != nil {
		return false
	}
	t.byID[id] = new(peerLink)
	return true
}

// release ends a claim. The empty ID stands for none.
func (t *peerLinks) release(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if id != "" {
		delete(t.byID, id)
		t.changed()
	}
}

// heard takes a notice on a claimed link, which is then up.
func (t *peerLinks) heard(session *link.Session, address link.Address, n notice) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.byID[session.Peer().ID]
	*l = peerLink{session: session, address: address, notice: n, up: true, leaving: l.leaving || n.Leaving}
	t.changed()
}

// markLeaving notes that a server is going, for as long as its link lasts.
func (t *peerLinks) markLeaving(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.byID[id]; l != nil {
		l.leaving = true
	}
}
