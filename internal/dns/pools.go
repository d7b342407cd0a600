package dns

import (
	"context"
	"net/netip"
	"sync"

	"github.com/legate-mesh/legate/internal/ops/discovery"
)

const maxPools = 4096

// Directory answers lookups with the rights of the agent's DNS token.
type Directory interface {
	// Find answers l, or says that the answer is still that of known. If ctx has
	// ended it does not wait, and fails unless it already holds the answer.
	Find(ctx context.Context, l discovery.Lookup, known discovery.Revision) (discovery.Found, error)
}

// pools saves building a name's pool for each query. It never makes an answer
// stale: the directory is asked each time whether its revision still holds.
type pools struct {
	directory Directory

	mu   sync.Mutex
	held map[name]*pool
}

func (p *pools) get(ctx context.Context, s *settings, n name, client netip.Addr) (*pool, error) {
	p.mu.Lock()
	held := p.held[n]
	p.mu.Unlock()
	var none, known discovery.Revision
	if held != nil && held.settings == s {
		known = held.revision
	}
	found, err := p.directory.Find(ctx, discovery.Lookup{Kind: n.kind, Name: n.subject, Client: client}, known)
	if err != nil {
		return nil, err
	}
	if found.Revision == known && known != none {
		return held, nil
	}
	fresh := newPool(s, n, found)
	// A flood of made-up names takes no room.
	if found.Revision != none && (held != nil || len(found.Instances) > 0 && fresh.exists) {
		p.put(n, fresh)
	}
	return fresh, nil
}

func (p *pools) put(n name, fresh *pool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held == nil || len(p.held) >= maxPools {
		p.held = make(map[name]*pool)
	}
	p.held[n] = fresh
}

// forget drops every pool, so that those of names that nobody asks for go.
func (p *pools) forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held = nil
}
