package connect

import (
	"strconv"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"pgregory.net/rapid"
)

func balancerOf(weights ...int) *balancer {
	var instances []instance
	for i, weight := range weights {
		instances = append(instances, instance{id: strconv.Itoa(i), weight: weight})
	}
	b := new(balancer)
	b.update(instances)
	return b
}

func TestARoundGivesEachInstanceExactlyItsWeight(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		weights := rapid.SliceOfN(rapid.IntRange(1, 20), 1, 8).Draw(t, "weights")
		b, picks := balancerOf(weights...), map[string]int{}
		for _, weight := range weights {
			for range weight {
				chosen, _ := b.pick(nil, time.Now())
				picks[chosen.id]++
			}
		}
		for i, weight := range weights {
			if got := picks[strconv.Itoa(i)]; got != weight {
				t.Fatalf("instance %d was picked %d times, want %d", i, got, weight)
			}
		}
	})
}

func TestADialCanTryEveryInstanceOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		weights := rapid.SliceOfN(rapid.IntRange(1, 20), 0, 8).Draw(t, "weights")
		b, now := balancerOf(weights...), time.Now()
		for _, m := range b.members {
			b.report(m, rapid.Bool().Draw(t, "worked"), now)
		}
		var tried []*member
		seen := map[string]bool{}
		for chosen, more := b.pick(nil, now); chosen != nil; chosen, more = b.pick(tried, now) {
			tried, seen[chosen.id] = append(tried, chosen), true
			if more != (len(tried) < len(weights)) {
				t.Fatalf("more = %v after %d of %d", more, len(tried), len(weights))
			}
		}
		if len(seen) != len(weights) || len(tried) != len(weights) {
			t.Fatalf("%d tries reached %d of %d instances", len(tried), len(seen), len(weights))
		}
	})
}

func TestAFailedInstanceIsSidelinedThenProbedOnce(t *testing.T) {
	b, now := balancerOf(1, 1), time.Now()
	failed := b.members[0]
	picksOfFailed := func(at time.Time) (count int) {
		for range 10 {
			if chosen, _ := b.pick(nil, at); chosen == failed {
				count++
			}
		}
		return count
	}
	b.report(failed, false, now)
	b.update([]instance{b.members[0].instance, b.members[1].instance})
	if got := picksOfFailed(now); got != 0 {
		t.Errorf("just after its failure it got %d of 10 dials", got)
	}
	now = now.Add(sidelineFor)
	if got := picksOfFailed(now); got != 1 {
		t.Errorf("after the pause it got %d of 10 dials, want one probe", got)
	}
	b.report(failed, true, now)
	if got := picksOfFailed(now); got != 5 {
		t.Errorf("once it works it got %d of 10 dials", got)
	}
}

func TestWeightFollowsHealth(t *testing.T) {
	weighted := api.AgentWeights{Passing: 10, Warning: 2}
	for _, tt := range []struct {
		weights api.AgentWeights
		check   api.HealthCheck
		want    int
	}{
		{weighted, api.HealthCheck{Status: api.HealthPassing}, 10},
		{weighted, api.HealthCheck{Status: api.HealthWarning}, 2},
		{weighted, api.HealthCheck{Status: api.HealthCritical}, 0},
		{weighted, api.HealthCheck{CheckID: api.NodeMaint, Status: api.HealthCritical}, 0},
		{api.AgentWeights{Passing: 3}, api.HealthCheck{Status: api.HealthWarning}, 0},
		{api.AgentWeights{}, api.HealthCheck{Status: api.HealthPassing}, 1},
	} {
		entry := &api.ServiceEntry{Node: &api.Node{}, Service: &api.AgentService{Weights: tt.weights}, Checks: api.HealthChecks{&tt.check}}
		if got := weightOf(entry); got != tt.want {
			t.Errorf("weights %v with a %s check: %d, want %d", tt.weights, tt.check.Status, got, tt.want)
		}
	}
}
