package local

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/lease"
	"github.com/legate-mesh/legate/internal/model"
)

// leases holds when each leased service runs out. The times are not saved:
// nobody could renew while the agent was down, so a start gives each a whole lease.
type leases struct {
	clock   lease.Clock // an ID that was deregistered stays until its time
	granted signal
}

func newLeases(r *registry) *leases {
	l := &leases{granted: newSignal()}
	for id, entry := range r.services.Scan {
		if entry.Leased {
			l.grant(id, model.LeaseTTL)
		}
	}
	return l
}

func (l *leases) grant(id string, length time.Duration) {
	l.clock.Grant(id, length)
	l.granted.raise()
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
	case !s.leases.clock.Renew(id, model.LeaseTTL):
		return unknownService(id)
	}
	return nil
}

// expireLeases deregisters each service whose lease has run out.
func (s *State) expireLeases(ctx context.Context) {
	for {
		var due <-chan time.Time
		if next := s.leases.clock.Next(); !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
			return
		case <-s.leases.granted:
		case <-due:
			if woke := time.Now(); !s.leases.clock.Next().After(woke) { // or it was renewed meanwhile
				s.removeLapsed(ctx, woke)
			}
		}
	}
}

func (s *State) removeLapsed(ctx context.Context, woke time.Time) {
	var lapsed, removed []string
	// Leases are granted and taken inside edits, so a new registration is never taken for the old.
	_, err := s.committer.submit(ctx, func(d *draft) error {
		lapsed = s.leases.clock.Lapse(woke)
		for _, id := range lapsed {
			if entry := d.service(id); entry != nil && entry.Leased {
				d.removeWithSidecar(id)
				removed = append(removed, id)
			}
		}
		return nil
	})
	defer s.leases.clock.Forget(lapsed)
	for _, id := range removed {
		if err != nil {
			s.leases.grant(id, reapRetry)
			continue
		}
		s.config.Logger.Info("deregistered a service whose lease ran out", "service", id)
	}
}
