package ops

import "runtime"

// turnstileWidth is how many woken watchers may wait for a processor at once.
const turnstileWidth = 32

// turnstile lets a crowd of woken watchers through a few at a time. Go runs
// goroutines in the order in which they woke, so without it every other request,
// and Raft's heartbeat, would wait until the whole crowd had been answered.
type turnstile chan struct{}

func newTurnstile() turnstile { return make(turnstile, turnstileWidth) }

// pass returns once the work that was waiting for a processor has had its turn.
// A place is held only for that long, so a caller who reads slowly holds up nobody.
func (t turnstile) pass() {
	t <- struct{}{}
	runtime.Gosched()
	<-t
}
