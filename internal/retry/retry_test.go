package retry

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestBackoffDoublesUpToItsMaxAndResets(t *testing.T) {
	b := Backoff{Min: time.Second, Max: 5 * time.Second}
	for range 2 {
		for _, seconds := range []int{1, 2, 4, 5, 5} {
			ceiling := time.Duration(seconds) * time.Second
			if got := b.Next(); got < ceiling/2 || got > ceiling {
				t.Errorf("delay = %v, want %v to %v", got, ceiling/2, ceiling)
			}
		}
		b.Reset()
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		if Sleep(ctx, time.Hour) || time.Since(began) != time.Second {
			t.Errorf("slept for %v, want it cut at 1s", time.Since(began))
		}
	})
}
