package balance

import (
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestOnlyALostInstancesHashesMove(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		weights := rapid.SliceOfN(rapid.IntRange(1, 5), 2, 8).Draw(t, "weights")
		whole, less := poolOf(weights...), poolOf(weights[:len(weights)-1]...)
		choice := Choice{Policy: Hashed, Hash: Hash(0, rapid.String().Draw(t, "key"))}
		before, _ := whole.Pick(choice, nil, time.Time{})
		after, _ := less.Pick(choice, nil, time.Time{})
		if lost := strconv.Itoa(len(weights) - 1); before.Instance.id != lost && before.Instance != after.Instance {
			t.Fatalf("the key moved from %v to %v", before.Instance, after.Instance)
		}
	})
}

func TestEachPolicyFollowsTheWeights(t *testing.T) {
	for _, policy := range []Policy{Random, LeastActive, Hashed} {
		pool, heavy := poolOf(3, 1), 0
		for i := range 10_000 {
			if m, _ := pool.Pick(Choice{Policy: policy, Hash: Hash(0, strconv.Itoa(i))}, nil, time.Time{}); m.Instance.weight == 3 {
				heavy++
			}
		}
		if heavy < 7200 || heavy > 7800 { // seven standard deviations
			t.Errorf("policy %d gave %d of 10,000 to the instance with three quarters of the weight", policy, heavy)
		}
	}
}

func TestLeastActiveAvoidsTheBusyInstance(t *testing.T) {
	pool := poolOf(1, 1, 1)
	busy := pool.members[0]
	busy.Active.Add(1)
	for range 100 {
		if m, _ := pool.Pick(Choice{Policy: LeastActive}, nil, time.Time{}); m == busy {
			t.Fatal("it chose the only instance with a request under way")
		}
	}
}
