package check

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/model"
)

func TestThresholds(t *testing.T) {
	statuses := map[rune]model.Status{'p': model.Passing, 'w': model.Warning, 'c': model.Critical}
	type def = model.CheckDefinition
	for _, c := range []struct {
		name         string
		def          def
		start        rune
		probes, want string
	}{
		{"none", def{}, 'c', "pwcp", "pwcp"},
		{"successes in a row", def{SuccessBeforePassing: 3}, 'c', "ppcppp", "cccccp"},
		{"a warning is a success", def{SuccessBeforePassing: 2}, 'c', "wp", "cp"},
		{"failures in a row", def{FailuresBeforeCritical: 3}, 'p', "ccpccc", "pppppc"},
		{"warning on the way down", def{FailuresBeforeWarning: 2, FailuresBeforeCritical: 4}, 'p', "ccccp", "pwwcp"},
		{"a failure lifts nothing", def{FailuresBeforeWarning: 1, FailuresBeforeCritical: 3}, 'c', "ccc", "ccc"},
	} {
		s, shown, got := streak{def: &c.def, status: statuses[c.start]}, statuses[c.start], ""
		for _, probe := range c.probes {
			if result, ok := s.admit(Result{Status: statuses[probe]}); ok {
				shown = result.Status
			}
			got += string(shown[:1])
		}
		if got != c.want {
			t.Errorf("%s: %s gave %s, want %s", c.name, c.probes, got, c.want)
		}
	}
}

// probeTimes runs def for a span against a target that comes up after a time, and returns when it reported.
func probeTimes(def model.CheckDefinition, span, upAfter time.Duration) (all []time.Duration, firstPass time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), span)
	defer cancel()
	start := time.Now()
	repeat(ctx, &def, model.Critical, func(context.Context) Result {
		if time.Since(start) < upAfter {
			return critical("down")
		}
		return passing("up")
	}, func(result Result) {
		if all = append(all, time.Since(start)); firstPass == 0 && result.Status == model.Passing {
			firstPass = time.Since(start)
		}
	})
	return all, firstPass
}

func TestSchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const interval = 10 * time.Second
		def := model.CheckDefinition{Interval: model.Duration(interval)}
		if times, _ := probeTimes(def, 35*time.Second, time.Hour); len(times) != 4 || times[0] > time.Second || times[3]-times[0] != 3*interval {
			t.Errorf("probed at %v, want once within a second and then every %s", times, interval)
		}
		if times, _ := probeTimes(model.CheckDefinition{Interval: 10}, time.Second, 0); len(times) > 11 {
			t.Errorf("an interval of 10ns probed %d times in a second", len(times))
		}

		def.Eager = true
		if times, passed := probeTimes(def, 25*time.Second, 2*time.Second); passed > 2600*time.Millisecond || times[len(times)-1] != passed+2*interval {
			t.Errorf("an eager check passed at %s and probed at %v", passed, times)
		}
		if times, _ := probeTimes(def, 5*time.Minute, time.Hour); len(times) > 70 || times[len(times)-1]-times[len(times)-2] != interval {
			t.Errorf("an eager check that never passes did not slow down: %v", times)
		}
	})
}

func TestInterruptedProbeIsNotReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		repeat(ctx, new(model.CheckDefinition), model.Passing, func(ctx context.Context) Result {
			<-ctx.Done()
			return critical("cancelled")
		}, func(result Result) { t.Errorf("reported %+v", result) })
	})
}

func TestOutputIsBoundedText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(1, 80).Draw(t, "limit")
		writes := rapid.SliceOf(rapid.OneOf(rapid.String(), rapid.Just("\xff\xc3"))).Draw(t, "writes")
		whole, output := strings.Join(writes, ""), &tail{limit: limit}
		for _, text := range writes {
			_, _ = output.Write([]byte(text))
		}
		if want := whole[max(0, len(whole)-limit):]; string(output.kept) != want || len(output.String()) > limit {
			t.Fatalf("kept %q and shows %q, want %q", output.kept, output, want)
		}
		clipped := Clip(whole, limit)
		if len(clipped) > limit || !utf8.ValidString(clipped) || utf8.ValidString(whole) && (!strings.HasPrefix(whole, clipped) || len(clipped) < min(len(whole), limit-3)) {
			t.Fatalf("Clip(%q, %d) = %q", whole, limit, clipped)
		}
	})
}
