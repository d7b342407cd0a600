package local

import (
	"context"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
)

// stallLimit is the lateness past which this process must have been frozen.
const stallLimit = time.Second

// leases holds when each leased service runs out. The times are not saved:
// nobody could renew while the agent was down, so a start gives each a whole lease.
type leases struct {
	granted signal

	mu        sync.Mutex
	deadlines map[string]time.Time // an ID that was deregistered stays until its time
}

func newLeases(r *registry) *leases {
	l := &leases{granted: newSignal(), deadlines: make(map[string]time.Time)}
	for id, entry := range r.services.Scan {
		if entry.Leased {
			l.grant(id, model.LeaseTTL)
		}
	}
	return l
}

func (l *leases) grant(id string, length time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deadlines[id] = time.Now().Add(length)
	l.granted.raise()
}

// renew returns false if the lease has run out.
func (l *leases) renew(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, held := l.deadlines[id]
	if held {
		l.deadlines[id] = time.Now().Add(model.LeaseTTL)
	}
	return held
}

func (l *leases) renewAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id := range l.deadlines {
		l.deadlines[id] = time.Now().Add(model.LeaseTTL)
	}
}

// next returns the first deadline, or zero.
func (l *leases) next() (next time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, deadline := range l.deadlines {
		next = earlier(next, deadline)
	}
	return next
}

func (l *leases) takeLapsed() (ids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for id, deadline := range l.deadlines {
		if !deadline.After(now) {
			ids = append(ids, id)
			delete(l.deadlines, id)
		}
	}
	return ids
}

// RenewLease keeps a leased service, with its sidecar, for another whole lease.
func (s *State) RenewLease(rights *acl.Authorizer, id string) error {
	entry := s.monitor.current().service(id)
	if entry == nil {
		return unknownService(id)
	}
	if err := rights.Require(acl.Service.Write(entry.Written.Service)); err != nil {
		return err
	}
	switch {
	case !entry.Leased:
		return model.Invalid("service %q was registered without a lease, and needs no renewal", id)
	case !s.leases.renew(id):
		return unknownService(id)
	}
	return nil
}

// expireLeases deregisters each service whose lease has run out.
func (s *State) expireLeases(ctx context.Context) {
	for {
		var due <-chan time.Time
		next := s.leases.next()
		if !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
			return
		case <-s.leases.granted:
		case <-due:
			if time.Since(next) > stallLimit {
				s.leases.renewAll() // an agent that was frozen could take no renewals
			} else if !s.leases.next().After(time.Now()) { // or it was renewed meanwhile
				s.removeLapsed(ctx)
			}
		}
	}
}

func (s *State) removeLapsed(ctx context.Context) {
	var removed []string
	// Leases are granted and taken inside edits, so a new registration is never taken for the old.
	_, err := s.committer.submit(ctx, func(d *draft) error {
		for _, id := range s.leases.takeLapsed() {
			if entry := d.service(id); entry != nil && entry.Leased {
				d.removeWithSidecar(id)
				removed = append(removed, id)
			}
		}
		return nil
	})
	for _, id := range removed {
		if err != nil {
			s.leases.grant(id, reapRetry)
			continue
		}
		s.config.Logger.Info("deregistered a service whose lease ran out", "service", id)
	}
}
