package local

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
)

const (
	callTimeout = 15 * time.Second
	// electionGrace is how long a failing sync keeps callers waiting, so that a
	// registration that meets an election is in the catalog when it returns.
	electionGrace = 2 * time.Second
	// quietOutage is how long a sync may fail before that is worth a log line.
	quietOutage = 15 * time.Second
)

// syncer makes the catalog agree with the registry. It has one call in flight
// at a time, so changes arrive in order, and those that pile up share the next.
// Apart from its signals, it belongs to the goroutine of run.
type syncer struct {
	config    *Config
	monitor   *monitor
	committer *committer

	hurry   signal // a caller is waiting, so a retry should not
	drifted signal // somebody else changed this node's entries

	owed    backlog         // to send with the monitor's next backlog
	waiting []chan struct{} // of the backlogs that failed within electionGrace
	claims  claims
	repairs repairs

	failingSince time.Time
	logged       bool
}

func newSyncer(config *Config, monitor *monitor, committer *committer) *syncer {
	return &syncer{
		config: config, monitor: monitor, committer: committer, hurry: newSignal(), drifted: newSignal(),
		owed: newBacklog(), claims: newClaims(), repairs: repairs{due: true},
	}
}

func (s *syncer) run(ctx context.Context) {
	backoff := retry.Backoff{Min: 20 * time.Millisecond, Max: time.Second}
	for ctx.Err() == nil {
		tokens, tokensChanged := s.config.Tokens()
		s.claims.useTokens(tokens, &s.owed)
		began := time.Now()
		err := s.syncOnce(ctx)
		if err == nil && len(s.owed.services) > 0 {
			continue // the leader asked for a token, or for another
		}
		s.settle(began, err)
		if err != nil {
			select {
			case <-ctx.Done():
			case <-s.hurry:
			case <-time.After(backoff.Next()):
			}
			continue
		}
		backoff.Reset()
		s.idle(ctx, tokensChanged)
	}
}

func (s *syncer) idle(ctx context.Context, tokensChanged <-chan struct{}) {
	timer := time.NewTimer(time.Until(earlier(s.repairs.next, s.claims.nextRetry())))
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-s.monitor.syncDue:
	case <-tokensChanged:
	case <-timer.C:
	case <-s.drifted:
		s.repairs.due = true
	}
}

// earlier returns the earlier of two times, where zero means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// syncOnce repairs if that is due, and sends the backlog.
func (s *syncer) syncOnce(ctx context.Context) error {
	var err error
	if s.repairs.due || !time.Now().Before(s.repairs.next) {
		err = s.repair(ctx)
	}
	s.claims.retryDue(&s.owed)
	r := s.monitor.takeBacklog(s.owed)
	s.owed, s.waiting = newBacklog(), append(s.waiting, r.done)
	if err == nil {
		err = s.send(ctx, r)
	}
	if err != nil {
		s.keep(r, err)
	}
	return err
}

// keep holds on to a round that failed.
func (s *syncer) keep(r round, err error) {
	s.owed.add(r.backlog)
	// What was registered and removed again during an outage is owed to nobody.
	// If the catalog has it after all, the repair removes it.
	for id := range s.owed.services {
		if r.registry.service(id) == nil {
			delete(s.owed.services, id)
		}
	}
	for id := range s.owed.checks {
		if r.registry.check(id) == nil {
			delete(s.owed.checks, id)
		}
	}
	s.repairs.afterFailure(err)
}

// settle lets callers go on, and logs an outage once.
func (s *syncer) settle(began time.Time, err error) {
	if err == nil {
		if s.logged {
			s.config.Logger.Info("this node's services are in the catalog again")
		}
		s.failingSince, s.logged = time.Time{}, false
	} else {
		s.failingSince = earlier(s.failingSince, began)
		failingFor := time.Since(s.failingSince)
		if failingFor < electionGrace {
			return
		}
		if !s.logged && failingFor >= quietOutage {
			s.config.Logger.Warn("this node's services cannot be synced to the catalog; they run on, and the sync keeps trying", "error", err)
			s.logged = true
		}
	}
	for _, done := range s.waiting {
		close(done)
	}
	s.waiting = nil
}

// send sends a round in batches. Removals go last, so that a check that
// replaces another leaves no moment without either.
func (s *syncer) send(ctx context.Context, r round) error {
	b := batcher{flush: func(request model.SyncRequest) error { return s.call(ctx, r, request) }}
	var removed []string
	for id, why := range r.services {
		entry := r.registry.service(id)
		if entry == nil {
			s.claims.forget(id)
			removed = append(removed, id)
			continue
		}
		update, ok := s.claims.update(entry, why)
		if !ok {
			continue
		}
		b.reserve(sizeOf(update))
		b.request.Services = append(b.request.Services, update)
		for check := range r.registry.checksOf(id) {
			b.addCheck(r.described[check.id()], 2*maxBatchBytes)
			delete(r.described, check.id())
		}
	}
	for _, c := range r.described {
		b.addCheck(c, maxBatchBytes)
	}
	for id := range r.checks {
		if r.registry.check(id) == nil {
			b.reserve(len(id))
			b.request.RemoveChecks = append(b.request.RemoveChecks, id)
		}
	}
	for _, id := range removed {
		b.reserve(len(id))
		b.request.RemoveServices = append(b.request.RemoveServices, id)
	}
	b.end()
	return b.err
}

func (s *syncer) call(ctx context.Context, r round, request model.SyncRequest) error {
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := s.config.Catalog.Sync(callCtx, request)
	if err != nil {
		return err
	}
	for _, update := range request.Services {
		s.claims.listed[update.Service.ID] = update.Service.Identity()
	}
	for _, id := range response.Unclaimed {
		delete(s.claims.listed, id)
		s.owed.services[id] = r.services[id]
	}
	s.takeRefusals(ctx, r.registry, request, response.Refused)
	return nil
}
