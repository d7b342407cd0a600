package telemetry

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// monitorBacklog is how many lines a slow monitor may fall behind before it loses some.
const monitorBacklog = 512

// A Monitor receives the log as it is written, at a level of its own. It never
// holds up the code that logs.
type Monitor struct {
	set     *monitorSet
	level   slog.Level
	json    bool
	lines   chan []byte
	dropped atomic.Uint64
}

// Monitor starts to follow the log. The caller must Close the result.
func (l *Logs) Monitor(level slog.Level, json bool) *Monitor {
	m := &Monitor{set: &l.monitors, level: level, json: json, lines: make(chan []byte, monitorBacklog)}
	l.monitors.update(func(all []*Monitor) []*Monitor { return append(all, m) })
	return m
}

// Next waits for a line, which the caller must not change. Once a slow caller
// has caught up, it gets a warning that says how many lines it lost.
func (m *Monitor) Next(ctx context.Context) ([]byte, error) {
	if len(m.lines) == 0 {
		if lost := m.dropped.Swap(0); lost > 0 {
			warning := entry{time: time.Now(), level: slog.LevelWarn, message: "this monitor fell behind", attrs: []slog.Attr{slog.Uint64("lost_lines", lost)}}
			return warning.line(m.json), nil
		}
	}
	select {
	case line := <-m.lines:
		return line, ctx.Err()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close stops following the log.
func (m *Monitor) Close() {
	m.set.update(func(all []*Monitor) []*Monitor {
		return slices.DeleteFunc(all, func(other *Monitor) bool { return other == m })
	})
}

// monitorSet is copied on write, so that a disabled log call takes no lock.
type monitorSet struct {
	writing sync.Mutex
	current atomic.Pointer[[]*Monitor]
}

func (s *monitorSet) all() []*Monitor {
	if all := s.current.Load(); all != nil {
		return *all
	}
	return nil
}

func (s *monitorSet) update(change func([]*Monitor) []*Monitor) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.current.Store(new(change(slices.Clone(s.all()))))
}

func (s *monitorSet) wants(level slog.Level) bool {
	return slices.ContainsFunc(s.all(), func(m *Monitor) bool { return level >= m.level })
}

func (s *monitorSet) publish(e *entry) {
	for _, m := range s.all() {
		if e.level < m.level {
			continue
		}
		select {
		case m.lines <- e.line(m.json):
		default:
			m.dropped.Add(1)
		}
	}
}
