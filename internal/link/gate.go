package link

import (
	"context"
	"sync"
	"time"
)

const (
	// maxHandshakes bounds the connections that have not yet been admitted.
	maxHandshakes = 256
	// How long a dialer may take at a full gate: over its TLS hello, and over each
	// later reply. They set how fast idle sockets are cleared away.
	helloPatience = 250 * time.Millisecond
	replyPatience = 500 * time.Millisecond
	// While nodes are being admitted, which no stranger can bring about, a reply may take longer.
	rushPatience = 2 * time.Second
)

// gate holds the unfinished handshakes.
type gate struct {
	freed chan struct{}

	mu       sync.Mutex
	pending  map[*wire]time.Time // when each entered
	admitted time.Time           // when one last was
}

// enter adds w once there is room. To make some it drops a connection that has
// been silent for too long, so that idle sockets cannot keep a node out. It drops
// no other: when a whole cluster dials at once, that would let none finish.
func (g *gate) enter(ctx context.Context, w *wire) {
	for {
		quietest, patience := g.tryEnter(w)
		if quietest == nil {
			return
		}
		if patience <= 0 {
			g.leave(quietest)
			_ = quietest.Close()
			continue
		}
		select {
		case <-g.freed:
		case <-time.After(patience):
		case <-ctx.Done():
			return
		}
	}
}

// tryEnter adds w if there is room. If not, it returns the connection whose patience runs out first.
func (g *gate) tryEnter(w *wire) (quietest *wire, left time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.pending) < maxHandshakes {
		g.pending[w] = time.Now()
		return nil, 0
	}
	var first time.Time
	patience := replyPatience
	if time.Since(g.admitted) < replyPatience {
		patience = rushPatience
	}
	for other, entered := range g.pending {
		due := entered.Add(helloPatience)
		if other.deciding.Load() {
			due = time.Now().Add(patience) // the delay is this server's own
		} else if other.spoken.Load() {
			due = other.lastWrite().Add(patience)
		}
		if quietest == nil || due.Before(first) {
			quietest, first = other, due
		}
	}
	return quietest, min(time.Until(first), replyPatience) // by then the rush may be over
}

func (g *gate) noteAdmission() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.admitted = time.Now()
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
