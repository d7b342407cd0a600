package connect

import (
	"sync"
	"time"
)

const (
	// A relayed instance that is in use is tried directly again, at intervals that double between these.
	firstRecheck = time.Second
	lastRecheck  = 30 * time.Second

	maxRelayedPaths = 4096
	maxDueRechecks  = 64
)

// paths remembers the instances that were reached only through the relay, so
// that no later connection waits for a direct one to time out.
type paths struct {
	due chan instance // to be tried directly

	mu    sync.Mutex
	known map[pathKey]*relayedPath
}

type pathKey struct{ node, address string }

type relayedPath struct {
	recheck  time.Time
	interval time.Duration
	queued   bool
}

func newPaths() *paths {
	return &paths{due: make(chan instance, maxDueRechecks), known: make(map[pathKey]*relayedPath)}
}

func pathTo(in instance) pathKey { return pathKey{in.node, in.address} }

// relayed reports whether to go straight to the relay. It queues a recheck if one is due.
func (p *paths) relayed(in instance, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	path := p.known[pathTo(in)]
	if path != nil && !now.Before(path.recheck) {
		p.queueLocked(in, path)
	}
	return path != nil
}

// noteRelayed remembers that only the relay worked. The direct dial may just
// have been unlucky, so it is tried again at once.
func (p *paths) noteRelayed(in instance, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.known[pathTo(in)] != nil {
		return
	}
	if len(p.known) >= maxRelayedPaths {
		p.forgetStalestLocked()
	}
	path := &relayedPath{recheck: now}
	p.known[pathTo(in)] = path
	p.queueLocked(in, path)
}

// forgetStalestLocked drops the path whose recheck is longest overdue, and so has long been unused.
func (p *paths) forgetStalestLocked() {
	var stalest pathKey
	for key, path := range p.known {
		if old := p.known[stalest]; old == nil || path.recheck.Before(old.recheck) {
			stalest = key
		}
	}
	delete(p.known, stalest)
}

// recheckSoon queues a recheck, due or not.
func (p *paths) recheckSoon(in instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if path := p.known[pathTo(in)]; path != nil {
		p.queueLocked(in, path)
	}
}

func (p *paths) queueLocked(in instance, path *relayedPath) {
	if path.queued {
		return
	}
	select {
	case p.due <- in:
		path.queued = true
	default: // its next use asks again
	}
}

// rechecked records whether a queued instance could be reached directly.
func (p *paths) rechecked(in instance, direct bool, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if path := p.known[pathTo(in)]; direct || path == nil {
		delete(p.known, pathTo(in))
	} else {
		path.interval = min(max(2*path.interval, firstRecheck), lastRecheck)
		path.recheck, path.queued = now.Add(path.interval), false
	}
}
