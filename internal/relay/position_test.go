package relay

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

func TestHoldTriesAgainOnlyWhenThatIsSafeAndCanHelp(t *testing.T) {
	const hold = 7 * time.Second
	linked := func(t *Tracker) { t.SetNext("link", false) }
	unlinked := func(ago time.Duration) func(*Tracker) {
		return func(t *Tracker) {
			linked(t)
			t.SetNext("", false)
			time.Sleep(ago)
		}
	}
	for name, c := range map[string]struct {
		server, repeatable bool
		prepare            func(*Tracker)
		err                error
		held               time.Duration
	}{
		"no leader":                       {server: true, err: model.ErrNoLeader, held: hold},
		"a write of unknown outcome":      {server: true, err: model.Unavailable("lost")},
		"a read of unknown outcome":       {server: true, repeatable: true, err: model.Unavailable("lost"), held: hold},
		"a final error":                   {server: true, repeatable: true, err: model.Denied("no")},
		"a client that never linked":      {err: model.ErrNoServers},
		"a client that just lost it":      {prepare: unlinked(2 * time.Second), err: model.ErrNoServers, held: hold - 2*time.Second},
		"a client that lost it long ago":  {prepare: unlinked(time.Minute), err: model.ErrNoServers},
		"a client of a leaderless server": {prepare: linked, err: model.ErrNoLeader, held: hold},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tracker := NewTracker(c.server, hold)
				if c.prepare != nil {
					c.prepare(tracker)
				}
				began, tries := time.Now(), 0
				err := tracker.Hold(t.Context(), c.repeatable, func(Position) error { tries++; return c.err })
				if held := time.Since(began); err == nil || held != c.held || tries > 70 {
					t.Errorf("held for %v over %d tries with error %v, want %v", held, tries, err, c.held)
				}
			})
		})
	}
}

func TestHoldEndsThoughItsAttemptHoldsToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hold = 7 * time.Second
		tracker := NewTracker(true, hold)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		began := time.Now()
		err := tracker.Hold(ctx, true, func(Position) error {
			time.Sleep(time.Millisecond)
			return tracker.Hold(ctx, true, Position.Unreachable)
		})
		if took := time.Since(began); err == nil || took > hold+time.Second {
			t.Errorf("it ended after %v with error %v", took, err)
		}
	})
}

func TestHoldGoesOnTheMomentThereIsALeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker := NewTracker(true, 7*time.Second)
		const election = 3333 * time.Millisecond
		time.AfterFunc(election, func() { tracker.SetNext("leader", false) })
		began := time.Now()
		err := tracker.Hold(t.Context(), false, func(p Position) error {
			if !p.KnownLeader() {
				return p.Unreachable()
			}
			return nil
		})
		if err != nil || time.Since(began) != election {
			t.Errorf("went on after %v with error %v, want %v", time.Since(began), err, election)
		}
	})
}

func TestOnlyAServerSpeaksForAnotherNode(t *testing.T) {
	claimed := Origin{ID: "1", Name: "a b&c", Server: true, ByToken: true}
	client, server := Origin{ID: "2", Name: "client"}, Origin{ID: "3", Name: "server", Server: true}
	for peer, want := range map[Origin]Origin{client: client, server: claimed} {
		request := (&http.Request{Header: http.Header{originHeader: {claimed.encode()}}}).WithContext(WithPeer(t.Context(), peer))
		if got, ok := OriginOf(request); !ok || got != want {
			t.Errorf("from %s: origin %+v, want %+v", peer.Name, got, want)
		}
	}
	if got, ok := OriginOf(&http.Request{Header: http.Header{originHeader: {claimed.encode()}}}); ok || got != (Origin{}) {
		t.Errorf("a caller of the API passed for %+v", got)
	}
}
