package token

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/agenttoken"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/leader"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/state/statetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// cluster is a leader's state and its log, without Raft.
type cluster struct {
	*Manager
	store *state.Store
	root  ops.Caller
}

func newCluster(tb testing.TB) *cluster {
	log := statetest.NewLog()
	c := &cluster{store: log.Store, root: ops.Caller{Grant: ops.Grant{Rights: acl.AllowAll()}}}
	parts := leader.Cluster{Store: c.store, Log: log, Logger: slog.New(slog.DiscardHandler)}
	c.Manager = NewManager(parts, "dc1", "")
	if err := Duties(parts, "root")[0].Establish(tb.Context()); err != nil {
		tb.Fatal(err)
	}
	return c
}

func (c *cluster) putPolicy(id, rules string) string {
	policy, _, err := c.PutPolicy(context.Background(), c.root, id, model.Policy{Name: "p", Rules: rules})
	return must(policy, err).ID
}

func (c *cluster) newToken(ttl time.Duration, roles ...model.ACLLink) *model.Token {
	return must(c.Create(context.Background(), c.root, Request{Token: model.Token{Roles: roles}, ExpirationTTL: model.Duration(ttl)}))
}

type resolver interface {
	ops.Tokens
	Followed() int
	Close()
}

func (c *cluster) server() *ServerResolver {
	return NewServerResolver(c.store, acl.NewCompiler("dc1", false), func(context.Context) error { return nil })
}

// linkedSource is the cluster's state as a client gets it: in extracts, and only over a link.
type linkedSource struct {
	*state.Store
	tracker *relay.Tracker
}

type extractFeed struct {
	state.Feed
	topic state.Topic
}

func (s linkedSource) Follow(ctx context.Context, want state.Want) (state.Feed, error) {
	if position, _ := s.tracker.Position(); position.Next == "" {
		return nil, model.ErrNoServers
	}
	feed, err := s.Store.Follow(ctx, want)
	return extractFeed{feed, want.Topic}, err
}

func (f extractFeed) Current() (*state.View, <-chan struct{}) {
	view, changed := f.Feed.Current()
	return view.Extract(f.topic), changed
}

func (c *cluster) client() (*ClientResolver, *relay.Tracker) {
	tracker := relay.NewTracker(false, model.DefaultHoldTime)
	tracker.SetNext("link", false)
	own := must(agenttoken.Open(config.ACL{}, datadir.Ephemeral()))
	return NewClientResolver(linkedSource{c.store, tracker}, tracker, acl.NewCompiler("dc1", false), own), tracker
}

// onBothRoles runs test on fake time, with a server's resolver and with a client's.
func onBothRoles(t *testing.T, test func(*testing.T, *cluster, resolver)) {
	for role, build := range map[string]func(*cluster) resolver{
		"server": func(c *cluster) resolver { return c.server() },
		"client": func(c *cluster) resolver { r, _ := c.client(); return r },
	} {
		t.Run(role, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newCluster(t)
				r := build(c)
				defer r.Close()
				test(t, c, r)
			})
		})
	}
}

// after runs change, requires that it wakes feed, and returns what feed then says.
func after(t *testing.T, feed ops.TokenFeed, change func()) (ops.Grant, error) {
	t.Helper()
	synctest.Wait()
	_, changed, _ := feed.Current()
	change()
	synctest.Wait()
	select {
	case <-changed:
	default:
		t.Fatal("the follower was not woken")
	}
	grant, _, err := feed.Current()
	return grant, err
}

func wantNothingHeld(t *testing.T, c *cluster, r resolver) {
	t.Helper()
	synctest.Wait()
	if r.Followed() != 0 || c.store.Subscriptions() != 0 {
		t.Errorf("%d tokens are followed, with %d subscriptions", r.Followed(), c.store.Subscriptions())
	}
}

func TestAFollowerHearsOfRuleChangesAndOfDeletion(t *testing.T) {
	onBothRoles(t, func(t *testing.T, c *cluster, r resolver) {
		policy := c.putPolicy("", `key "a" { policy = "read" }`)
		role := must(c.PutRole(t.Context(), c.root, "", model.Role{Name: "r", Grants: model.Grants{Policies: []model.ACLLink{{ID: policy}}}}))
		token := c.newToken(0, model.ACLLink{Name: "r"})
		feed := must(r.Follow(t.Context(), token.SecretID))
		defer feed.Release()
		first := must(r.Resolve(t.Context(), token.SecretID))
		if !first.Rights.Allows(acl.Key.Read("a")) || first.Rights.Accessor() != token.AccessorID {
			t.Fatal("the token lacks its role's policy")
		}

		grant := must(after(t, feed, func() { c.putPolicy(policy, `key "b" { policy = "read" }`) }))
		if grant.Rights.Allows(acl.Key.Read("a")) || !grant.Rights.Allows(acl.Key.Read("b")) || grant.RulesIndex <= first.RulesIndex {
			t.Error("the policy's change did not arrive, with a higher index")
		}
		grant = must(after(t, feed, func() { _ = c.DeleteRole(t.Context(), c.root, role.ID) }))
		if grant.Rights.Allows(acl.Key.Read("b")) {
			t.Error("a deleted role still grants")
		}
		if _, err := after(t, feed, func() { must(c.Delete(t.Context(), c.root, token.AccessorID)) }); !errors.Is(err, model.ErrUnknownToken) {
			t.Errorf("after the deletion: %v", err)
		}
		wantNothingHeld(t, c, r)
	})
}

func TestATokenExpiresByTheLocalClock(t *testing.T) {
	onBothRoles(t, func(t *testing.T, c *cluster, r resolver) {
		token := c.newToken(time.Minute)
		feed := must(r.Follow(t.Context(), token.SecretID))
		defer feed.Release()
		time.Sleep(time.Minute - time.Millisecond)
		must(r.Resolve(t.Context(), token.SecretID))
		_, parked := after(t, feed, func() { time.Sleep(time.Millisecond) })
		if _, fresh := r.Resolve(t.Context(), token.SecretID); !errors.Is(parked, model.ErrUnknownToken) || !errors.Is(fresh, model.ErrUnknownToken) {
			t.Errorf("at its expiry: %v and %v", parked, fresh)
		}
		wantNothingHeld(t, c, r)
	})
}

func TestUnknownAndUnusedTokensLeaveNothing(t *testing.T) {
	onBothRoles(t, func(t *testing.T, c *cluster, r resolver) {
		var secret string
		for range 500 {
			secret = model.NewID()
			if _, err := r.Follow(t.Context(), secret); !errors.Is(err, model.ErrUnknownToken) {
				t.Fatal(err)
			}
		}
		wantNothingHeld(t, c, r)
		if server, ok := r.(*ServerResolver); ok && server.compiled.Len() > 0 {
			t.Errorf("%d unknown tokens are cached", server.compiled.Len())
		}

		must(c.Create(t.Context(), c.root, Request{Token: model.Token{SecretID: secret}}))
		must(r.Follow(t.Context(), secret)).Release() // a refusal is not remembered
		time.Sleep(model.SubscriptionGrace + time.Second)
		wantNothingHeld(t, c, r)
	})
}

func TestALaggingServerCatchesUpBeforeItRefuses(t *testing.T) {
	c, follower := newCluster(t), state.NewStore()
	token := c.newToken(0)
	catchUp := model.ErrNoLeader
	r := NewServerResolver(follower, acl.NewCompiler("dc1", false), func(context.Context) error {
		if catchUp == nil {
			follower.Replace(c.store.View())
		}
		return catchUp
	})
	defer r.Close()
	if _, err := r.Resolve(t.Context(), token.SecretID); !model.IsPassing(err) {
		t.Errorf("with no leader to ask: %v", err)
	}
	catchUp = nil
	if _, err := r.Resolve(t.Context(), token.SecretID); err != nil {
		t.Error(err)
	}
}

func TestACachedReadKeepsItsTokenForAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		client, tracker := c.client()
		defer client.Close()
		reader := ops.NewReader(c.store, client)
		read := func(secret string, linger time.Duration) error {
			_, err := reader.Reply(t.Context(), &ops.Query{Token: secret, Linger: linger, Read: ops.Read[[]byte]{
				Fetch: func(*state.View, *ops.Rights) ([]byte, error) { return nil, nil },
			}})
			return err
		}
		cached, plain := c.newToken(0).SecretID, c.newToken(0).SecretID
		if err := errors.Join(read(cached, model.CacheHoldTime), read(plain, 0)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(model.CacheHoldTime / 2)
		tracker.SetNext("", false)
		if kept, dropped := read(cached, 0), read(plain, 0); kept != nil || !model.IsPassing(dropped) {
			t.Errorf("the token of a cached read: %v; the other: %v", kept, dropped)
		}
	})
}

func TestDownPolicies(t *testing.T) {
	outcome := func(grant ops.Grant, err error) string {
		switch {
		case model.IsPassing(err):
			return "unavailable"
		case err != nil:
			return "refused"
		case grant.Rights.Allows(acl.Key.Write("k")) && !grant.Rights.Allows(acl.ACL.Read("")):
			return "open"
		}
		return "its own"
	}
	for policy, want := range map[string]struct{ known, unknown string }{
		"extend-cache": {"its own", "unavailable"}, "async-cache": {"its own", "unavailable"},
		"allow": {"open", "open"}, "deny": {"refused", "refused"},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t)
			client, tracker := c.client()
			defer client.Close()
			tokens, idle, parked := WithDownPolicy(client, policy, tracker), c.newToken(0).SecretID, c.newToken(0).SecretID
			must(tokens.Resolve(t.Context(), idle))
			feed := must(tokens.Follow(t.Context(), parked))
			defer feed.Release()
			expect := func(when, known string) {
				synctest.Wait()
				grant, _, err := feed.Current()
				if followed, resolved := outcome(grant, err), outcome(tokens.Resolve(t.Context(), idle)); followed != known || resolved != known {
					t.Errorf("%s, %s: a followed token is %s and an idle one %s, want %s", policy, when, followed, resolved, known)
				}
			}

			tracker.SetNext("", false)
			time.Sleep(downGrace / 2)
			expect("between two servers", "its own")
			time.Sleep(time.Hour)
			expect("in an outage", want.known)
			if got := outcome(tokens.Resolve(t.Context(), model.NewID())); got != want.unknown {
				t.Errorf("%s: an unknown token is %s", policy, got)
			}
			tracker.SetNext("another link", false)
			expect("after it", "its own")
		})
	}
}

func BenchmarkResolve(b *testing.B) {
	c := newCluster(b)
	client, _ := c.client()
	for role, r := range map[string]resolver{"server": c.server(), "client": client} {
		b.Run(role, func(b *testing.B) {
			for b.Loop() {
				must(r.Resolve(b.Context(), "root"))
			}
		})
		r.Close()
	}
}
