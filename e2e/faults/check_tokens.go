//go:build linux

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// A probe is a request that needs a right.
type probe struct{ method, path, body string }

var (
	secretWrite = probe{http.MethodPut, "/v1/kv/secret", "changed"}
	secretRead  = probe{http.MethodGet, "/v1/kv/secret?stale", ""}

	probes = []probe{
		secretWrite,
		secretRead,
		{http.MethodGet, "/v1/kv/secret", ""},
		{http.MethodGet, "/v1/agent/connect/ca/leaf/db", ""},
		{http.MethodGet, "/v1/snapshot?stale", ""},
		{http.MethodPut, "/v1/agent/service/register", `{"Name":"forbidden"}`},
	}
)

// tokens checks that no agent serves a token that lacks the right. Each round
// also deletes a management token that every agent has just seen: from then on
// no write may work with it, and once the faults have ended, no request.
type tokens struct {
	limited api.ACLToken
	deleted string // the secret of the round before
	doomed  string

	probed atomic.Int64
	mu     sync.Mutex
	leak   error
}

const manages = `"Policies":[{"Name":"global-management"}]`

func newTokens(c *cluster) *tokens {
	// A probe that the right token cannot make either could never show a leak.
	for _, p := range probes {
		c.must(p.method, p.path, p.body)
	}
	c.must(secretWrite.method, secretWrite.path, "secret")
	return &tokens{limited: createToken(c, `"ServiceIdentities":[{"ServiceName":"other"}]`)}
}

func createToken(c *cluster, rights string) api.ACLToken {
	return harness.Decode[api.ACLToken](c.must(http.MethodPut, "/v1/acl/token", "{"+rights+"}"))
}

func (c *tokens) start(r *round) {
	doomed := createToken(r.cluster, manages)
	c.deleted, c.doomed = c.doomed, doomed.SecretID
	for _, a := range r.Agents() {
		harness.Eventually(r.t, "a new token to work", func() error {
			return a.Get(secretRead.path, "X-Consul-Token: "+doomed.SecretID).Is(http.StatusOK)
		})
	}
	var revoked atomic.Bool
	r.revokeMidway(func() error {
		err := r.insistOnAnyServer(http.MethodDelete, "/v1/acl/token/"+doomed.AccessorID, "")
		revoked.Store(err == nil)
		return err
	})

	refused := []string{c.limited.SecretID, "", c.deleted}
	for _, a := range r.Agents() {
		r.repeat(&r.loading, "probe-"+a.Name, 200*time.Millisecond, func(ctx context.Context, _ string, random *rand.Rand) {
			p, token := probes[random.IntN(len(probes))], refused[random.IntN(len(refused))]
			if random.IntN(4) == 0 && revoked.Load() {
				p, token = secretWrite, doomed.SecretID
			}
			c.try(ctx, a, p, token)
		})
	}
}

func (c *tokens) try(ctx context.Context, a *harness.Agent, p probe, token string) {
	response, err := a.Try(ctx, p.method, p.path, p.body, "X-Consul-Token: "+token)
	if err != nil {
		return
	}
	c.probed.Add(1)
	if response.Status == http.StatusOK {
		whose := map[string]string{c.deleted: "a deleted", c.doomed: "a newly deleted", c.limited.SecretID: "a limited", "": "no"}[token]
		c.mu.Lock()
		defer c.mu.Unlock()
		c.leak = fmt.Errorf("%s served %s %s with %s token at %s", a.Name, p.method, p.path, whose, time.Now().Format("15:04:05.000"))
	}
}

// plant gives the limited token every right.
func (c *tokens) plant(r *round) {
	r.must(http.MethodPut, "/v1/acl/token/"+c.limited.AccessorID, "{"+manages+"}")
	harness.Eventually(r.t, "the token to work", func() error {
		c.try(r.t.Context(), r.Servers[0], secretWrite, c.limited.SecretID)
		return r.Servers[0].Get("/v1/kv/secret?raw").Is(http.StatusOK, secretWrite.body)
	})
}

func (c *tokens) verify(r *round) (int, error) {
	probed := int(c.probed.Swap(0))
	if c.leak != nil {
		return probed, c.leak
	}
	return probed, r.eventually(func() error {
		for _, a := range r.Agents() {
			if err := a.Get(secretRead.path, "X-Consul-Token: "+c.doomed).Is(http.StatusForbidden); err != nil {
				return fmt.Errorf("with a deleted token on %s: %w", a.Name, err)
			}
		}
		// A write that got no answer may still have been applied.
		_, err := r.ask(r.Servers[0], http.MethodGet, "/v1/kv/secret?raw&consistent", "", "secret")
		return err
	})
}
