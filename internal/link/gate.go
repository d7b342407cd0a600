package link

import (
	"sync"
	"time"
)

const (
	// maxHandshakes bounds the connections that have not yet been admitted.
	maxHandshakes = 256
	// busyWait is how long a newcomer waits for room at a gate that is moving.
	busyWait = 100 * time.Millisecond
)

// gate holds the unfinished handshakes.
type gate struct {
	freed chan struct{}

	mu       sync.Mutex
	pending  map[*wire]struct{}
	admitted time.Time // when a handshake last succeeded
}

// enter adds w. To make room it drops the connection that has been silent for
// longest, so that idle sockets cannot keep a node out. But while handshakes are
// succeeding it first waits: when a whole cluster dials at once, dropping work
// that is half done would let none finish.
func (g *gate) enter(w *wire) {
	for g.busy() {
		select {
		case <-g.freed:
		case <-time.After(busyWait):
		}
	}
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

func (g *gate) busy() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.pending) >= maxHandshakes && time.Since(g.admitted) < busyWait
}

func (g *gate) leave(w *wire, admitted bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if delete(g.pending, w); admitted {
		g.admitted = time.Now()
	}
	select {
	case g.freed <- struct{}{}:
	default:
	}
}
