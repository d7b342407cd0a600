package leader

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/state/statetest"
)

func newCluster() (Cluster, *statetest.Log) {
	log := statetest.NewLog()
	log.Must(statetest.Register("n", "web", 80))
	return Cluster{Store: log.Store, Log: log, Logger: slog.New(slog.DiscardHandler)}, log
}

// term serves duties until the returned function is called.
func term(t *testing.T, duties ...Duty) (end func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { Serve(ctx, duties, func() {}, slog.New(slog.DiscardHandler)) })
	synctest.Wait()
	return func() {
		cancel()
		running.Wait()
	}
}

func TestASessionLivesForTwiceItsTTLFromItsLastRenewalOrANewTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, log := newCluster()
		clock := NewSessionClock(cluster)
		end := term(t, clock.Duty())
		s := &model.Session{ID: "timed", Node: "n", TTL: "10s"}
		log.Must(&state.CreateSession{Session: s}, &state.CreateSession{Session: &model.Session{ID: "endless", Node: "n"}})
		after := func(d time.Duration, want bool) {
			t.Helper()
			time.Sleep(d)
			if alive := log.Store.View().Session("timed") != nil; alive != want {
				t.Fatalf("alive = %v, want %v", alive, want)
			}
		}
		after(19*time.Second, true)
		clock.Renew(s)
		after(19*time.Second, true)
		end()
		defer term(t, clock.Duty())()
		after(19*time.Second, true)
		after(1500*time.Millisecond, false)
		if log.Store.View().Session("endless") == nil {
			t.Error("a session with no TTL ended")
		}
	})
}

func TestAKeyGoesWhenItsLatestTTLRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, log := newCluster()
		defer term(t, cluster.KeyExpiry())()
		put := func(key string, ttl time.Duration) {
			log.Must(&state.WriteKey{Op: model.KVOp{Verb: model.VerbSet, Key: key, TTL: model.Duration(ttl)}})
		}
		put("late", time.Hour)
		put("soon", 5*time.Second)
		put("kept", 5*time.Second)
		put("kept", 0)
		for _, step := range []struct {
			wait time.Duration
			keys int
		}{{4 * time.Second, 3}, {2 * time.Second, 2}, {time.Hour, 1}} {
			time.Sleep(step.wait)
			if got := len(log.Store.View().Keys("")); got != step.keys {
				t.Fatalf("%d keys after another %v, want %d", got, step.wait, step.keys)
			}
		}
	})
}

func TestReapingForgetsDeletionsAndLowersNoIndex(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, log := newCluster()
		defer term(t, cluster.Reaping())()
		log.Must(statetest.SetKey("a/1", ""), statetest.SetKey("a/2", ""), &state.WriteKey{Op: model.KVOp{Verb: model.VerbDelete, Key: "a/2"}}, statetest.SetKey("b", ""))
		before := log.Store.View().Index(state.PrefixTopic("a/"))
		time.Sleep(2*reapInterval + time.Second)
		view := log.Store.View()
		if view.Reapable(view.Applied()) || view.Index(state.PrefixTopic("a/")) < before {
			t.Errorf("reapable = %v, index %d after %d", view.Reapable(view.Applied()), view.Index(state.PrefixTopic("a/")), before)
		}
	})
}

func TestAFailingDutyIsLoggedOnceAndHoldsBackReadiness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged strings.Builder
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		tries := 0
		failing := Duty{Name: "fail", Establish: func(context.Context) error { tries++; return errors.New("no luck") }}
		Serve(ctx, []Duty{failing}, func() { t.Error("ready with a duty not established") }, slog.New(slog.NewTextHandler(&logged, nil)))
		if lines := strings.Count(logged.String(), "no luck"); lines != 1 || tries > 1500 {
			t.Errorf("%d lines and %d tries in an hour, want 1 and one every few seconds", lines, tries)
		}
	})
}
