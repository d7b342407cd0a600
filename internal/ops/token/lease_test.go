package token

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/leader"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

const webRules = `
	service_prefix "" { policy = "read" }
	service_prefix "web" { policy = "write" }
	node_prefix "" { policy = "read" }
`

// holder returns a caller whose token has a policy with these rules, and that policy's ID.
func (c *cluster) holder(rules string, ttl time.Duration) (ops.Caller, string) {
	policy, _, err := c.PutPolicy(context.Background(), c.root, "", model.Policy{Name: model.NewID(), Rules: rules})
	grants := model.Grants{Policies: []model.ACLLink{{ID: must(policy, err).ID}}}
	return c.callerOf(must(c.Create(context.Background(), c.root, Request{Token: model.Token{Grants: grants}, ExpirationTTL: model.Duration(ttl)}))), policy.ID
}

func (c *cluster) callerOf(token *model.Token) ops.Caller {
	standing := standingIn(c.store.View(), digestOf(token.SecretID), acl.NewCompiler("dc1", false))
	return ops.Caller{Token: token.SecretID, Grant: must(standing.now())}
}

func forWeb() model.TokenLeaseRequest {
	return model.TokenLeaseRequest{Service: "web", Key: model.NewID()}
}

func TestALeaseNeedsEveryRightThatItGives(t *testing.T) {
	c := newCluster(t)
	for lacking, rules := range map[string]string{
		`'service:write' on "web"`:               webRules + `service "web" { policy = "read" }`,
		`'service:write' on "web-sidecar-proxy"`: webRules + `service "web-sidecar-proxy" { policy = "read" }`,
		"'service:read' on every service":        webRules + `service "secret" { policy = "deny" }`,
		"'node:read' on every node":              webRules + `node_prefix "db" { policy = "deny" }`,
	} {
		caller, _ := c.holder(rules, 0)
		if _, err := c.Lease(t.Context(), caller, forWeb()); model.KindOf(err) != model.KindDenied || !strings.Contains(err.Error(), lacking) {
			t.Errorf("got %v, want a denial of %s", err, lacking)
		}
	}
}

func TestOnlyTheParentControlsALease(t *testing.T) {
	c := newCluster(t)
	parent, _ := c.holder(webRules, 0)
	twin, _ := c.holder(webRules, 0)
	request := forWeb()
	token := must(c.Lease(t.Context(), parent, request))
	if again := must(c.Lease(t.Context(), parent, request)); again != token {
		t.Error("repeating the request made another token")
	}
	if other := must(c.Lease(t.Context(), twin, request)); other.SecretID == token.SecretID {
		t.Error("another parent got the same token from the same key")
	}
	child := c.callerOf(token)
	_, leasing := c.Lease(t.Context(), child, forWeb())
	_, ending := c.EndLease(t.Context(), twin, token.AccessorID)
	_, endingTheParent := c.EndLease(t.Context(), child, token.Parent)
	for i, err := range []error{leasing, ending, endingTheParent, c.RenewLease(child, token.AccessorID), c.RenewLease(twin, token.AccessorID)} {
		if model.KindOf(err) != model.KindDenied {
			t.Errorf("attempt %d: got %v, want a denial", i, err)
		}
	}
	_, changing := c.Update(t.Context(), c.root, token.AccessorID, Request{})
	_, cloning := c.Clone(t.Context(), c.root, token.AccessorID, "")
	_, forging := c.Create(t.Context(), c.root, Request{Token: model.Token{Parent: token.Parent}})
	for i, err := range []error{changing, cloning, forging} {
		if model.KindOf(err) != model.KindInvalid {
			t.Errorf("operator's attempt %d: got %v, want a refusal", i, err)
		}
	}
	if !must(c.EndLease(t.Context(), parent, token.AccessorID)) || c.live(token.AccessorID) != nil {
		t.Error("the parent could not end the lease")
	}
}

func TestALeasedTokenFollowsItsParent(t *testing.T) {
	onBothRoles(t, func(t *testing.T, c *cluster, r resolver) {
		parent, policy := c.holder(webRules+`key_prefix "" { policy = "write" }`, time.Hour)
		token := must(c.Lease(t.Context(), parent, forWeb()))
		if token.Expired(time.Now()) || !token.Expired(time.Now().Add(time.Hour)) {
			t.Errorf("it expires at %v, and not with its parent", token.ExpirationTime)
		}
		feed := must(r.Follow(t.Context(), token.SecretID))
		defer feed.Release()
		rights := must(r.Resolve(t.Context(), token.SecretID)).Rights
		if rights.Require(acl.ToActAs("web")...) != nil || rights.Allows(acl.Key.Read("a")) || rights.Allows(acl.Service.Write("web2")) {
			t.Error("it has other rights than the service's")
		}
		grant := must(after(t, feed, func() { c.putPolicy(policy, `node_prefix "" { policy = "read" }`) }))
		if grant.Rights.Allows(acl.Service.Write("web")) || !grant.Rights.Allows(acl.Node.Read("n")) {
			t.Error("it did not lose just what its parent lost")
		}
		if _, err := after(t, feed, func() { must(c.Delete(t.Context(), c.root, token.Parent)) }); !errors.Is(err, model.ErrUnknownToken) {
			t.Errorf("after its parent's deletion: %v", err)
		}
		if left := c.store.View().LeasedTokens(); len(left) > 0 {
			t.Errorf("%d leased tokens are left", len(left))
		}
	})
}

func TestADefaultOfAllowLiftsNoDenyOfTheParents(t *testing.T) {
	c := newCluster(t)
	parent, _ := c.holder(webRules+`key_prefix "secret/" { policy = "deny" }`, 0)
	digest := digestOf(must(c.Lease(t.Context(), parent, forWeb())).SecretID)
	extract := c.store.View().Extract(state.TokenTopic(digest))
	rights := must(standingIn(extract, digest, acl.NewCompiler("dc1", true)).now()).Rights
	if rights.Allows(acl.Key.Read("secret/a")) || !rights.Allows(acl.Key.Read("open")) {
		t.Error("it may not read just what its parent may")
	}
	if extract.TokenByDigest(digestOf(parent.Token)) != nil {
		t.Error("a node that holds the child is sent the digest of the parent's secret")
	}
}

func TestALeaseLastsFromItsLastRenewalOrANewTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		term := func() (end func()) {
			ctx, cancel := context.WithCancel(t.Context())
			var running sync.WaitGroup
			running.Go(func() { leader.Serve(ctx, []leader.Duty{c.LeaseDuty()}, func() {}, slog.New(slog.DiscardHandler)) })
			synctest.Wait()
			return func() { cancel(); running.Wait() }
		}
		end := term()
		parent, _ := c.holder(webRules, 0)
		request := forWeb()
		token := must(c.Lease(t.Context(), parent, request))
		later := func(d time.Duration, want bool) {
			t.Helper()
			time.Sleep(d)
			if alive := c.live(token.AccessorID) != nil; alive != want {
				t.Fatalf("alive = %v, want %v", alive, want)
			}
		}
		const almost = model.LeaseTTL - time.Second
		later(almost, true)
		if err := c.RenewLease(parent, token.AccessorID); err != nil {
			t.Fatal(err)
		}
		later(almost, true)
		end()
		later(time.Minute, true)
		defer term()()
		later(almost, true)
		later(1050*time.Millisecond, false)
		if err := c.RenewLease(parent, token.AccessorID); model.KindOf(err) != model.KindNotFound {
			t.Errorf("renewing a lapsed token: %v", err)
		}
		if again := must(c.Lease(t.Context(), parent, request)); again.SecretID != token.SecretID {
			t.Error("the same key gave another secret")
		}
		later(almost, true)
		later(2*time.Second, false)
	})
}
