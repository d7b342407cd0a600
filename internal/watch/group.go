package watch

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// Group runs one subscription for each key that somebody holds. The first
// holder starts it, later ones share it, and it ends once the last has let go
// and its linger has passed.
type Group[K comparable, V any] struct {
	// MaxIdle bounds the subscriptions that linger with no holder; past it, the
	// one idle for longest ends. Set it before the first Hold.
	MaxIdle int
	// Keep, if set, is asked before an idle subscription ends. While it returns
	// true the subscription stays, within MaxIdle. It must not call the Group.
	Keep func(V) bool

	feed func(context.Context, K, *Value[V])

	mu      sync.Mutex
	subs    map[K]*subscription[K, V]
	idle    list.List // of *subscription, longest idle first
	closed  bool
	running sync.WaitGroup
}

type subscription[K comparable, V any] struct {
	key    K
	value  Value[V]
	cancel context.CancelFunc

	// Guarded by Group.mu.
	holders int
	until   time.Time // the end of the longest linger so far
	timer   *time.Timer
	idle    *list.Element
}

const (
	defaultMaxIdle = 4096
	keepInterval   = 5 * time.Second
)

// NewGroup returns a group whose subscriptions each run feed in a goroutine.
// feed publishes to its Value until its context ends. If it returns sooner,
// as after a final error, present holders keep its last value and the next
// Hold starts afresh. The caller must Close the group.
func NewGroup[K comparable, V any](feed func(ctx context.Context, key K, value *Value[V])) *Group[K, V] {
	return &Group[K, V]{MaxIdle: defaultMaxIdle, feed: feed, subs: make(map[K]*subscription[K, V])}
}

// Holder is one claim on a subscription.
type Holder[K comparable, V any] struct {
	group    *Group[K, V]
	sub      *subscription[K, V]
	linger   time.Duration
	released bool
}

// Hold joins the subscription for key, starting it if need be. After Release
// it stays for at least linger, so that a caller who polls does not restart it.
func (g *Group[K, V]) Hold(key K, linger time.Duration) *Holder[K, V] {
	g.mu.Lock()
	defer g.mu.Unlock()
	sub := g.subs[key]
	if sub == nil {
		sub = g.startLocked(key)
	}
	sub.holders++
	g.leaveIdleLocked(sub)
	return &Holder[K, V]{group: g, sub: sub, linger: linger}
}

func (g *Group[K, V]) startLocked(key K) *subscription[K, V] {
	ctx, cancel := context.WithCancel(context.Background())
	sub := &subscription[K, V]{key: key, cancel: cancel}
	if g.closed {
		cancel()
		return sub
	}
	g.subs[key] = sub
	g.running.Go(func() {
		g.feed(ctx, key, &sub.value)
		g.mu.Lock()
		defer g.mu.Unlock()
		g.endLocked(sub)
	})
	return sub
}

// Get returns the newest value, which is V's zero value until the feed has
// published one, and a channel that is closed when there is a newer.
func (h *Holder[K, V]) Get() (V, <-chan struct{}) { return h.sub.value.Get() }

// Release gives up the claim. Calling it again does nothing.
func (h *Holder[K, V]) Release() {
	g, sub := h.group, h.sub
	g.mu.Lock()
	defer g.mu.Unlock()
	if h.released {
		return
	}
	h.released = true
	sub.holders--
	if until := time.Now().Add(h.linger); until.After(sub.until) {
		sub.until = until
	}
	if sub.holders > 0 || g.subs[sub.key] != sub {
		return
	}
	sub.idle = g.idle.PushBack(sub)
	if g.idle.Len() > g.MaxIdle {
		g.endLocked(g.idle.Front().Value.(*subscription[K, V]))
	}
	if sub.timer == nil {
		g.expireLocked(sub)
	}
}

// expireLocked ends sub if its time has come, or looks again when it will
// have. The timer is not stopped by a new holder, which keeps Hold cheap.
func (g *Group[K, V]) expireLocked(sub *subscription[K, V]) {
	sub.timer = nil
	if sub.idle == nil {
		return
	}
	left := time.Until(sub.until)
	if left <= 0 {
		if value, _ := sub.value.Get(); g.Keep == nil || !g.Keep(value) {
			g.endLocked(sub)
			return
		}
		left = keepInterval
	}
	sub.timer = time.AfterFunc(left, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.expireLocked(sub)
	})
}

func (g *Group[K, V]) leaveIdleLocked(sub *subscription[K, V]) {
	if sub.idle != nil {
		g.idle.Remove(sub.idle)
		sub.idle = nil
	}
}

func (g *Group[K, V]) endLocked(sub *subscription[K, V]) {
	sub.cancel()
	g.leaveIdleLocked(sub)
	if sub.timer != nil {
		sub.timer.Stop()
	}
	if g.subs[sub.key] == sub {
		delete(g.subs, sub.key)
	}
}

// Len returns the number of running subscriptions.
func (g *Group[K, V]) Len() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.subs)
}

// Close ends every subscription and waits for their feeds to return.
func (g *Group[K, V]) Close() {
	g.mu.Lock()
	g.closed = true
	for _, sub := range g.subs {
		g.endLocked(sub)
	}
	g.mu.Unlock()
	g.running.Wait()
}
