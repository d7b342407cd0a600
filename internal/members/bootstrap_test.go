package members

import (
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/model"
)

func serverProfile(i, expect int) model.Profile {
	return model.Profile{Role: model.RoleServer, Expect: expect, Node: model.Node{ID: strconv.Itoa(i), Node: "s" + strconv.Itoa(i)}}
}

func TestWhenAServerBootstraps(t *testing.T) {
	for name, c := range map[string]struct {
		change func(third *known)
		voters int
		fails  bool
	}{
		"all three have met":         {func(*known) {}, 3, false},
		"one expects nothing itself": {func(k *known) { k.profile.Expect, k.link.notice.Founder = 0, "" }, 3, false},
		"one is not linked":          {func(k *known) { k.link.up = false }, 0, false},
		"one is in a cluster":        {func(k *known) { k.link.notice.HasState = true }, 0, false},
		"one is a read replica":      {func(k *known) { k.profile.ReadReplica = true }, 0, false},
		"one has another founder":    {func(k *known) { k.link.notice.Founder = "1" }, 0, false},
		"one expects five":           {func(k *known) { k.profile.Expect = 5 }, 0, true},
	} {
		met := peerLink{up: true, notice: notice{Founder: "0"}}
		all := []known{{profile: serverProfile(0, 3)}, {profile: serverProfile(1, 3), link: met}, {profile: serverProfile(2, 3), link: met}}
		c.change(&all[2])
		if _, voters, err := planBootstrap(all[0].profile, all); len(voters) != c.voters || (err != nil) != c.fails {
			t.Errorf("%s: the voters are %v, %v", name, voters, err)
		}
	}
}

func TestNoServerIsAVoterOfTwoNewClusters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const expect = 3
		n := rapid.IntRange(expect, 7).Draw(t, "servers")
		missing := rapid.SliceOfN(rapid.IntRange(0, n*n-1), 0, 2*n).Draw(t, "missing links")
		founders := make([]string, n)
		plan := func(self int) (string, []string) {
			var all []known
			for i := range n {
				k := known{profile: serverProfile(i, expect)}
				if i != self && !slices.Contains(missing, self*n+i) {
					k.link = peerLink{up: true, notice: notice{Founder: founders[i]}}
				}
				all = append(all, k)
			}
			founder, voters, _ := planBootstrap(all[self].profile, all)
			return founder, voters
		}
		for i := range n {
			founders[i], _ = plan(i)
		}
		var taken []string
		for i := range n {
			_, voters := plan(i)
			if voters != nil && len(voters) < expect || slices.ContainsFunc(voters, func(id string) bool { return slices.Contains(taken, id) }) {
				t.Fatalf("server %d starts a cluster of %v, and %v are in another", i, voters, taken)
			}
			taken = append(taken, voters...)
		}
		if len(missing) == 0 && len(taken) != n {
			t.Fatalf("with every link up, the cluster is %v", taken)
		}
	})
}
