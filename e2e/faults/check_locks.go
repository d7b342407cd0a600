//go:build linux

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/e2e/history"
)

// outsideNode is in the catalog and has no agent, so no fault ends its sessions or services.
const outsideNode = `"Node":"outside","Address":"10.99.0.9"`

const sessionBody = `{"Node":"outside","NodeChecks":[],"LockDelay":"0s"}`

// locks checks that taking, releasing and reading a lock, and ending its holder's session, are linearizable.
type locks struct{ history *history.History }

func newLocks(c *cluster) *locks {
	c.must(http.MethodPut, "/v1/catalog/register", "{"+outsideNode+"}")
	return &locks{}
}

func (c *locks) start(r *round) {
	for _, session := range harness.Decode[[]api.SessionEntry](r.must(http.MethodGet, "/v1/session/list", "")) {
		r.must(http.MethodPut, "/v1/session/destroy/"+session.ID, "")
	}
	c.history = history.New()
	key := r.key("lock")
	for _, a := range r.Agents() {
		var session string
		r.repeat(&r.loading, "lock-"+a.Name, 120*time.Millisecond, func(ctx context.Context, _ string, random *rand.Rand) {
			switch turn := random.IntN(16); {
			case session == "":
				session = createSession(ctx, a)
			case turn == 0:
				if c.history.End(ctx, a, key, session) {
					session = ""
				}
			case turn < 4:
				c.history.Get(ctx, a, key, history.Consistent)
			case turn < 10:
				c.history.Acquire(ctx, a, key, session)
			default:
				c.history.Release(ctx, a, key, session)
			}
		})
	}
}

// createSession returns "" if it fails.
func createSession(ctx context.Context, a *harness.Agent) string {
	var created api.SessionEntry
	if response, err := a.Try(ctx, http.MethodPut, "/v1/session/create", sessionBody); err != nil || json.Unmarshal([]byte(response.Body), &created) != nil {
		return ""
	}
	return created.ID
}

// plant deletes a lock behind its holder's back, so that two sessions hold it.
func (c *locks) plant(r *round) {
	key := r.key("planted-lock")
	for range 2 {
		session := harness.Decode[api.SessionEntry](r.must(http.MethodPut, "/v1/session/create", sessionBody)).ID
		r.must(http.MethodDelete, "/v1/kv/"+key, "")
		harness.Eventually(r.t, "the lock", func() error {
			if !c.history.Acquire(r.t.Context(), r.Servers[0], key, session) {
				return errors.New("it was not given")
			}
			return nil
		})
	}
}

func (c *locks) verify(r *round) (int, error) { return conclude(r, c.history, r.key("lock")) }
