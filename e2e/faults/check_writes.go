//go:build linux

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/e2e/history"
)

const ledgerPrefix = "ledger/"

// ledger checks that every server has every write that was ever acknowledged,
// and none that was refused or that a restore undid. Each write is a new key.
type ledger struct {
	mu       sync.Mutex
	acked    map[string]history.Span // in this round
	expected map[string]bool         // whether each key must be there or must not
}

func (c *ledger) start(r *round) {
	c.acked = map[string]history.Span{}
	for _, a := range r.Agents() {
		r.repeat(&r.loading, a.Name, 250*time.Millisecond, func(ctx context.Context, name string, _ *rand.Rand) {
			key, called := ledgerPrefix+name, time.Now()
			response, err := a.Try(ctx, http.MethodPut, "/v1/kv/"+key, name)
			span := history.Span{Called: called, Returned: time.Now()}
			c.mu.Lock()
			defer c.mu.Unlock()
			if history.NotApplied(response, err) {
				c.expected[key] = false
			} else if err == nil && response.Is(http.StatusOK, "true") == nil {
				c.acked[key] = span
			}
		})
	}
}

// plant restores a snapshot from before a write, and tells nobody.
func (c *ledger) plant(r *round) {
	before, key := takeBackup(r.cluster), ledgerPrefix+"planted"
	r.must(http.MethodPut, "/v1/kv/"+key, "")
	c.expected[key] = true
	harness.Check(r.t, before.restore(r.t.Context(), r.Servers[0]))
}

func (c *ledger) verify(r *round) (int, error) {
	for key, span := range c.acked {
		if fate := r.backup.fateOf(span); fate != either {
			c.expected[key] = fate == kept
		}
	}
	// The leader's answer counts at once. Each server's own copy has time to follow.
	listing := r.must(http.MethodGet, "/v1/kv/"+ledgerPrefix+"?keys&consistent", "")
	if err := c.compare(listing); err != nil {
		return len(c.acked), err
	}
	// A write whose fate was open is owed too, now that it has been read.
	for _, key := range harness.Decode[[]string](listing) {
		c.expected[key] = true
	}
	for _, server := range r.Servers {
		err := r.eventually(func() error {
			response, err := r.ask(server, http.MethodGet, "/v1/kv/"+ledgerPrefix+"?keys&stale", "")
			if err != nil {
				return err
			}
			return c.compare(response)
		})
		if err != nil {
			return len(c.acked), fmt.Errorf("in the copy of %s: %w", server.Name, err)
		}
	}
	return len(c.acked), nil
}

func (c *ledger) compare(listing harness.Response) error {
	var keys []string
	if err := json.Unmarshal([]byte(listing.Body), &keys); err != nil {
		return err
	}
	present := make(map[string]bool, len(keys))
	for _, key := range keys {
		present[key] = true
	}
	for key, expected := range c.expected {
		if expected && !present[key] {
			return fmt.Errorf("the write of %s is lost, though it was acknowledged or read", key)
		}
		if !expected && present[key] {
			return fmt.Errorf("%s is there, though its write was refused or a restore undid it", key)
		}
	}
	return nil
}
