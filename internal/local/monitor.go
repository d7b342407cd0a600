package local

import (
	"context"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/check"
	"github.com/legate-mesh/legate/internal/model"
)

// monitor holds the registry in force and runs its checks. One lock covers
// both, so nobody sees a service without its checks.
type monitor struct {
	config *Config

	// Each wakes the loop that has work to do.
	syncDue, saveNow, saveSoon, reapDue signal

	running sync.WaitGroup

	mu       sync.Mutex
	registry *registry
	checks   map[string]*liveCheck
	aliases  aliasIndex
	exposure exposure
	backlog  backlog
	unsaved  map[string]bool // the checks whose result is newer than the disk's
	stopped  bool
}

// liveCheck is a running check. monitor.mu guards it.
type liveCheck struct {
	entry  *checkEntry
	result check.Result

	cancel  context.CancelFunc // ends its goroutine, if it has one
	retired bool               // it was replaced or removed, so late results do not count

	expires       time.Time // of a TTL check's result
	criticalSince time.Time

	ttlTimer, reapTimer, outputTimer *time.Timer
}

// startMonitor puts d in force. saved and results are what was on disk before it.
func startMonitor(config *Config, saved *registry, d *draft, results map[string]savedResult) *monitor {
	m := &monitor{
		config: config, syncDue: newSignal(), saveNow: newSignal(), saveSoon: newSignal(), reapDue: newSignal(),
		registry: &d.registry, checks: make(map[string]*liveCheck), aliases: make(aliasIndex),
		backlog: newBacklog(), unsaved: make(map[string]bool),
		exposure: exposure{
			proxies: map[string][]string{}, checks: map[string]exposedCheck{}, taken: map[int]bool{}, central: map[string]*centralExposure{},
		},
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range d.touchedServices {
		m.markServiceLocked(saved.service(id), d.service(id))
	}
	for id, entry := range d.checks.Scan {
		last, known := results[id]
		if !known {
			last = firstResult(entry)
		}
		m.startLocked(entry, last, time.Time{})
	}
	for _, entry := range d.services.Scan {
		m.exposure.replaceProxy(nil, entry)
	}
	for id := range d.services.Scan {
		m.exposeLocked(id)
	}
	m.refreshAliasesLocked("")
	return m
}

func firstResult(entry *checkEntry) savedResult {
	first := savedResult{Result: check.Result{Status: entry.Definition.Status}}
	if first.Status == "" {
		first.Status = model.Critical
	}
	if entry.checkType() == model.CheckTTL {
		first.Expires = time.Now().Add(time.Duration(entry.Definition.TTL))
	}
	return first
}

// install puts d in force. It returns a channel that is closed when the syncer is done with it.
func (m *monitor) install(d *draft) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.registry
	m.registry = &d.registry

	affected := make(map[string]bool) // the services whose health may have changed
	var reproxied []string
	for _, id := range d.touchedServices {
		if before, after := old.service(id), d.service(id); !affected[id] && before != after {
			if before != nil {
				close(before.replaced)
			}
			m.markServiceLocked(before, after)
			affected[id] = true
			reproxied = append(reproxied, m.exposure.replaceProxy(before, after)...)
		}
	}
	var started []*liveCheck
	for _, id := range d.touchedChecks {
		before, entry := m.checks[id], d.check(id)
		if before == nil && entry == nil || before != nil && before.entry == entry {
			continue
		}
		m.backlog.checks[id] = true
		if before != nil {
			m.retireLocked(before)
			m.exposure.withdraw(id)
			affected[before.entry.Definition.ServiceID] = true
		}
		if entry != nil {
			started = append(started, m.replaceLocked(before, entry))
			affected[entry.Definition.ServiceID] = true
		}
	}
	for _, live := range started {
		m.mirrorLocked(live, 0)
	}
	for _, id := range reproxied {
		affected[id] = true
	}
	for id := range affected {
		m.exposeLocked(id)
		m.refreshAliasesLocked(id)
	}
	m.syncDue.raise()
	return m.backlog.done
}

// markServiceLocked leaves alone a service whose token or adopted tags alone were revised.
func (m *monitor) markServiceLocked(before, after *serviceEntry) {
	switch {
	case after == nil && before != nil:
		m.backlog.services[before.Written.ID] = registered
	case after != nil && (before == nil || before.Written != after.Written):
		m.backlog.services[after.Written.ID] = registered
	}
}

// replaceLocked starts entry, with the result of the check before it if that still counts.
func (m *monitor) replaceLocked(before *liveCheck, entry *checkEntry) *liveCheck {
	first := firstResult(entry)
	var criticalSince time.Time
	if before != nil && entry.continues(before.entry) {
		first.Result, criticalSince = before.result, before.criticalSince
		if before.expires.IsZero() {
			first.Expires = time.Time{}
		}
	}
	m.unsaved[entry.id()] = true
	m.saveSoon.raise()
	return m.startLocked(entry, first, criticalSince)
}

func (m *monitor) startLocked(entry *checkEntry, last savedResult, criticalSince time.Time) *liveCheck {
	live := &liveCheck{entry: entry, result: last.Result, criticalSince: criticalSince}
	def := &entry.Definition
	m.checks[entry.id()] = live
	m.armReaperLocked(live)

	switch kind := entry.checkType(); {
	case kind == model.CheckMaintenance:
	case kind == model.CheckTTL:
		m.armTTLLocked(live, last.Expires)
	case kind == model.CheckAlias && !m.config.aliasesAnotherNode(def):
		m.aliases.add(live)
	case kind == model.CheckAlias:
		m.goLocked(live, func(ctx context.Context, report func(check.Result)) { m.config.mirrorNode(ctx, def, report) })
	case def.RunsProgram() && !m.config.allowsPrograms(entry.Origin):
		// It was registered before scripts were turned off. Dropping it would make its service look healthy.
		live.result = check.Result{Status: model.Critical, Output: errScriptsDisabled.Error()}
	default:
		probed := m.exposure.probed(def)
		m.goLocked(live, func(ctx context.Context, report func(check.Result)) {
			check.Run(ctx, probed, m.config.Checks, last.Status, report)
		})
	}
	return live
}

// goLocked runs a check's goroutine until the check is retired.
func (m *monitor) goLocked(live *liveCheck, run func(ctx context.Context, report func(check.Result))) {
	ctx, cancel := context.WithCancel(context.Background())
	live.cancel = cancel
	m.running.Go(func() {
		run(ctx, func(result check.Result) { m.whileLive(live, func() { m.recordLocked(live, result) }) })
	})
}

// whileLive runs f under the lock, unless the check has ended meanwhile.
func (m *monitor) whileLive(live *liveCheck, f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !live.retired {
		f()
	}
}

func (m *monitor) retireLocked(live *liveCheck) {
	live.halt()
	m.aliases.remove(live)
	delete(m.checks, live.entry.id())
	delete(m.unsaved, live.entry.id())
}

func (live *liveCheck) halt() {
	live.retired = true
	if live.cancel != nil {
		live.cancel()
	}
	stopTimer(&live.ttlTimer)
	stopTimer(&live.reapTimer)
	stopTimer(&live.outputTimer)
}

func stopTimer(timer **time.Timer) {
	if *timer != nil {
		(*timer).Stop()
		*timer = nil
	}
}

// stop ends every check and waits for their probes. Their results stay readable.
func (m *monitor) stop() {
	m.mu.Lock()
	m.stopped = true
	for _, live := range m.checks {
		live.halt()
	}
	for _, central := range m.exposure.central {
		central.stop()
	}
	m.mu.Unlock()
	m.running.Wait()
}

func (m *monitor) current() *registry {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.registry
}

// takeUnsaved returns the registry in force, and the results that the disk lacks.
func (m *monitor) takeUnsaved() (*registry, []savedResult) {
	m.mu.Lock()
	defer m.mu.Unlock()
	results := make([]savedResult, 0, len(m.unsaved))
	for id := range m.unsaved {
		live := m.checks[id]
		results = append(results, savedResult{ID: id, Result: live.result, Expires: live.expires})
	}
	clear(m.unsaved)
	return m.registry, results
}

// returnUnsaved takes back results that could not be written, for another try.
func (m *monitor) returnUnsaved(results []savedResult) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, result := range results {
		m.unsaved[result.ID] = true
		m.saveSoon.raise()
	}
}
