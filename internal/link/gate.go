package link

import (
	"sync"
	"time"
)

const (
	// maxHandshakes bounds the connections that have not yet been admitted.
	maxHandshakes = 256
	// A gate counts as moving for busySpan after a dialer got through TLS. A
	// newcomer then waits up to busyWait for room.
	busySpan = time.Second
	busyWait = 100 * time.Millisecond
)

// gate holds the unfinished handshakes.
type gate struct {
	freed chan struct{}

	mu      sync.Mutex
	pending map[*wire]struct{}
	moved   time.Time
}

// enter adds w. To make room it drops the connection that has been silent for
// longest, so that idle sockets cannot keep a node out. But at a gate that is
// moving it first waits: when a whole cluster dials at once, dropping work that
// is half done would let none finish.
func (g *gate) enter(w *wire) {
	g.waitForRoom()
	var quietest *wire
	g.mu.Lock()
	if len(g.pending) >= maxHandshakes {
		for other := range g.pending {
			if quietest == nil || other.lastRead().Before(quietest.lastRead()) {
				quietest = other
			}
		}
		delete(g.pending, quietest)
	}
	g.pending[w] = struct{}{}
	g.mu.Unlock()
	if quietest != nil {
		_ = quietest.Close()
	}
}

func (g *gate) waitForRoom() {
	for patience := time.After(busyWait); g.busy(); {
		select {
		case <-g.freed:
		case <-patience:
			return
		}
	}
}

// advance notes that a dialer has got through TLS, which no idle socket does.
func (g *gate) advance() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.moved = time.Now()
}

func (g *gate) busy() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.pending) >= maxHandshakes && time.Since(g.moved) < busySpan
}

func (g *gate) leave(w *wire) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.pending, w)
	select {
	case g.freed <- struct{}{}:
	default:
	}
}
