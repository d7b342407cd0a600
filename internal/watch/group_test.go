package watch

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// counting returns a group whose feeds publish their key, and the number of them that started.
func counting(t *testing.T) (*Group[int, int], *atomic.Int32) {
	var started atomic.Int32
	g := NewGroup(func(ctx context.Context, key int, value *Value[int]) {
		started.Add(1)
		value.Set(key)
		<-ctx.Done()
	})
	t.Cleanup(g.Close)
	return g, &started
}

func wantLen(t *testing.T, g *Group[int, int], want int) {
	t.Helper()
	synctest.Wait()
	if got := g.Len(); got != want {
		t.Fatalf("%d subscriptions run, want %d", got, want)
	}
}

func TestHoldersShareASubscriptionThatEndsAfterTheLongestLinger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, started := counting(t)
		long, short := g.Hold(7, time.Minute), g.Hold(7, time.Second)
		synctest.Wait()
		if got, _ := short.Get(); got != 7 || started.Load() != 1 {
			t.Fatalf("value %d from %d feeds, want 7 from 1", got, started.Load())
		}
		long.Release()
		short.Release()
		time.Sleep(59 * time.Second)
		wantLen(t, g, 1)
		time.Sleep(2 * time.Second)
		wantLen(t, g, 0)
	})
}

func TestAHeldSubscriptionOutlastsAnEarlierLinger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, _ := counting(t)
		g.Hold(1, time.Second).Release()
		holder := g.Hold(1, time.Second)
		time.Sleep(time.Hour)
		wantLen(t, g, 1)
		holder.Release()
		time.Sleep(2 * time.Second)
		wantLen(t, g, 0)
	})
}

func TestIdleSubscriptionsAreBoundedEvenWhileKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, _ := counting(t)
		var keep atomic.Bool
		keep.Store(true)
		g.MaxIdle, g.Keep = 3, func(int) bool { return keep.Load() }
		for key := range 10 {
			g.Hold(key, time.Second).Release()
		}
		time.Sleep(time.Hour)
		wantLen(t, g, 3)
		keep.Store(false)
		time.Sleep(keepInterval + time.Second)
		wantLen(t, g, 0)
	})
}

func TestAFeedThatGaveUpStartsAgainOnlyForANewHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int32
		g := NewGroup(func(_ context.Context, _ int, value *Value[int]) { value.Set(int(started.Add(1))) })
		defer g.Close()
		first := g.Hold(1, time.Minute)
		time.Sleep(time.Hour)
		second := g.Hold(1, time.Minute)
		synctest.Wait()
		a, _ := first.Get()
		b, _ := second.Get()
		if a != 1 || b != 2 {
			t.Errorf("the holders have the values of runs %d and %d, want 1 and 2", a, b)
		}
	})
}
