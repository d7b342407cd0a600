package history

import (
	"errors"
	"testing"
	"time"
)

// timed is a call from one second to another. One that ends at 0 got no answer.
type timed struct {
	from, to int
	call
}

func TestCheck(t *testing.T) {
	on := func(from, to int, v verb, value string) timed {
		return timed{from, to, call{Verb: v, Key: "k", Value: value}}
	}
	refused := func(op timed) timed { op.Refused = true; return op }
	swap := func(from, to int, old, value string) timed {
		return timed{from, to, call{Verb: cas, Key: "k", Value: value, Expected: old}}
	}
	whole := func(from, to int, v verb) timed { return timed{from, to, call{Verb: v}} }

	for name, test := range map[string]struct {
		legal bool
		calls []timed
	}{
		"a read during a write sees the old value": {true, []timed{on(1, 4, put, "a"), on(2, 3, get, "")}},
		"a read after it does not":                 {false, []timed{on(1, 2, put, "a"), on(3, 4, get, "")}},
		"an unanswered write lands late":           {true, []timed{on(1, 0, put, "a"), on(2, 3, put, "b"), on(4, 5, get, "a")}},
		"but not twice":                            {false, []timed{on(1, 0, put, "a"), on(2, 3, get, "a"), on(4, 5, put, "b"), on(6, 7, get, "a")}},
		"or never":                                 {true, []timed{on(1, 0, put, "a"), on(2, 3, get, "")}},
		"an unanswered release excuses no other":   {false, []timed{on(1, 2, acquire, "s"), on(3, 0, release, "t"), on(4, 5, acquire, "u")}},
		"two CASes on one value win":               {false, []timed{swap(1, 4, "", "a"), swap(2, 3, "", "b")}},
		"one of them loses":                        {true, []timed{swap(1, 4, "", "a"), refused(swap(2, 3, "", "b"))}},
		"a CAS loses to nobody":                    {false, []timed{refused(swap(1, 2, "", "a"))}},
		"a lock has two holders":                   {false, []timed{on(1, 2, acquire, "s"), on(3, 4, acquire, "t")}},
		"it passes on by a release":                {true, []timed{on(1, 2, acquire, "s"), on(3, 4, release, "s"), on(5, 6, acquire, "t")}},
		"or by its session's end":                  {true, []timed{on(1, 2, acquire, "s"), on(3, 4, end, "s"), on(5, 6, acquire, "t")}},
		"but not by another's end":                 {false, []timed{on(1, 2, acquire, "s"), on(3, 4, end, "u"), on(5, 6, acquire, "t")}},
		"a stranger releases it":                   {false, []timed{on(1, 2, acquire, "s"), on(3, 4, release, "t")}},
		"a free lock is refused":                   {false, []timed{refused(on(1, 2, acquire, "s"))}},
		"a restore sets a key back":                {true, []timed{on(1, 2, put, "a"), whole(3, 4, save), on(5, 6, put, "b"), whole(7, 8, restore), on(9, 10, get, "a")}},
		"a restore leaves a key":                   {false, []timed{on(1, 2, put, "a"), whole(3, 4, save), on(5, 6, put, "b"), whole(7, 8, restore), on(9, 10, get, "b")}},
	} {
		h := New()
		for _, op := range test.calls {
			span := Span{Called: h.began.Add(time.Duration(op.from) * time.Second)}
			if op.to > 0 {
				span.Returned = h.began.Add(time.Duration(op.to) * time.Second)
			}
			h.add(span, op.call)
		}
		if err := h.Check(); test.legal && err != nil || !test.legal && !errors.Is(err, ErrNotLinearizable) {
			t.Errorf("%s: legal is %v, and the check says: %v", name, test.legal, err)
		}
	}
}
