package history

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// While no server can answer, every caller's calls go unanswered, and most are
// never applied. The search must not try every subset of them.
func TestALongOutageGetsAQuickVerdict(t *testing.T) {
	const callers, turns = 5, 6
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		h, second := New(), 0
		add := func(op call, answered bool) {
			second += 2
			span := Span{Called: h.began.Add(time.Duration(second) * time.Second)}
			if answered {
				span.Returned = span.Called.Add(time.Second)
			}
			op.Key = "lock"
			h.add(span, op)
		}
		add(call{Verb: acquire, Value: "0"}, true)
		for i := range callers * turns {
			add(call{Verb: []verb{acquire, release}[random.IntN(2)], Value: fmt.Sprint(i % callers)}, false)
		}
		add(call{Verb: get, Value: "0"}, true)
		if err := h.checkWithin(10 * time.Second); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestTheShortSearchAgreesWithThePlainOne(t *testing.T) {
	plain := porcupine.Model{
		Init: func() any { return cell{} },
		Step: func(state, input, _ any) (bool, any) { return state.(cell).step(input.(call)) },
	}
	verbs, values := []verb{get, get, put, cas, acquire, acquire, release, end, save, restore}, []string{"", "a", "b"}
	verdicts := map[bool]int{}
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		var ops []porcupine.Operation
		for range 9 {
			op := call{Verb: verbs[random.IntN(len(verbs))], Value: values[random.IntN(len(values))]}
			called := random.Int64N(20)
			returned := called + 1 + random.Int64N(4)
			if op.Unknown = op.Verb != get && random.IntN(3) > 0; op.Unknown {
				returned = never
			}
			ops = append(ops, porcupine.Operation{Input: op, Call: called, Return: returned})
		}
		want := porcupine.CheckOperations(plain, ops)
		if got := porcupine.CheckOperations(search(ops)); got != want {
			t.Fatalf("seed %d: legal is %v, want %v: %+v", seed, got, want, ops)
		}
		verdicts[want]++
	}
	if verdicts[true] < 500 || verdicts[false] < 500 {
		t.Errorf("the histories are too much alike: %v", verdicts)
	}
}
