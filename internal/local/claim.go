package local

import (
	"cmp"
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
)

// A refused service is offered again when its token or the agent's changes.
// The agent cannot see a token being created or given a policy, so it also
// tries now and then, between these delays.
const (
	minRefusalDelay = time.Second
	maxRefusalDelay = 30 * time.Second
)

// claims decides when a service's token is sent: only to create the service in
// the catalog, or to change its identity there.
type claims struct {
	tokens  AgentTokens
	listed  map[string]model.InstanceIdentity // what the catalog is known to have
	refused map[string]*refusal
}

// refusal is a service that the catalog did not admit.
type refusal struct {
	reason  string
	retryAt time.Time // zero while a retry is under way
	backoff retry.Backoff
	// deadToken is the service's own token, if the leader did not know it.
	deadToken string
}

func newClaims() claims {
	return claims{listed: make(map[string]model.InstanceIdentity), refused: make(map[string]*refusal)}
}

// update returns how to send a service. ok is false for one that waits after a refusal.
func (c *claims) update(entry *serviceEntry, why reason) (update model.ServiceUpdate, ok bool) {
	service := entry.shown
	update = model.ServiceUpdate{Service: service, KeepTags: service.EnableTagOverride && why == repaired}
	if c.listed[service.ID] == service.Identity() {
		delete(c.refused, service.ID)
		return update, true
	}
	update.Claim, update.Token = true, entry.Token
	if last := c.refused[service.ID]; last != nil {
		if why == repaired && !last.retryAt.IsZero() {
			return update, false
		}
		if update.Token == last.deadToken {
			update.Token = ""
		}
	}
	if entry.Origin == fromFile {
		update.Token = cmp.Or(update.Token, c.tokens.Files)
	} else {
		update.Token = cmp.Or(update.Token, c.tokens.Default)
	}
	return update, true
}

func (c *claims) forget(id string) {
	delete(c.listed, id)
	delete(c.refused, id)
}

// useTokens offers every refused service again if the agent's tokens have changed.
func (c *claims) useTokens(tokens AgentTokens, owed *backlog) {
	if tokens != c.tokens {
		c.tokens = tokens
		c.retry(owed, func(*refusal) bool { return true })
	}
}

func (c *claims) retryDue(owed *backlog) {
	c.retry(owed, func(r *refusal) bool { return !time.Now().Before(r.retryAt) })
}

func (c *claims) retry(owed *backlog, due func(*refusal) bool) {
	for id, r := range c.refused {
		if due(r) {
			r.retryAt, owed.services[id] = time.Time{}, max(owed.services[id], repaired)
		}
	}
}

// nextRetry returns when a refused service is next due, or zero.
func (c *claims) nextRetry() (next time.Time) {
	for _, r := range c.refused {
		next = earlier(next, r.retryAt)
	}
	return next
}

// takeRefusals notes which services of a request the catalog refused, and logs each cause once.
func (s *syncer) takeRefusals(ctx context.Context, r *registry, request model.SyncRequest, refusals []model.Refusal) {
	byID := make(map[string]model.Refusal, len(refusals))
	for _, refused := range refusals {
		byID[refused.ServiceID] = refused
	}
	dead := make(map[string]bool)
	for _, update := range request.Services {
		id := update.Service.ID
		refused, found := byID[id]
		if !found {
			delete(s.claims.refused, id)
			continue
		}
		delete(s.claims.listed, id)
		last := cmp.Or(s.claims.refused[id], &refusal{backoff: retry.Backoff{Min: minRefusalDelay, Max: maxRefusalDelay}})
		s.claims.refused[id] = last

		// A token that the API accepted and the leader does not know has been
		// deleted. One from a file may not have been created yet.
		if entry := r.service(id); refused.UnknownToken && entry.Origin == fromAPI && entry.Token != "" && entry.Token == update.Token {
			dead[entry.Token], last.deadToken, last.retryAt = true, entry.Token, time.Time{}
			s.owed.services[id] = repaired
			continue
		}
		if refused.UnknownToken {
			refused.Reason = "its token, or else the agent's default token, does not exist yet or was deleted"
		}
		if last.reason != refused.Reason {
			s.config.Logger.Warn("the catalog refused a service; register it again with a token that has service:write on it",
				"service", id, "token_deleted", last.deadToken != "", "error", refused.Reason)
		}
		last.reason, last.retryAt = refused.Reason, time.Now().Add(last.backoff.Next())
	}
	if len(dead) > 0 {
		s.dropTokens(ctx, dead)
	}
}

// dropTokens erases deleted tokens from every service, so that not even a restart sends them again.
func (s *syncer) dropTokens(ctx context.Context, dead map[string]bool) {
	// If the disk fails, the committer logs it, and refusal.deadToken holds until a restart.
	_, _ = s.committer.submit(ctx, func(d *draft) error {
		for _, entry := range d.services.Values() {
			if entry.Origin == fromAPI && dead[entry.Token] {
				next := entry.revise()
				next.Token = ""
				d.putService(next)
			}
		}
		return nil
	})
}
