package balance

import (
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type instance struct {
	id     string
	weight int
}

func (i instance) Key() string { return i.id }
func (i instance) Weight() int { return i.weight }

type member = Member[instance]

func poolOf(weights ...int) *Pool[instance] {
	var instances []instance
	for i, weight := range weights {
		instances = append(instances, instance{id: strconv.Itoa(i), weight: weight})
	}
	b := new(Pool[instance])
	b.Update(instances)
	return b
}

func TestARoundGivesEachInstanceExactlyItsWeight(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		weights := rapid.SliceOfN(rapid.IntRange(1, 20), 1, 8).Draw(t, "weights")
		b, picks := poolOf(weights...), map[string]int{}
		for _, weight := range weights {
			for range weight {
				chosen, _ := b.Pick(Choice{}, nil, time.Now())
				picks[chosen.Instance.id]++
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
		b, now := poolOf(weights...), time.Now()
		for _, m := range b.members {
			b.Dialled(m, rapid.Bool().Draw(t, "worked"), now)
		}
		var tried []*member
		seen := map[string]bool{}
		for chosen, more := b.Pick(Choice{}, nil, now); chosen != nil; chosen, more = b.Pick(Choice{}, tried, now) {
			tried, seen[chosen.Instance.id] = append(tried, chosen), true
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
	b, now := poolOf(1, 1), time.Now()
	failed := b.members[0]
	picksOfFailed := func(at time.Time) (count int) {
		for range 10 {
			if chosen, _ := b.Pick(Choice{}, nil, at); chosen == failed {
				count++
			}
		}
		return count
	}
	b.Dialled(failed, false, now)
	b.Update([]instance{b.members[0].Instance, b.members[1].Instance})
	if got := picksOfFailed(now); got != 0 {
		t.Errorf("just after its failure it got %d of 10 dials", got)
	}
	now = now.Add(sidelineFor)
	if got := picksOfFailed(now); got != 1 {
		t.Errorf("after the pause it got %d of 10 dials, want one probe", got)
	}
	b.Dialled(failed, true, now)
	if got := picksOfFailed(now); got != 5 {
		t.Errorf("once it works it got %d of 10 dials", got)
	}
}
