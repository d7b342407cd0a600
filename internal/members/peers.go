package members

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// peer is another server that this one has admitted.
type peer struct {
	Profile model.Profile // as it last described itself
	Key     model.PublicKey
	// Proof is the secret that it showed this server, if any. The leader
	// records a new server on the strength of it.
	Proof    model.Proof `json:",omitempty"`
	ProvedAt uint64      `json:",omitempty"` // it was shown after this index, which undoes an earlier removal
	// Replaced marks a server that has lost its key, and so its memory of how it
	// voted. Raft must not talk to it until the leader has taken its vote away.
	Replaced bool `json:",omitempty"`

	standing context.Context // ends when this key is no longer admitted
	dismiss  context.CancelFunc
}

func (p *peer) id() string { return p.Profile.Node.ID }

// expelled reports whether view has removed the peer since it last showed a secret.
func (p *peer) expelled(view *state.View) bool { return view.ExpelledAt(p.Key) > p.ProvedAt }

// peerFile holds the servers that this one trusts. It lives outside Raft,
// because Raft needs it to find its own majority.
type peerFile struct {
	dir     *datadir.Dir
	log     *slog.Logger
	changed func()

	mu    sync.Mutex
	peers map[string]peer
}

func loadPeers(dir *datadir.Dir, log *slog.Logger, changed func()) (*peerFile, error) {
	stored, _, err := datadir.Load[[]peer](dir, peersFile)
	f := &peerFile{dir: dir, log: log, changed: changed, peers: make(map[string]peer)}
	for _, p := range stored {
		f.putLocked(p)
	}
	return f, err
}

func (f *peerFile) get(id string) (peer, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p, ok := f.peers[id]
	return p, ok
}

func (f *peerFile) all() []peer {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.sortedLocked()
}

func (f *peerFile) sortedLocked() []peer {
	return slices.SortedFunc(maps.Values(f.peers), func(a, b peer) int { return cmp.Compare(a.id(), b.id()) })
}

// meet files a server that has passed a handshake. vouched says that the cluster
// has recorded this very key, or that there is no cluster yet.
func (f *peerFile) meet(met peer, vouched bool) peer {
	f.mu.Lock()
	defer f.mu.Unlock()
	old, known := f.peers[met.id()]
	sameKey := known && old.Key == met.Key
	met.Replaced = known && !vouched && (old.Replaced || !sameKey)
	if sameKey {
		met.Proof, met.ProvedAt = cmp.Or(met.Proof, old.Proof), max(met.ProvedAt, old.ProvedAt)
		if old.Profile.SameAs(&met.Profile) && old.Proof == met.Proof && old.ProvedAt == met.ProvedAt && old.Replaced == met.Replaced {
			return old
		}
	}
	met = f.putLocked(met)
	f.saveLocked()
	return met
}

// follow brings the file into line with the cluster's record of its servers.
// Addresses are left as the handshakes gave them, which is newer.
func (f *peerFile) follow(view *state.View, selfID string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changed := false
	for _, p := range f.peers {
		if p.expelled(view) {
			f.removeLocked(p)
			changed = true
		}
	}
	for _, m := range view.ServerMembers() {
		switch p, known := f.peers[m.ID()]; {
		case m.ID() == selfID || m.Key.IsZero():
		case !known:
			f.putLocked(peer{Profile: m.Profile, Key: m.Key})
			changed = true
		case p.Replaced && p.Key == m.Key:
			p.Replaced = false
			f.putLocked(p)
			changed = true
		}
	}
	if changed {
		f.saveLocked()
	}
}

func (f *peerFile) forget(id string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if p, ok := f.peers[id]; ok {
		f.removeLocked(p)
		f.saveLocked()
	}
}

func (f *peerFile) putLocked(p peer) peer {
	old, known := f.peers[p.id()]
	if known && old.Key == p.Key {
		p.standing, p.dismiss = old.standing, old.dismiss
	} else {
		if known {
			old.dismiss()
		}
		p.standing, p.dismiss = context.WithCancel(context.Background())
	}
	f.peers[p.id()] = p
	return p
}

func (f *peerFile) removeLocked(p peer) {
	p.dismiss()
	delete(f.peers, p.id())
}

func (f *peerFile) saveLocked() {
	// A full disk must not also cost the cluster this server's links.
	if err := datadir.Save(f.dir, peersFile, f.sortedLocked()); err != nil {
		f.log.Error("cannot save the list of servers; after a restart this server will need retry_join to find them", "error", err)
	}
	f.changed()
}
