package workload

import (
	"time"

	"github.com/legate-mesh/legate/internal/jobspec"
)

// minRestartDelay keeps a task that fails at once from using a core.
const minRestartDelay = 50 * time.Millisecond

// restartBudget counts a task's restarts within its policy's interval.
type restartBudget struct {
	policy jobspec.Restart
	since  time.Time // when the interval began
	spent  int
}

// spend returns how long a task that failed at now must wait, if it may start again.
func (b *restartBudget) spend(now time.Time) (delay time.Duration, allowed bool) {
	if now.Sub(b.since) >= b.policy.Interval {
		b.since, b.spent = now, 0
	}
	switch b.spent++; {
	case b.spent <= b.policy.Attempts:
		return max(b.policy.Delay, minRestartDelay), true
	case b.policy.Wait:
		return max(b.policy.Interval-now.Sub(b.since), minRestartDelay), true
	}
	return 0, false
}
