package connect

import (
	"strconv"
	"testing"
	"time"
)

func TestARelayedPathIsRecheckedLessAndLessUntilItIsDirect(t *testing.T) {
	p, in, now := newPaths(), instance{node: "a", address: "10.0.0.1:21000"}, time.Now()
	p.noteRelayed(in, now)
	if p.relayed(instance{node: "b", address: in.address}, now) {
		t.Error("the same address on another node counts as relayed")
	}
	for _, wait := range []int{1, 2, 4, 8, 16, 30, 30} {
		if !p.relayed(in, now) || len(p.due) != 1 {
			t.Fatalf("%d rechecks are due, want 1", len(p.due))
		}
		p.rechecked(<-p.due, false, now)
		if now = now.Add(time.Duration(wait) * time.Second); !p.relayed(in, now.Add(-time.Millisecond)) || len(p.due) != 0 {
			t.Fatalf("a recheck came before %d s", wait)
		}
	}
	if p.rechecked(in, true, now); p.relayed(in, now) {
		t.Error("a direct path is not preferred")
	}
}

func TestTheStalestRelayedPathMakesRoom(t *testing.T) {
	p, now := newPaths(), time.Now()
	for i := range maxRelayedPaths + 1 {
		p.noteRelayed(instance{node: strconv.Itoa(i)}, now.Add(time.Duration(i)))
	}
	if len(p.known) != maxRelayedPaths || p.relayed(instance{node: "0"}, now) {
		t.Errorf("%d paths are known", len(p.known))
	}
}
