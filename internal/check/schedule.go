package check

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
)

const (
	// minInterval keeps a mistyped interval, such as 10 nanoseconds, from using a core.
	minInterval = 100 * time.Millisecond
	// startSpread keeps checks that start together from running together ever after.
	startSpread   = time.Second
	minEagerDelay = 25 * time.Millisecond
)

// Run probes def until ctx ends, and reports each result that its thresholds
// let through. status is the check's status now. Probes never overlap.
func Run(ctx context.Context, def *model.CheckDefinition, settings Settings, status model.Status, report func(Result)) {
	repeat(ctx, def, status, func(ctx context.Context) Result { return Probe(ctx, def, settings) }, report)
}

func repeat(ctx context.Context, def *model.CheckDefinition, status model.Status, probe func(context.Context) Result, report func(Result)) {
	interval := max(time.Duration(def.Interval), minInterval)
	delay := rand.N(min(interval, startSpread))
	if def.Eager {
		delay = minEagerDelay
	}
	streak := streak{def: def, status: status}
	var failingSince time.Time
	for retry.Sleep(ctx, delay) {
		result := probe(ctx)
		if ctx.Err() != nil {
			return // an interrupted probe says nothing about its target
		}
		delay = interval
		if result.Status != model.Critical {
			failingSince = time.Time{}
		} else if def.Eager {
			failingSince = cmp.Or(failingSince, time.Now())
			delay = min(max(time.Since(failingSince)/4, minEagerDelay), interval)
		}
		if result, ok := streak.admit(result); ok {
			report(result)
		}
	}
}

// streak counts like results in a row, so that a check changes its status only
// after as many as its definition asks for. A warning counts as a success.
type streak struct {
	def                 *model.CheckDefinition
	status              model.Status
	successes, failures int
}

// admit returns the result to report for a probe's, if there is one.
func (s *streak) admit(result Result) (Result, bool) {
	if result.Status != model.Critical {
		s.successes, s.failures = s.successes+1, 0
		if s.successes < s.def.SuccessBeforePassing && result.Status != s.status {
			return Result{}, false
		}
		s.status = result.Status
		return result, true
	}
	s.successes, s.failures = 0, s.failures+1
	switch {
	case s.failures >= s.def.FailuresBeforeCritical, s.status == model.Critical:
		// A failure never lifts a critical check to a warning.
	case s.failures >= cmp.Or(s.def.FailuresBeforeWarning, s.def.FailuresBeforeCritical):
		result.Status = model.Warning
	default:
		return Result{}, false
	}
	s.status = result.Status
	return result, true
}
