//go:build linux

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/e2e/history"
)

const (
	registerKeys   = 2
	readerPatience = 400 * time.Millisecond
)

// registers checks that puts, CASes and consistent reads are linearizable.
type registers struct{ history *history.History }

func registerKey(r *round, i int) string { return r.key(fmt.Sprint("register-", i)) }

func (c *registers) start(r *round) {
	c.history = history.New()
	for _, a := range r.Agents() {
		r.repeat(&r.loading, "kv-"+a.Name, 120*time.Millisecond, func(ctx context.Context, name string, random *rand.Rand) {
			c.history.Change(ctx, a, registerKey(r, random.IntN(registerKeys)), name, random)
		})
	}
	// A writer on a server that is paused or cut off soon hangs. A reader gives up and asks
	// again, so that a deposed leader has a read that began after its successor's writes.
	for _, a := range r.Servers {
		r.repeat(&r.loading, "read-"+a.Name, 120*time.Millisecond, func(ctx context.Context, _ string, random *rand.Rand) {
			ctx, cancel := context.WithTimeout(ctx, readerPatience)
			defer cancel()
			c.history.Get(ctx, a, registerKey(r, random.IntN(registerKeys)), history.Consistent)
		})
	}
}

// plant takes a stale read, from a server that is cut off, for a consistent one.
// The key is new, so that no unanswered write of the load can excuse the read.
func (c *registers) plant(r *round) {
	ctx, key := r.t.Context(), r.key("planted-register")
	behind, ahead := r.roles[follower1], r.roles[leader]
	defer r.network.drop([]route{{ahead, behind}, {r.roles[follower2], behind}})()
	harness.Eventually(r.t, "a stale read", func() error {
		if c.history.Put(ctx, ahead, key, fmt.Sprint("planted-", c.history.Calls())) {
			if _, ok := c.history.Get(ctx, behind, key, history.Stale); ok {
				return nil
			}
		}
		return fmt.Errorf("%s or %s gave no answer", ahead.Name, behind.Name)
	})
}

func (c *registers) verify(r *round) (int, error) {
	var keys []string
	for i := range registerKeys {
		keys = append(keys, registerKey(r, i))
	}
	return conclude(r, c.history, keys...)
}

// conclude reads the keys once more, which shows a last write that was lost, and checks the history.
func conclude(r *round, h *history.History, keys ...string) (int, error) {
	for _, key := range keys {
		err := r.eventually(func() error {
			if _, ok := h.Get(r.t.Context(), r.Servers[0], key, history.Consistent); !ok {
				return fmt.Errorf("%s cannot be read", key)
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	r.backup.addTo(h)
	if h.Writes() == 0 {
		return 0, h.Check() // reads of a key that nobody could write show nothing
	}
	return h.Calls(), h.Check()
}
