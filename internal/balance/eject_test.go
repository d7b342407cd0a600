package balance

import (
	"testing"
	"time"
)

func answer(pool *Pool[instance], m *member, rule Ejection, now time.Time, statuses ...int) (ejected bool) {
	for _, status := range statuses {
		ejected = pool.Answered(m, status, rule, now) || ejected
	}
	return ejected
}

func TestWhatEjects(t *testing.T) {
	gateway := Ejection{GatewayErrors: Streak{Length: 2, Chance: 100}, BaseTime: time.Second}
	for _, tt := range []struct {
		rule     Ejection
		statuses []int
		want     bool
	}{
		{DefaultEjection, []int{500, 501, 502, 503, 599}, true},
		{DefaultEjection, []int{500, 500, 500, 500, 404, 500}, false},
		{Ejection{ServerErrors: Streak{Length: 1}}, []int{500, 500}, false},
		{gateway, []int{502, 504}, true},
		{gateway, []int{502, 500, 504}, false},
	} {
		pool := poolOf(1, 1)
		if got := answer(pool, pool.members[0], tt.rule, time.Now(), tt.statuses...); got != tt.want {
			t.Errorf("%v under %+v: ejected = %v", tt.statuses, tt.rule, got)
		}
	}
}

func TestEjectionsGrowAndAreForgotten(t *testing.T) {
	rule := Ejection{ServerErrors: Streak{Length: 1, Chance: 100}, BaseTime: time.Minute, Interval: time.Hour}
	pool, now := poolOf(1), time.Now()
	for _, step := range []struct{ after, lasts time.Duration }{{0, time.Minute}, {0, 2 * time.Minute}, {2 * time.Hour, time.Minute}} {
		now = now.Add(step.after)
		answer(pool, pool.members[0], rule, now, 500)
		if spare, _ := pool.Pick(Choice{}, nil, now); spare == nil {
			t.Fatal("the only instance gets no traffic at all")
		}
		if now = now.Add(step.lasts); pool.Ready(nil, now.Add(-time.Second)) || !pool.Ready(nil, now) {
			t.Fatalf("the ejection did not last %v", step.lasts)
		}
	}
}

func TestEjectionStopsAtItsShareOfThePool(t *testing.T) {
	for percent, want := range map[int]int{0: 1, 50: 2, 100: 4} {
		rule := Ejection{ServerErrors: Streak{Length: 1, Chance: 100}, BaseTime: time.Minute, MaxPercent: percent}
		pool, out := poolOf(1, 1, 1, 1), 0
		for _, m := range pool.members {
			if answer(pool, m, rule, time.Now(), 500) {
				out++
			}
		}
		if out != want {
			t.Errorf("with at most %d%%, %d of 4 were ejected, want %d", percent, out, want)
		}
	}
}
