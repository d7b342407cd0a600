package flow

import (
	"sync"
	"time"
)

// waiters are the goroutines that wait on one direction of an End, and their
// deadline. The condition's lock guards it.
type waiters struct {
	sync.Cond
	until time.Time
	timer *time.Timer
}

func (w *waiters) overdue() bool { return !w.until.IsZero() && !time.Now().Before(w.until) }

func (w *waiters) setDeadline(at time.Time) {
	if w.timer != nil {
		w.timer.Stop()
	}
	switch w.until = at; {
	case at.IsZero():
	case w.overdue():
		w.Broadcast()
	case w.timer != nil:
		w.timer.Reset(time.Until(at))
	default:
		w.timer = time.AfterFunc(time.Until(at), func() {
			w.L.Lock()
			defer w.L.Unlock()
			w.Broadcast()
		})
	}
}
