package autopilot

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/consensus"
	"github.com/legate-mesh/legate/internal/model"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// cluster describes servers a, b, c… by their traits. Server a leads. With no
// trait, a server is a healthy voter.
func cluster(servers ...string) sighting {
	seen := sighting{now: epoch, leader: "a", config: model.DefaultAutopilotConfig()}
	for i, traits := range servers {
		id := string(rune('a' + i))
		server := model.Server{ID: id, Status: model.MemberAlive}
		peer := consensus.Peer{ID: id, Voter: true, LastIndex: 1000, LastTerm: 3}
		has := func(trait string) bool { return slices.Contains(strings.Fields(traits), trait) }
		for trait := range strings.FieldsSeq(traits) {
			switch trait {
			case "learner":
				peer.Voter = false
			case "replica":
				server.ReadReplica = true
			case "failed":
				server.Status = model.MemberFailed
			case "left":
				server.Status = model.MemberLeft
			case "behind":
				peer.LastIndex -= 251
			case "old-term":
				peer.LastTerm--
			case "outside", "unlisted":
			default:
				var err error
				if peer.Silence, err = time.ParseDuration(trait); err != nil {
					panic(err)
				}
			}
		}
		if !has("outside") {
			seen.peers = append(seen.peers, peer)
		}
		if !has("unlisted") {
			seen.roster = append(seen.roster, server)
		}
	}
	return seen
}

// planAfter returns the plan for a cluster that has looked the same for a span.
func planAfter(seen sighting, span time.Duration) []step {
	first := assess(seen, Report{})
	seen.now = seen.now.Add(span)
	return plan(seen, assess(seen, first))
}

func TestPlan(t *testing.T) {
	for _, test := range []struct {
		name    string
		servers []string
		after   time.Duration
		config  func(*model.AutopilotConfig)
		want    []step
	}{
		{name: "a healthy cluster is left alone", servers: []string{"", "", "", "learner replica"}, after: time.Hour},
		{name: "a new server is added", servers: []string{"", "outside"}, want: []step{{add, "b"}}},
		{name: "only a live server is added", servers: []string{"", "outside failed", "outside left"}},
		{name: "no vote before it is stable", servers: []string{"", "learner"}, after: 9 * time.Second},
		{name: "a vote once it is stable", servers: []string{"", "learner"}, after: 10 * time.Second, want: []step{{promote, "b"}}},
		{name: "no vote while unhealthy", servers: []string{"", "learner behind", "learner 201ms", "learner old-term"}, after: time.Hour},
		{name: "a read replica loses its vote", servers: []string{"", "replica"}, want: []step{{demote, "b"}}},
		{name: "the last voter keeps its vote", servers: []string{"replica"}},
		{name: "one that left is removed", servers: []string{"", "left"}, want: []step{{removeLeft, "b"}}},
		{name: "the leader does not remove itself", servers: []string{"left", ""}},
		{name: "a replaced dead server is removed", servers: []string{"", "", "failed 8s", ""}, want: []step{{removeDead, "c"}}},
		{name: "so is one that nobody knows", servers: []string{"", "", "unlisted 8s", ""}, want: []step{{removeDead, "c"}}},
		{name: "and a dead non-voter", servers: []string{"", "learner failed 8s"}, want: []step{{removeDead, "b"}}},
		{name: "a server that Raft hears is not dead", servers: []string{"", "", "failed", "unlisted"}},
		{name: "nor is one that is linked", servers: []string{"", "", "", "1h"}},
		{name: "one of three has time to restart", servers: []string{"", "", "failed 29s"}},
		{name: "but not for ever", servers: []string{"", "", "failed 30s"}, want: []step{{removeDead, "c"}}},
		{
			name: "min_quorum holds", servers: []string{"", "", "", "failed 1h", "failed 1h"},
			config: func(c *model.AutopilotConfig) { c.MinQuorum = 4 }, want: []step{{removeDead, "d"}},
		},
		{
			name: "with no cleanup only those that left go", servers: []string{"", "", "", "failed 1h", "left"},
			config: func(c *model.AutopilotConfig) { c.CleanupDeadServers = false }, want: []step{{removeLeft, "e"}},
		},
	} {
		seen := cluster(test.servers...)
		if test.config != nil {
			test.config(&seen.config)
		}
		if got := planAfter(seen, test.after); !slices.Equal(got, test.want) {
			t.Errorf("%s: plan = %v, want %v", test.name, got, test.want)
		}
	}
}

func TestHealth(t *testing.T) {
	for _, test := range []struct {
		servers   []string
		healthy   bool
		tolerance int
	}{
		{[]string{""}, true, 0},
		{[]string{"", "", "200ms"}, true, 1},
		{[]string{"", "", "201ms"}, false, 0},
		{[]string{"", "", "", "", "behind"}, false, 1},
		{[]string{"", "", "", "learner", "learner failed"}, false, 1},
		{[]string{"", "failed", "failed"}, false, 0},
	} {
		report := assess(cluster(test.servers...), Report{})
		if report.Healthy() != test.healthy || report.FailureTolerance() != test.tolerance {
			t.Errorf("%q: healthy %v with tolerance %d, want %v and %d",
				test.servers, report.Healthy(), report.FailureTolerance(), test.healthy, test.tolerance)
		}
	}
}

func TestALapseStartsTheWaitForAVoteAgain(t *testing.T) {
	var report Report
	for second := range 17 {
		seen := cluster("", "learner")
		if second == 5 {
			seen = cluster("", "learner 1s")
		}
		seen.now = epoch.Add(time.Duration(second) * time.Second)
		report = assess(seen, report)
		if promoted := len(plan(seen, report)) > 0; promoted != (second == 16) {
			t.Errorf("at %d s, promoted = %v", second, promoted)
		}
	}
}

func TestAFollowerThatKeepsUpWithManyWritesIsHealthy(t *testing.T) {
	report := assess(cluster("", ""), Report{})
	seen := cluster("", "")
	seen.peers[0].LastIndex, seen.peers[1].LastIndex = 5000, 4500
	if report = assess(seen, report); !report.Healthy() {
		t.Error("a follower that is past the leader's last position is unhealthy")
	}
	if assess(seen, report).Healthy() {
		t.Error("a follower that has stopped 500 entries behind is healthy")
	}
}

func TestNoPlanHarmsALiveVoterOrPassesMinQuorum(t *testing.T) {
	traits := rapid.Custom(func(t *rapid.T) string {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "trait") }
		return fmt.Sprintln(pick("", "learner", "outside"), pick("", "failed", "unlisted"), pick("", "behind", "6s", "1h"))
	})
	rapid.Check(t, func(t *rapid.T) {
		seen := cluster(append([]string{""}, rapid.SliceOfN(traits, 0, 7).Draw(t, "servers")...)...)
		seen.config.MinQuorum = rapid.UintRange(0, 5).Draw(t, "min_quorum")
		report := assess(seen, Report{})
		voters := report.voters()
		for _, next := range planAfter(seen, time.Minute) {
			switch s, _ := report.find(next.id); {
			case next.action == promote && !s.Healthy:
				t.Fatalf("promotes unhealthy %s", s.ID)
			case next.action == removeDead && (s.Server.Status == model.MemberAlive || s.Silence == 0):
				t.Fatalf("removes live %s", s.ID)
			case next.action == removeDead && s.Voter:
				if voters--; voters < int(seen.config.MinQuorum) {
					t.Fatalf("leaves %d voters", voters)
				}
			}
		}
	})
}
