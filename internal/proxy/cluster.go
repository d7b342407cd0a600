package proxy

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/balance"
	"github.com/legate-mesh/legate/internal/splice"
)

type member = balance.Member[connect.Instance]

// A cluster is the instances of one target, with what has been learnt of them
// and the HTTP connections to them. It outlives the versions of a chain that name it.
type cluster struct {
	target     connect.Target
	upstream   *connect.Upstream
	pool       balance.Pool[connect.Instance]
	transports transports

	mu     sync.Mutex
	listed connect.Listing // what the pool holds
}

// A dialOrder travels in a request's context to the dial that the request may need.
type dialOrder struct {
	instance connect.Instance
	within   time.Duration
}

type dialOrderKey struct{}

func (p *Proxy) newCluster(target connect.Target) *cluster {
	dial := func(ctx context.Context, protocols []string) (splice.Side, error) {
		order := ctx.Value(dialOrderKey{}).(dialOrder)
		// net/http lets a dial outlive its request.
		ctx, cancel := context.WithTimeout(p.ctx, order.within)
		defer cancel()
		return p.service.DialInstance(ctx, order.instance, protocols...)
	}
	return &cluster{target: target, upstream: p.service.Upstream(target), transports: newTransports(p.ctx, dial)}
}

func (c *cluster) close() {
	c.upstream.Close()
	c.transports.closeIdle()
}

// refresh brings the pool up to date, and returns what it holds.
func (c *cluster) refresh() connect.Listing {
	c.mu.Lock()
	defer c.mu.Unlock()
	if newest := c.upstream.Instances(); newest.Changed != c.listed.Changed {
		c.listed = newest
		c.pool.Update(newest.Instances)
	}
	return c.listed
}

// await waits for the agent's first word on the target.
func (c *cluster) await(ctx context.Context, until time.Time) (connect.Listing, error) {
	for {
		listed := c.refresh()
		if listed.Known || listed.Err != nil {
			return listed, listed.Err
		}
		if !changedBy(ctx, listed.Changed, until) {
			return listed, fmt.Errorf("the agent has not listed the instances of %s", c.target)
		}
	}
}

// changedBy waits for changed to close, and reports whether it did in time.
func changedBy(ctx context.Context, changed <-chan struct{}, until time.Time) bool {
	timeout := time.NewTimer(time.Until(until))
	defer timeout.Stop()
	select {
	case <-changed:
		return true
	case <-timeout.C:
	case <-ctx.Done():
	}
	return false
}
