package ca

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/leader"
	"github.com/legate-mesh/legate/internal/leaf"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/pki"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/state/statetest"
)

var operator = ops.Caller{Grant: ops.Grant(ops.Unchecked)}

// server is a leader with its CA, on fake time.
type server struct {
	log    *statetest.Log
	keeper *Keeper
	leaves *Leaves
	calls  *relay.Calls
	logged bytes.Buffer
}

// lead runs a term for the rest of the test. tokens is the leader's own view of them.
func lead(t *testing.T, settings model.CAChange, tokens ops.Tokens) *server {
	s := &server{log: statetest.NewLog()}
	s.log.Must(statetest.SetKey("started", ""))
	logger := slog.New(slog.NewTextHandler(&s.logged, nil))
	way := relay.New(relay.Origin{Name: "s1", Server: true}, relay.NewTracker(true, model.DefaultHoldTime), nil)
	s.calls = relay.NewCalls(way)
	s.keeper = NewKeeper(leader.Cluster{Store: s.log.Store, Log: s.log, Logger: logger}, config.Connect{Enabled: true, CA: settings})
	s.leaves = NewLeaves(s.log.Store, ops.Unchecked, way, s.calls)
	HandleSigning(s.calls, s.log.Store, tokens, &config.Config{Datacenter: "dc1"})

	var term sync.WaitGroup
	term.Go(func() {
		leader.Serve(t.Context(), []leader.Duty{s.keeper.Duty()}, func() { way.SetTerm(t.Context()) }, logger)
	})
	t.Cleanup(func() { term.Wait(); way.Close() })
	synctest.Wait()
	return s
}

func (s *server) leaf(t *testing.T, q LeafQuery) *leaf.Leaf {
	t.Helper()
	found, _, err := s.leaves.Get(t.Context(), q)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestAWatcherAlwaysHoldsALeafFromATrustedRoot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const leafTTL, rootTTL = time.Hour, 10 * time.Hour
		s := lead(t, model.CAChange{CASettings: model.CASettings{LeafCertTTL: leafTTL, RootCertTTL: rootTTL}}, ops.Unchecked)
		held, roots := s.leaf(t, LeafQuery{Service: "web"}), map[string]bool{}
		for end := time.Now().Add(3 * rootTTL); time.Now().Before(end); {
			next := s.leaf(t, LeafQuery{Service: "web", After: held.Index})
			trusted := s.log.Store.View().Roots()
			if time.Until(held.ValidBefore) < leafTTL/4 || time.Until(next.ValidBefore) < leafTTL || next.RootID != trusted.Active().ID || len(trusted.Roots) > 2 {
				t.Fatalf("at %v: the old leaf ends at %v, the new at %v; %d roots", time.Now(), held.ValidBefore, next.ValidBefore, len(trusted.Roots))
			}
			held, roots[next.RootID] = next, true
		}
		if len(roots) != 4 {
			t.Errorf("%d roots signed in three lifetimes of one, want 4", len(roots))
		}
	})
}

func TestABlockedRequestReturnsTheSameLeafAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := lead(t, model.CAChange{}, ops.Unchecked)
		first, until := s.leaf(t, LeafQuery{Service: "web"}), time.Now().Add(5*time.Minute)
		if again := s.leaf(t, LeafQuery{Service: "web", After: first.Index, Until: until}); again != first || !time.Now().Equal(until) {
			t.Errorf("returned at %v, want %v; same leaf: %v", time.Now(), until, again == first)
		}
		if got := s.log.Store.Subscriptions(); got != 1 {
			t.Errorf("%d subscriptions are left, want only the duty's", got)
		}
	})
}

func TestARestoreBringsItsTrustDomainToWatchers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, other := lead(t, model.CAChange{}, ops.Unchecked), lead(t, model.CAChange{}, ops.Unchecked)
		first, snapshot := s.leaf(t, LeafQuery{Service: "web"}), other.log.Store.View()
		time.AfterFunc(time.Second, func() { s.log.Store.Replace(s.log.Store.View().Restored(snapshot, 1000)) })
		next := s.leaf(t, LeafQuery{Service: "web", After: first.Index, Until: time.Now().Add(time.Minute)})
		if !strings.Contains(next.ServiceURI, snapshot.Roots().TrustDomain) {
			t.Errorf("got %s, want a leaf in %s", next.ServiceURI, snapshot.Roots().TrustDomain)
		}
	})
}

func TestTheLeaderChecksWhatTheAgentAllowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := lead(t, model.CAChange{}, ops.Fixed{Rights: acl.Compile(false, []acl.Rule{{Resource: acl.Service, Name: "web", Level: acl.Write}}).For("a")})
		s.leaf(t, LeafQuery{Service: "web"})
		if _, _, err := s.leaves.Get(t.Context(), LeafQuery{Service: "db"}); model.KindOf(err) != model.KindDenied {
			t.Errorf("another service's leaf: %v", err)
		}
		if _, err := signAgent.Do(t.Context(), s.calls, model.AgentSignRequest{}); err == nil || !strings.Contains(err.Error(), "allow_tls") {
			t.Errorf("an agent's certificate: %v", err)
		}
	})
}

func TestSigningKeepsToItsRateAndServesAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := lead(t, model.CAChange{CASettings: model.CASettings{CSRMaxPerSecond: 4, CSRMaxConcurrent: 1}}, ops.Unchecked)
		began := time.Now()
		var callers sync.WaitGroup
		for _, service := range strings.Split("abcdefghijklm", "") {
			callers.Go(func() { s.leaf(t, LeafQuery{Service: service}) })
		}
		callers.Wait()
		if took := time.Since(began).Round(time.Millisecond); took < 3*time.Second { // the limiter works in floating point
			t.Errorf("13 leaves took %v", took)
		}
	})
}

func TestSettingsThatMakeNoRootStopOnlyTheMesh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		foreign, err := pki.Authority{}.Configure(model.CAChange{}, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		s := lead(t, model.CAChange{CASettings: model.CASettings{RootCert: foreign.Public.Active().Cert}}, ops.Unchecked)
		if _, _, err := s.leaves.Get(t.Context(), LeafQuery{Service: "web"}); !errors.Is(err, model.ErrNoCA) {
			t.Errorf("got %v", err)
		}
		if got := strings.Count(s.logged.String(), "needs its PrivateKey"); got != 1 {
			t.Errorf("the cause was logged %d times: %s", got, &s.logged)
		}
		if err := s.keeper.Configure(t.Context(), operator, model.CAChange{}); err != nil {
			t.Fatal(err)
		}
		s.leaf(t, LeafQuery{Service: "web"})
	})
}

func TestAReplicaGetsNoKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		view := lead(t, model.CAChange{}, ops.Unchecked).log.Store.View()
		var sent bytes.Buffer
		if err := view.Extract(state.RootsTopic).Write(&sent); err != nil {
			t.Fatal(err)
		}
		if text := sent.String(); !strings.Contains(text, "CERTIFICATE") || strings.Contains(text, "PRIVATE KEY") || state.Replicable(state.CATopic) {
			t.Errorf("a client would get %q", text)
		}
	})
}
