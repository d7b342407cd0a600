package lease

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// wantLapsed lets span pass, and requires that just the IDs have then run out.
func wantLapsed(t *testing.T, c *Clock, span time.Duration, want ...string) {
	t.Helper()
	time.Sleep(span)
	if got := slices.Sorted(slices.Values(c.Lapse(time.Now()))); !slices.Equal(got, want) {
		t.Errorf("after %s more, %q lapsed, want %q", span, got, want)
	}
}

func TestALeaseLastsFromItsLastRenewalAndCannotBeRenewedWhileItIsEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Clock
		c.Grant("a", 10*time.Second)
		c.Grant("b", 10*time.Second)
		wantLapsed(t, &c, 9*time.Second)
		c.Renew("b", 10*time.Second)
		wantLapsed(t, &c, time.Second, "a")
		if left := time.Until(c.Next()); left != 9*time.Second {
			t.Errorf("the next deadline is in %s, want 9s", left)
		}
		if c.Renew("a", time.Second) {
			t.Error("a lease that had lapsed was renewed")
		}
		if c.Forget([]string{"a"}); !c.Renew("a", 9*time.Second) {
			t.Error("a forgotten ID cannot start again")
		}
		wantLapsed(t, &c, 9*time.Second, "a", "b")
	})
}

func TestAGrantOutlivesTheEndOfTheLeaseBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Clock
		c.Grant("a", time.Second)
		wantLapsed(t, &c, time.Second, "a")
		c.Grant("a", time.Second)
		c.Forget([]string{"a"})
		wantLapsed(t, &c, time.Second, "a")
	})
}

func TestMatchKeepsTheDeadlinesOfWhatStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Clock
		c.Match(map[string]time.Duration{"stays": time.Minute, "goes": time.Minute})
		time.Sleep(30 * time.Second)
		c.Match(map[string]time.Duration{"stays": time.Minute, "new": time.Minute})
		wantLapsed(t, &c, 30*time.Second, "stays")
		wantLapsed(t, &c, 30*time.Second, "new")
	})
}

func TestAFrozenProcessEndsNothingAtTheThaw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Clock
		c.Renew("short", time.Second)
		c.Grant("long", time.Minute)
		wantLapsed(t, &c, time.Minute)
		wantLapsed(t, &c, time.Second, "short")
		wantLapsed(t, &c, 59*time.Second, "long")
	})
}
