package cluster

import (
	"testing"
	"time"

	"github.com/legate-mesh/legate/internal/relay"
)

type stage struct {
	Side
	leaving, recorded bool
}

func (s stage) Leaving() bool  { return s.leaving }
func (s stage) Recorded() bool { return s.recorded }

func TestWhenAnAgentIsReady(t *testing.T) {
	for name, c := range map[string]struct {
		stage  stage
		leader string
		ready  bool
	}{
		"a member with a leader": {stage{recorded: true}, "leader", true},
		"no leader":              {stage{recorded: true}, "", false},
		"not yet recorded":       {stage{}, "leader", false},
		"leaving":                {stage{recorded: true, leaving: true}, "leader", false},
	} {
		m := Membership{Side: c.stage, Tracker: relay.NewTracker(true, time.Second)}
		m.Tracker.SetNext(c.leader, false)
		if err := m.Ready(); (err == nil) != c.ready {
			t.Errorf("%s: Ready() = %v", name, err)
		}
	}
}
