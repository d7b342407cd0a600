package history

import (
	"cmp"
	"slices"

	"github.com/anishathalye/porcupine"
)

// An unanswered call may take effect at any later time, or never, and a plain
// search tries every subset of them. Two rules spare it that, and change no verdict:
//
//   - One that would change nothing waits until every answered call has its place.
//   - Equal ones take effect in the order in which they were made.

// turn is one step of the search: a call, or the end of the answered ones.
type turn struct {
	call
	finish      bool
	group, rank int // of an unanswered call, among its equals
}

// progress is a cell, and how far the search has come.
type progress struct {
	cell
	finished bool
	taken    string // for each group, a rune that counts its calls that took effect
}

func (p progress) step(t turn) (bool, progress) {
	if p.finished || t.finish {
		return true, progress{finished: true}
	}
	legal, next := p.cell.step(t.call)
	if !t.Unknown {
		return legal, progress{cell: next, taken: p.taken}
	}
	taken := []rune(p.taken)
	if next == p.cell || int(taken[t.group]) != t.rank {
		return false, p
	}
	taken[t.group]++
	return legal, progress{cell: next, taken: string(taken)}
}

// search returns the model and the turns that judge one key's calls.
func search(ops []porcupine.Operation) (porcupine.Model, []porcupine.Operation) {
	turns := slices.SortedFunc(slices.Values(ops), func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	latest := map[call]turn{}
	for i, op := range turns {
		t := turn{call: op.Input.(call)}
		if t.Unknown {
			t.group = len(latest)
			if before, found := latest[t.call]; found {
				t.group, t.rank = before.group, before.rank+1
			}
			latest[t.call] = t
		}
		turns[i].Input = t
	}
	model := porcupine.Model{
		Init: func() any { return progress{taken: string(make([]rune, len(latest)))} },
		Step: func(state, input, _ any) (bool, any) { return state.(progress).step(input.(turn)) },
	}
	return model, append(turns, porcupine.Operation{Input: turn{finish: true}, Call: never - 1, Return: never - 1})
}
