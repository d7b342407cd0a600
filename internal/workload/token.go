package workload

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/model"
)

const tokenRoute = "/v1/acl/lease"

// A token has one service's identity, and is kept alive until close.
type token struct {
	secret, accessor string

	runner  *runner
	log     *slog.Logger
	request model.TokenLeaseRequest
	stop    func()

	// These are the renewing goroutine's until it has stopped.
	renewed time.Time // when the last request that worked was sent
	ended   bool
}

// leaseToken returns nil if ACLs are off.
func (r *runner) leaseToken(ctx context.Context, def *model.ServiceDefinition, log *slog.Logger) (*token, error) {
	t := &token{runner: r, log: log, renewed: time.Now(), request: model.TokenLeaseRequest{
		Service: def.Name, Key: model.NewID(), Description: "leased by legate run for " + def.ID,
	}}
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	var made model.Token
	switch err := r.put(ctx, tokenRoute, t.request, &made); {
	case apiclient.AreACLsOff(err):
		return nil, nil
	case apiclient.Status(err) == http.StatusForbidden:
		return nil, fmt.Errorf("getting a token for %q: %w (run it with a token as from `legate acl token create -service-identity %[1]s`)", def.Name, err)
	case err != nil:
		return nil, fmt.Errorf("getting a token for %q: %w", def.Name, explainMissingRoute(err))
	}
	t.secret, t.accessor = made.SecretID, made.AccessorID
	t.stop = inBackground(func(ctx context.Context) { keepLease(ctx, log, "token", t.renew) })
	return t, nil
}

// renew makes a token that lapsed in an outage again, with the secret that its
// users hold. One that went while its lease was good was deleted, and stays so.
func (t *token) renew(ctx context.Context) error {
	if t.ended {
		return nil
	}
	sent := time.Now()
	err := t.runner.put(ctx, tokenRoute+"/"+t.accessor, nil, nil)
	if apiclient.Status(err) == http.StatusNotFound {
		if !mayHaveLapsed(t.renewed, time.Now()) {
			return t.end(fmt.Errorf("the token of %q was deleted", t.request.Service))
		}
		t.log.Warn("the token's lease ran out while the cluster could not be reached; asking for it again")
		err = t.runner.put(ctx, tokenRoute, t.request, nil)
	}
	if apiclient.IsUnknownToken(err) {
		return t.end(fmt.Errorf("the token of %q ended with the one that `legate run` was given: %w", t.request.Service, err))
	}
	if err == nil {
		t.renewed = sent
	}
	return err
}

// mayHaveLapsed looks at the wall clock too, since the other stands still while a machine sleeps.
func mayHaveLapsed(renewed, now time.Time) bool {
	return max(now.Sub(renewed), now.Round(0).Sub(renewed)) >= model.LeaseTTL-model.LeaseRenewal
}

// end stops the run: without its identity the workload can do nothing in the mesh.
func (t *token) end(reason error) error {
	t.ended = true
	t.runner.abort(reason)
	return nil
}

func (t *token) close() {
	if t.stop(); t.ended {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	_, err := t.runner.client.Raw().Delete(tokenRoute+"/"+t.accessor, new(api.QueryOptions).WithContext(ctx))
	if err != nil && !apiclient.IsUnknownToken(err) {
		t.log.Warn("the token stays until its lease runs out", "error", err)
	}
}
