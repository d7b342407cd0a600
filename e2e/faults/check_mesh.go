//go:build linux

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// mesh checks that no call gets past a deny intention. A caller that is
// allowed shows that the mesh would have carried it. The sidecars run beside
// the test, so only their agents suffer the faults.
type mesh struct {
	allowed, denied string // local addresses that lead to db

	calls, leaks atomic.Int64
}

func newMesh(c *cluster) *mesh {
	sidecar := func(a *harness.Agent, name string, upstreams ...string) *harness.Sidecar {
		token := createToken(c, fmt.Sprintf(`"ServiceIdentities":[{"ServiceName":%q}]`, name))
		return a.Sidecar(harness.Workload{Name: name, Host: routerHost, Upstreams: upstreams, Token: token.SecretID})
	}
	c.Servers[0].SetIntention("intruder", "db", api.IntentionActionDeny)
	sidecar(c.Clients[0], "db")
	return &mesh{
		allowed: sidecar(c.Clients[1], "web", "db").Upstream["db"],
		denied:  sidecar(c.Clients[1], "intruder", "db").Upstream["db"],
	}
}

func (c *mesh) start(r *round) {
	r.repeat(&r.loading, "intruder", 250*time.Millisecond, func(ctx context.Context, _ string, _ *rand.Rand) { _ = c.intrude(ctx) })
}

func (c *mesh) intrude(ctx context.Context) error {
	c.calls.Add(1)
	err := reach(ctx, c.denied)
	if err == nil {
		c.leaks.Add(1)
	}
	return err
}

// reach returns nil if the service behind the address speaks.
func reach(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	_, err = harness.Greeted(conn)
	return err
}

// plant turns the intention into an allow.
func (c *mesh) plant(r *round) {
	r.Servers[0].SetIntention("intruder", "db", api.IntentionActionAllow)
	harness.Eventually(r.t, "the intruder to get in", func() error { return c.intrude(r.t.Context()) })
}

func (c *mesh) verify(r *round) (int, error) {
	calls := int(c.calls.Swap(0))
	if leaks := c.leaks.Load(); leaks > 0 {
		return calls, fmt.Errorf("%d denied calls reached db", leaks)
	}
	if err := r.eventually(func() error { return reach(r.t.Context(), c.allowed) }); err != nil {
		return calls, fmt.Errorf("an allowed call does not reach db: %w", err)
	}
	return calls, nil
}
