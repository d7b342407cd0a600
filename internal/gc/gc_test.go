package gc

import (
	"context"
	"runtime"
	"runtime/metrics"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const mib = 1 << 20

func TestOnlyASmallHeapGetsMoreThanGosDefault(t *testing.T) {
	for h, want := range map[heap]int{
		{}:                              400,
		{live: 6 * mib, roots: 2 * mib}: 200,
		{live: 16 * mib}:                100,
		{live: 4096 * mib}:              100,
	} {
		if got := h.percent(); got != want {
			t.Errorf("%+v gets %d%%, want %d%%", h, got, want)
		}
	}
}

func percentInForce() uint64 {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestThePercentageFollowsTheRealHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	defer Pace()()
	await := func(what string, holds func(percent uint64) bool) {
		for deadline := time.Now().Add(30 * time.Second); !holds(percentInForce()); runtime.GC() {
			if time.Now().After(deadline) {
				t.Fatalf("%s has a percentage of %d", what, percentInForce())
			}
		}
	}
	await("a small heap", func(percent uint64) bool { return percent > 200 })
	large := make([]byte, 2*minHeadroom)
	await("a large heap", func(percent uint64) bool { return percent == defaultPercent })
	runtime.KeepAlive(large)
	await("a heap that is small again", func(percent uint64) bool { return percent > 200 })
}

func TestAnOperatorsGOGCIsLeftAlone(t *testing.T) {
	t.Setenv("GOGC", "50")
	defer Pace()()
	goleak.VerifyNone(t)
}

func TestOnlyAQuietProcessWithMuchToSpareIsTrimmed(t *testing.T) {
	for name, c := range map[string]struct {
		live, resident, allocatesEachLook uint64
		trimTakes                         time.Duration
		wantInAMinute                     int
	}{
		"quiet":                  {live: 10 * mib, resident: 40 * mib, trimTakes: 2 * time.Second, wantInAMinute: 1},
		"quiet, a quicker trim":  {live: 10 * mib, resident: 40 * mib, trimTakes: 500 * time.Millisecond, wantInAMinute: 3},
		"busy":                   {live: 10 * mib, resident: 40 * mib, allocatesEachLook: 2 * mib},
		"little to spare":        {live: 10 * mib, resident: 15 * mib},
		"little for a large one": {live: 400 * mib, resident: 450 * mib},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				h, trims := heap{live: c.live, resident: c.resident}, 0
				trimWhenQuiet(ctx, func() heap {
					h.allocated += c.allocatesEachLook
					return h
				}, func() {
					trims++
					time.Sleep(c.trimTakes)
				})
				if trims != c.wantInAMinute {
					t.Errorf("it was trimmed %d times, want %d", trims, c.wantInAMinute)
				}
			})
		})
	}
}
