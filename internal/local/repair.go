package local

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/state"
)

const (
	// repairInterval is the longest time between repairs. They are a safety net:
	// drift, a failed call and a start each cause one at once.
	repairInterval = 10 * time.Minute
	// minDriftGap bounds the repairs that somebody else's writes can cause.
	minDriftGap = 250 * time.Millisecond
	// strangerGrace is how long an entry that somebody else put on this node
	// stays. Consul leaves one until its next sync, and callers read it back.
	strangerGrace = 30 * time.Second
	// lateCallDelay is when a call whose outcome was unknown is taken to be over.
	lateCallDelay = 30 * time.Second
)

// repairs says when the catalog is next compared with the registry.
type repairs struct {
	due  bool
	next time.Time
	// trusted is set while every entry of ours that the catalog holds and the
	// registry does not is in the backlog, so that any other is somebody else's.
	trusted bool
	floor   uint64
	// doubtUntil is when a call that timed out can no longer overtake later ones.
	doubtUntil time.Time
	strangers  map[stranger]time.Time // with when each was first seen
}

// stranger is an entry that the catalog has on this node and the registry has not.
type stranger struct {
	isCheck bool
	id      string
}

func (r *repairs) afterFailure(err error) {
	r.due, r.trusted = true, false
	if model.KindOf(err) != model.KindNotApplied {
		r.doubtUntil = time.Now().Add(lateCallDelay)
	}
}

// repair finds out what the catalog has, and puts the whole registry in the
// backlog. The leader drops what is already so.
func (s *syncer) repair(ctx context.Context) error {
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	inventory, err := s.config.Catalog.Inventory(callCtx)
	if err != nil {
		return err
	}
	clear(s.claims.listed)
	for id, listed := range inventory.Services {
		s.claims.listed[id] = listed.Identity
	}
	s.adoptTags(ctx, inventory)

	r := s.monitor.current()
	for id := range r.services.Scan {
		s.owed.services[id] = max(s.owed.services[id], repaired)
	}
	for entry := range r.checksOf("") {
		s.owed.checks[entry.id()] = true
	}
	for id := range s.claims.refused {
		if r.service(id) == nil {
			s.claims.forget(id)
		}
	}
	for _, evicted := range s.repairs.review(inventory, r) {
		if evicted.isCheck {
			s.owed.checks[evicted.id] = true
		} else {
			s.owed.services[evicted.id] = repaired
		}
	}
	return nil
}

// review returns the strangers to remove now, and sets the time of the next repair.
func (r *repairs) review(inventory model.Inventory, held *registry) (evict []stranger) {
	now := time.Now()
	var found []stranger
	for id := range inventory.Services {
		if held.service(id) == nil {
			found = append(found, stranger{id: id})
		}
	}
	for _, id := range inventory.Checks {
		if held.check(id) == nil {
			found = append(found, stranger{isCheck: true, id: id})
		}
	}

	r.next = now.Add(repairInterval - rand.N(repairInterval/4))
	if now.Before(r.doubtUntil) {
		r.next = r.doubtUntil
	}
	seen := make(map[stranger]time.Time)
	for _, entry := range found {
		since := earlier(r.strangers[entry], now)
		if !r.trusted || inventory.Floor != r.floor || now.Sub(since) >= strangerGrace {
			evict = append(evict, entry)
			continue
		}
		seen[entry], r.next = since, earlier(r.next, since.Add(strangerGrace))
	}
	r.due, r.trusted, r.floor, r.strangers = false, true, inventory.Floor, seen
	return evict
}

// adoptTags takes over the tags that were set through the catalog on services that allow it.
func (s *syncer) adoptTags(ctx context.Context, inventory model.Inventory) {
	adopt := make(map[*serviceEntry][]string)
	for id, entry := range s.monitor.current().services.Scan {
		listed, found := inventory.Services[id]
		if found && entry.shown.EnableTagOverride && !slices.Equal(listed.Tags, entry.shown.Tags) &&
			s.owed.services[id] != registered && !s.monitor.registeredSince(id) {
			adopt[entry] = listed.Tags
		}
	}
	if len(adopt) == 0 {
		return
	}
	// If the disk fails, the committer logs it, and the catalog keeps its tags all the same.
	_, _ = s.committer.submit(ctx, func(d *draft) error {
		for entry, tags := range adopt {
			if d.service(entry.Written.ID) == entry {
				shown := *entry.Written
				shown.Tags = append([]string{}, tags...)
				next := entry.revise()
				next.shown = &shown
				d.putService(next)
			}
		}
		return nil
	})
}

// watchDrift asks for a repair whenever somebody else changes this node's entries, or a snapshot is restored.
func (s *syncer) watchDrift(ctx context.Context) {
	topic := state.DriftTopic(s.config.Node)
	var last uint64
	s.config.follow(ctx, topic, func(view *state.View) {
		if index := view.Index(topic); index != last {
			last = index
			s.drifted.raise()
			retry.Sleep(ctx, minDriftGap)
		}
	}, func(err error) {
		s.config.Logger.Debug("cannot follow this node's entries in the catalog; polling instead", "error", err)
		s.drifted.raise()
	})
}
