// Package history makes calls on keys and locks, records when each began and
// ended, and checks that one machine could have given all of the answers.
package history

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

// ErrNotLinearizable is Check's verdict on a history that has no order.
var ErrNotLinearizable = errors.New("not linearizable")

const (
	checkLimit = 2 * time.Minute
	shownCalls = 400
	never      = math.MaxInt64
)

// A History is the calls of many clients, on keys that did not exist when it began.
type History struct {
	began time.Time

	mu     sync.Mutex
	ops    []porcupine.Operation
	writes int
}

// New returns an empty history.
func New() *History { return &History{began: time.Now()} }

// A Span is when a request was under way. Returned is zero if its outcome is unknown.
type Span struct{ Called, Returned time.Time }

func (h *History) add(span Span, op call) {
	returned := int64(span.Returned.Sub(h.began))
	if op.Unknown = span.Returned.IsZero(); op.Unknown {
		returned = never
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !op.Unknown && !op.Refused && op.Verb != get {
		h.writes++
	}
	h.ops = append(h.ops, porcupine.Operation{Input: op, Call: int64(span.Called.Sub(h.began)), Return: returned})
}

// Saved records that a snapshot was taken.
func (h *History) Saved(span Span) { h.add(span, call{Verb: save}) }

// Restored records that the snapshot was restored, which sets every key back.
func (h *History) Restored(span Span) { h.add(span, call{Verb: restore}) }

// Calls returns how many calls are recorded.
func (h *History) Calls() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.ops)
}

// Writes returns how many calls were answered with true.
func (h *History) Writes() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.writes
}

// Check returns nil if the history is linearizable. A search that runs out of time is an error too.
func (h *History) Check() error { return h.checkWithin(checkLimit) }

func (h *History) checkWithin(limit time.Duration) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, ops := range byKey(h.ops) {
		key := ops[0].Input.(call).Key
		model, turns := search(ops)
		switch porcupine.CheckOperationsTimeout(model, turns, limit) {
		case porcupine.Illegal:
			return fmt.Errorf("%s is %w:\n%s", key, ErrNotLinearizable, h.describe(ops))
		case porcupine.Unknown:
			return fmt.Errorf("no verdict on the %d calls on %s within %v", len(ops), key, limit)
		}
	}
	return nil
}

func (h *History) describe(ops []porcupine.Operation) string {
	slices.SortFunc(ops, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	clock := func(at int64) string {
		if at == never {
			return "no answer"
		}
		return h.began.Add(time.Duration(at)).Format("15:04:05.000000")
	}
	var text strings.Builder
	for _, op := range ops[:min(len(ops), shownCalls)] {
		fmt.Fprintf(&text, "%s to %s %+v\n", clock(op.Call), clock(op.Return), op.Input)
	}
	return text.String()
}
