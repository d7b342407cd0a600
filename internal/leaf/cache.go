package leaf

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/telemetry"
)

const (
	maxLeaves = 16384
	// idleTime is longer than any blocking read, so a leaf that is watched is never idle.
	idleTime = model.MaxBlockTime + model.CacheHoldTime
	// patience is how long a caller who could do with the old leaf waits for a new one.
	patience = 2 * time.Second
)

// Cache holds one leaf for each name. It is safe for concurrent use.
type Cache struct {
	mu        sync.Mutex
	slots     *simplelru.LRU[string, *slot]
	lastIndex uint64
}

// slot is one name's leaf. All but turn is guarded by Cache.mu.
type slot struct {
	turn chan struct{} // full while a caller has the next leaf signed

	leaf   *Leaf
	usedAt time.Time
	// moveAt is when the leaf's holders should move to a newer root, once one is known.
	moveAt  time.Time
	retryAt time.Time // after a renewal that failed
	backoff retry.Backoff
}

// NewCache returns an empty cache.
func NewCache() *Cache {
	slots, _ := simplelru.NewLRU[string, *slot](maxLeaves, nil) // it fails only for a size below 1
	return &Cache{slots: slots}
}

// Request asks for a leaf. The caller has checked that the asker may have it.
type Request struct {
	Name  string
	Roots Roots
	Sign  SignFunc
	// Holds is the Index of the leaf that the asker already has, or zero. Holders
	// move to a new root in turn; anybody else gets a leaf from it at once.
	Holds uint64
}

// Get returns the leaf for a name, signing a new one if it is due, and the time
// at which a holder should ask again. While the leader is out of reach it goes
// on returning the old leaf, for as long as peers accept that.
func (c *Cache) Get(ctx context.Context, r Request) (*Leaf, time.Time, error) {
	s := c.slot(r.Name)
	old, due := c.look(s, r)
	if time.Now().Before(due) {
		return old, due, nil
	}
	signing := ctx
	if old != nil && old.fromActiveRoot(r.Roots) {
		var cancel context.CancelFunc
		signing, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	err := c.renew(signing, s, r)
	if err != nil && (ctx.Err() != nil || !model.IsPassing(err) && signing.Err() == nil) {
		return nil, time.Time{}, err
	}
	if err != nil {
		c.putOff(s)
	}
	if leaf, due := c.look(s, r); leaf != nil {
		return leaf, due, nil
	}
	if err == nil {
		err = model.Unavailable("the new certificate for %q was out of date on arrival", r.Name)
	}
	return nil, time.Time{}, err
}

func (c *Cache) slot(name string) *slot {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, ok := c.slots.Get(name)
	if !ok {
		s = &slot{turn: make(chan struct{}, 1), backoff: retry.Backoff{Min: 250 * time.Millisecond, Max: 5 * time.Second}}
		c.slots.Add(name, s)
	}
	s.usedAt = time.Now()
	return s
}

// look returns the slot's leaf and when it is due, or nothing if it has no usable one.
func (c *Cache) look(s *slot, r Request) (*Leaf, time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if !s.leaf.usable(r.Roots, now) {
		return nil, time.Time{}
	}
	due := s.leaf.renewAt
	if !s.leaf.fromActiveRoot(r.Roots) {
		if s.moveAt.IsZero() {
			s.moveAt = now.Add(time.Duration(s.leaf.place * float64(r.Roots.Active().RenewWithin)))
		}
		if r.Holds != s.leaf.Index {
			due = now
		} else if s.moveAt.Before(due) {
			due = s.moveAt
		}
	}
	if s.retryAt.After(due) {
		due = s.retryAt
	}
	if due.After(s.leaf.ValidBefore) {
		due = s.leaf.ValidBefore
	}
	return s.leaf, due
}

var failedRequests = telemetry.NewCounter("mesh.leaf_failures", "Times that this agent could not get a service's certificate signed.")

// renew replaces the slot's leaf, unless another caller does so first.
func (c *Cache) renew(ctx context.Context, s *slot, r Request) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if _, due := c.look(s, r); time.Now().Before(due) {
		return nil
	}
	leaf, err := issue(ctx, r.Sign)
	if err != nil {
		failedRequests.Inc()
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.lastIndex = max(c.lastIndex+1, uint64(now.UnixMicro()))
	leaf.Index = c.lastIndex
	if s.leaf != nil {
		close(s.leaf.replaced)
	}
	s.leaf, s.moveAt, s.retryAt = leaf, time.Time{}, time.Time{}
	s.backoff.Reset()
	c.dropIdleLocked(now)
	return nil
}

// putOff delays the next attempt. Callers that failed together count as one.
func (c *Cache) putOff(s *slot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := time.Now(); !s.retryAt.After(now) {
		s.retryAt = now.Add(s.backoff.Next())
	}
}

// dropIdleLocked runs only after a signing has worked, so nothing is forgotten
// while it could not be had again.
func (c *Cache) dropIdleLocked(now time.Time) {
	for {
		if _, oldest, ok := c.slots.GetOldest(); !ok || now.Sub(oldest.usedAt) < idleTime {
			return
		}
		c.slots.RemoveOldest()
	}
}

// Len returns the number of names in the cache.
func (c *Cache) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.slots.Len()
}
