package ops_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/kv"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/state/statetest"
)

// overtaken is a source that lets something happen just before its data is taken.
type overtaken struct {
	*state.Store
	happen func()
}

type overtakenFeed struct {
	state.Feed
	happen func()
}

func (s overtaken) ViewOf(ctx context.Context, want state.Want) (*state.View, error) {
	s.happen()
	return s.Store.ViewOf(ctx, want)
}

func (s overtaken) Follow(ctx context.Context, want state.Want) (state.Feed, error) {
	feed, err := s.Store.Follow(ctx, want)
	return overtakenFeed{feed, s.happen}, err
}

func (f overtakenFeed) Current() (*state.View, <-chan struct{}) {
	f.happen()
	return f.Feed.Current()
}

// Its index would be past the change of rules, which would then wake no watcher.
func TestAnAnswerNeverHasNewDataUnderOldRules(t *testing.T) {
	for name, after := range map[string]uint64{"a plain read": 0, "a blocking read": 1} {
		log, known := statetest.NewLog(), tokens{}
		log.Must(statetest.SetKey("a", "old"))
		known.set("t", 1, acl.Rule{Resource: acl.Key, Prefix: true, Level: acl.Read})
		reader := ops.NewReader(overtaken{log.Store, sync.OnceFunc(func() {
			known.set("t", 2)
			log.Must(statetest.SetKey("a", "new"), statetest.SetKey("a", "newer"))
		})}, known)
		if reply, err := reader.Reply(t.Context(), &ops.Query{Read: encoded(kv.Store{}.Get("a")), Token: "t", After: after, Wait: time.Second}); err == nil {
			t.Errorf("%s gave %s to a token that had lost its rights before that was written", name, reply.Body)
		}
	}
}
