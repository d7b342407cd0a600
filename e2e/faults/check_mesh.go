//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// mesh checks that no call gets past a deny intention. A caller that is
// allowed shows that the mesh would have carried it. The sidecars run beside
// the test, so only their agents suffer the faults.
//
// A third caller is allowed when a round begins and denied in the midst of its
// faults. Once they have ended, it must be refused.
type mesh struct {
	sidecars                 []*harness.Sidecar
	allowed, denied, revoked string // local addresses that lead to db

	calls, leaks atomic.Int64
}

const revokedIntention = "/v1/connect/intentions/exact?source=visitor&destination=db"

func newMesh(c *cluster) *mesh {
	m := new(mesh)
	sidecar := func(a *harness.Agent, name string, upstreams ...string) *harness.Sidecar {
		token := createToken(c, fmt.Sprintf(`"ServiceIdentities":[{"ServiceName":%q}]`, name))
		s := a.Sidecar(harness.Workload{Name: name, Host: routerHost, Upstreams: upstreams, Token: token.SecretID})
		m.sidecars = append(m.sidecars, s)
		return s
	}
	c.Servers[0].SetIntention("intruder", "db", api.IntentionActionDeny)
	sidecar(c.Clients[0], "db")
	m.allowed = sidecar(c.Clients[1], "web", "db").Upstream["db"]
	m.denied = sidecar(c.Clients[1], "intruder", "db").Upstream["db"]
	m.revoked = sidecar(c.Clients[1], "visitor", "db").Upstream["db"]
	return m
}

func (c *mesh) start(r *round) {
	r.must(http.MethodPut, revokedIntention, `{"Action":"allow"}`)
	harness.Eventually(r.t, "a caller that is allowed again to get in", func() error { return reach(r.t.Context(), c.revoked) })
	r.revokeMidway(func() error { return r.insistOnAnyServer(http.MethodPut, revokedIntention, `{"Action":"deny"}`) })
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
	// A sidecar that has ended refuses every call, and shows nothing by it.
	for _, s := range c.sidecars {
		if s.Exited() {
			return calls, fmt.Errorf("the sidecar of %s exited by itself:\n%s", s.Registration.Name, s.Log())
		}
	}
	return calls, r.eventually(func() error {
		if err := reach(r.t.Context(), c.allowed); err != nil {
			return fmt.Errorf("an allowed call does not reach db: %w", err)
		}
		if reach(r.t.Context(), c.revoked) == nil {
			return errors.New("a caller that was denied during the faults still reaches db")
		}
		return nil
	})
}
