package local

import "github.com/legate-mesh/legate/internal/model"

// reason says why a service is to be sent. The higher one wins.
type reason int

const (
	repaired   reason = iota + 1 // to make sure that the catalog has it
	registered                   // it was registered or removed here
)

// backlog names what the catalog has yet to hear of. It holds IDs and not
// changes, so it is never larger than the registry and what that once held.
type backlog struct {
	services map[string]reason
	checks   map[string]bool
	// done is closed when the syncer has sent all this, or has given up for now.
	done chan struct{}
}

func newBacklog() backlog {
	return backlog{services: make(map[string]reason), checks: make(map[string]bool), done: make(chan struct{})}
}

func (b *backlog) add(other backlog) {
	for id, why := range other.services {
		b.services[id] = max(b.services[id], why)
	}
	for id := range other.checks {
		b.checks[id] = true
	}
}

// round is a backlog with what its IDs stood for when it was taken.
type round struct {
	backlog
	registry *registry
	// described holds the backlog's checks and all those of its services, so
	// that no service reaches the catalog without its checks and looks healthy.
	described map[string]*model.Check
}

// takeBacklog hands the backlog, joined with extra, to the syncer and starts an empty one.
func (m *monitor) takeBacklog(extra backlog) round {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := round{backlog: m.backlog, registry: m.registry, described: make(map[string]*model.Check)}
	m.backlog = newBacklog()
	r.add(extra)
	for id := range r.checks {
		if entry := r.registry.check(id); entry != nil {
			r.described[id] = m.describeLocked(entry)
		}
	}
	for id := range r.services {
		for entry := range r.registry.checksOf(id) {
			if r.described[entry.id()] == nil {
				r.described[entry.id()] = m.describeLocked(entry)
			}
		}
	}
	return r
}

// registeredSince reports whether a service has a change that the syncer has not taken yet.
func (m *monitor) registeredSince(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.backlog.services[id] == registered
}
