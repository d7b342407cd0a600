package local

import (
	"context"
	"log/slog"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/check"
	"github.com/legate-mesh/legate/internal/model"
)

// reapRetry is how soon an overdue service is reported again if it could not be removed.
const reapRetry = 5 * time.Second

// recordLocked takes a check's result, and passes it on to the aliases of its service.
func (m *monitor) recordLocked(live *liveCheck, result check.Result) {
	if m.setLocked(live, result) {
		m.refreshAliasesLocked(live.entry.Definition.ServiceID)
	}
}

// setLocked stores a result and reports whether it differs from the last.
func (m *monitor) setLocked(live *liveCheck, result check.Result) bool {
	result.Output = check.Clip(result.Output, m.config.Checks.OutputLimit(&live.entry.Definition))
	if m.config.DiscardOutput {
		result.Output = ""
	}
	before, id := live.result, live.entry.id()
	if result == before {
		return false
	}
	live.result, m.unsaved[id] = result, true

	if result.Status != before.Status {
		m.logStatus(live)
		m.armReaperLocked(live)
		m.saveNow.raise()
	}
	// Output that holds a time or a counter would wake every watcher of the service at each probe.
	if result.Status != before.Status || before.Output == "" || m.config.OutputDelay <= 0 {
		m.publishLocked(live)
	} else if live.outputTimer == nil {
		live.outputTimer = time.AfterFunc(m.config.OutputDelay, func() { m.whileLive(live, func() { m.publishLocked(live) }) })
	}
	return true
}

func (m *monitor) publishLocked(live *liveCheck) {
	stopTimer(&live.outputTimer)
	m.backlog.checks[live.entry.id()] = true
	m.syncDue.raise()
}

// logStatus leaves out the output, which may hold whatever the target printed.
func (m *monitor) logStatus(live *liveCheck) {
	if m.isLocalAlias(live.entry) {
		return // its cause has a line of its own
	}
	level := slog.LevelWarn
	if live.result.Status == model.Passing {
		level = slog.LevelInfo
	}
	m.config.Logger.Log(context.Background(), level, "a check changed its status", "check", live.entry.id(), "status", live.result.Status)
}

// heartbeat takes a TTL check's result. synced is nil if the catalog is owed nothing for it now.
func (m *monitor) heartbeat(rights *acl.Authorizer, id string, result check.Result) (changed bool, synced <-chan struct{}, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	live := m.checks[id]
	if live == nil {
		return false, nil, unknownCheck(id)
	}
	if err := rights.Require(m.config.toWrite(m.registry, live.entry.Definition.ServiceID)); err != nil {
		return false, nil, err
	}
	if live.entry.checkType() != model.CheckTTL {
		return false, nil, model.Invalid("CheckID %q does not have associated TTL: the agent itself decides the status of a check of type %s", id, live.entry.checkType())
	}
	if m.stopped {
		return false, nil, errStopping
	}
	before := live.result
	m.armTTLLocked(live, time.Now().Add(time.Duration(live.entry.Definition.TTL)))
	m.recordLocked(live, result)
	m.unsaved[id] = true
	m.saveSoon.raise()
	if changed = live.result != before; changed && m.backlog.checks[id] {
		synced = m.backlog.done
	}
	return changed, synced, nil
}

// armTTLLocked makes a TTL check critical at expires, unless that is zero.
func (m *monitor) armTTLLocked(live *liveCheck, expires time.Time) {
	stopTimer(&live.ttlTimer)
	if live.expires = expires; expires.IsZero() {
		return
	}
	// A clock that was set back, or a shorter TTL, must not lengthen the wait.
	left := min(time.Until(expires), time.Duration(live.entry.Definition.TTL))
	if left <= 0 {
		m.setLocked(live, live.expire())
		return
	}
	live.ttlTimer = time.AfterFunc(left, func() {
		m.whileLive(live, func() {
			if live.expires.Equal(expires) { // or a heartbeat got the lock first
				m.recordLocked(live, live.expire())
			}
		})
	})
}

// expire returns the result of a TTL check that has run out.
func (live *liveCheck) expire() check.Result {
	live.expires = time.Time{}
	result := check.Result{Status: model.Critical, Output: "TTL expired"}
	if live.result.Output != "" {
		result.Output += " (last output before timeout follows): " + live.result.Output
	}
	return result
}

// reapAfter returns how long the check may stay critical before its service goes, or zero for ever.
func (m *monitor) reapAfter(live *liveCheck) time.Duration {
	def := &live.entry.Definition
	if def.ServiceID == "" || def.DeregisterCriticalServiceAfter == 0 {
		return 0
	}
	return max(time.Duration(def.DeregisterCriticalServiceAfter), m.config.MinDeregisterAfter)
}

// armReaperLocked follows a change of status.
func (m *monitor) armReaperLocked(live *liveCheck) {
	stopTimer(&live.reapTimer)
	after := m.reapAfter(live)
	if live.result.Status != model.Critical || after == 0 {
		live.criticalSince = time.Time{}
		return
	}
	if live.criticalSince.IsZero() {
		live.criticalSince = time.Now()
	}
	live.reapTimer = time.AfterFunc(time.Until(live.criticalSince.Add(after)), func() {
		m.whileLive(live, func() {
			m.reapDue.raise()
			if live.reapTimer != nil {
				live.reapTimer.Reset(reapRetry)
			}
		})
	})
}

// overdue is a check that has been critical for longer than it allows.
type overdue struct {
	check *checkEntry
	after time.Duration
}

func (m *monitor) overdue() []overdue {
	m.mu.Lock()
	defer m.mu.Unlock()
	var found []overdue
	for _, live := range m.checks {
		if after := m.reapAfter(live); !live.criticalSince.IsZero() && time.Since(live.criticalSince) >= after {
			found = append(found, overdue{live.entry, after})
		}
	}
	return found
}
