// Package local holds this node's services and checks. The agent is their
// source of truth: it keeps them on disk, runs the checks, and makes the
// catalog agree.
//
// Three loops do that. The committer applies changes to the registry in
// batches, each durable before it takes effect. The monitor runs the checks of
// the registry in force. The syncer sends the catalog what either has changed,
// and repairs what anybody else has.
package local

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/check"
	"github.com/legate-mesh/legate/internal/model"
)

// maxSyncWait bounds how long a call waits for its change to reach the catalog.
const maxSyncWait = 5 * time.Second

// State is a node's services and checks. It is safe for concurrent use.
type State struct {
	config    *Config
	monitor   *monitor
	committer *committer
	syncer    *syncer
	leases    *leases
}

// Open reads what the last run left in the data directory, applies files over
// it and starts the checks. The caller must Run the result, and Close it afterwards.
func Open(config Config, files Files) (*State, error) {
	store, err := openStore(config.Dir)
	if err != nil {
		return nil, err
	}
	saved, results, err := store.load()
	if err != nil {
		return nil, errors.Join(err, store.close())
	}
	d := saved.fork()
	if err := config.load(d, files); err != nil {
		return nil, errors.Join(err, store.close())
	}
	if err := store.write(saved, d, nil); err != nil {
		return nil, errors.Join(err, store.close())
	}
	for _, id := range d.touchedChecks {
		if entry := d.check(id); entry == nil || !entry.continues(saved.check(id)) {
			delete(results, id)
		}
	}

	s := &State{config: &config, leases: newLeases(&d.registry)}
	s.monitor = startMonitor(s.config, saved, d, results)
	s.committer = newCommitter(store, s.monitor, config.Logger)
	s.syncer = newSyncer(s.config, s.monitor, s.committer)
	return s, nil
}

// Run applies changes and keeps the catalog in step until ctx ends.
func (s *State) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { s.committer.run(ctx) })
	loops.Go(func() { s.syncer.run(ctx) })
	loops.Go(func() { s.syncer.watchDrift(ctx) })
	loops.Go(func() { s.reap(ctx) })
	loops.Go(func() { s.expireLeases(ctx) })
	loops.Wait()
}

// Close stops the checks and saves their last results. Run must have returned.
func (s *State) Close() error {
	s.monitor.stop()
	return s.committer.close()
}

// change applies edit, and waits for the catalog to have it.
func (s *State) change(ctx context.Context, edit func(*draft) error) error {
	synced, err := s.committer.submit(ctx, edit)
	if err == nil {
		s.awaitSync(ctx, synced)
	}
	return err
}

// awaitSync returns no error: the change is in force here, and will reach the catalog in any case.
func (s *State) awaitSync(ctx context.Context, synced <-chan struct{}) {
	s.syncer.hurry.raise()
	timeout := time.NewTimer(maxSyncWait)
	defer timeout.Stop()
	select {
	case <-synced:
	case <-timeout.C:
	case <-ctx.Done():
	case <-s.committer.stopped:
	}
}

// UpdateTTL reports a TTL check's result, and starts its time to live again.
func (s *State) UpdateTTL(ctx context.Context, rights *acl.Authorizer, id string, result check.Result) error {
	if !result.Status.Valid() {
		return model.Invalid("Invalid check status: '%.40s': set Status to passing, warning or critical", result.Status)
	}
	changed, synced, err := s.monitor.heartbeat(rights, id, result)
	if err != nil {
		return err
	}
	if changed {
		// A full disk must not make a healthy service critical; the committer logs it.
		_, _ = s.committer.submit(ctx, func(*draft) error { return nil })
	}
	if synced != nil {
		s.awaitSync(ctx, synced)
	}
	return nil
}

// reap deregisters each service with a check that has been critical for longer than it allows.
func (s *State) reap(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.monitor.reapDue:
		}
		var reaped []overdue
		_, err := s.committer.submit(ctx, func(d *draft) error {
			for _, o := range s.monitor.overdue() {
				// An earlier edit of this batch may have replaced the check.
				if d.check(o.check.id()) == o.check {
					d.removeWithSidecar(o.check.Definition.ServiceID)
					reaped = append(reaped, o)
				}
			}
			return nil
		})
		if err != nil {
			continue // the checks' timers ask again
		}
		for _, o := range reaped {
			s.config.Logger.Warn("deregistered a service whose check stayed critical", "service", o.check.Definition.ServiceID, "check", o.check.id(), "after", o.after)
		}
	}
}

// signal wakes one loop. Raises that come before it looks count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
