package members

import (
	"testing"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

var (
	nodeKey          = model.PublicKey{1}
	serverA, serverB = model.PublicKey{2}, model.PublicKey{3}
)

// term plays a leader's term for one member, a sweep at a time.
type term struct {
	attendance
	now     time.Time
	member  model.Member
	absence time.Duration              // of a crowd's nodes; if zero, they have not been heard in this term
	serials map[model.PublicKey]uint64 // of the servers that are reporting
}

func (m *term) up(server, node model.PublicKey) {
	m.serials[server] = 0
	m.take(report{Self: server, Up: []model.PublicKey{node}}, m.now)
}

func (m *term) down(server model.PublicKey, silence time.Duration) {
	m.serials[server]++
	m.take(report{Self: server, Serial: m.serials[server], Down: map[model.PublicKey]time.Duration{nodeKey: silence}}, m.now)
}

// crowd has so many other nodes link to serverB each second, for a span or until the member's status changes.
func (m *term) crowd(perSecond int, span time.Duration) {
	m.up(serverB, serverA)
	for second := range int(span / time.Second) {
		m.serials[serverB]++
		arrived := report{Self: serverB, Serial: m.serials[serverB]}
		for i := range perSecond {
			key := model.PublicKey{9, byte(second), byte(i), byte(i >> 8)}
			if arrived.Up = append(arrived.Up, key); m.absence > 0 {
				m.note(key, m.now.Add(-m.absence))
			}
		}
		if m.take(arrived, m.now); m.run(time.Second) {
			return
		}
	}
}

// run sweeps for a span, and reports whether the member's status changed in it.
func (m *term) run(span time.Duration) (changed bool) {
	for end := m.now.Add(span); m.now.Before(end); {
		m.now = m.now.Add(sweepInterval)
		m.advance(m.now)
		for server := range m.serials {
			m.serials[server]++
			if !m.take(report{Self: server, Serial: m.serials[server]}, m.now) {
				m.serials[server] = 0
				m.take(report{Self: server}, m.now)
			}
		}
		if status := m.judge(&m.member, m.now, time.Hour); status != m.member.Status {
			m.member.Status, m.member.Since = status, m.now
			return true
		}
	}
	return false
}

func TestWhenALeaderChangesANodesStatus(t *testing.T) {
	const s, never = time.Second, -sweepInterval
	for name, c := range map[string]struct {
		from, to model.MemberStatus
		after    time.Duration // the change comes with the first sweep past this
		story    func(*term)
	}{
		"a linked node stays alive":         {model.MemberAlive, model.MemberAlive, never, func(m *term) { m.up(serverA, nodeKey) }},
		"an unreported node gets its grace": {model.MemberAlive, model.MemberFailed, 15 * s, func(*term) {}},
		"another key's link is not its":     {model.MemberAlive, model.MemberFailed, 15 * s, func(m *term) { m.up(serverA, serverB) }},
		"a killed node": {model.MemberAlive, model.MemberFailed, 9 * s, func(m *term) {
			m.up(serverA, nodeKey)
			m.run(2 * s)
			m.down(serverA, 0)
		}},
		"a silent node counts from when it was last heard": {model.MemberAlive, model.MemberFailed, 33 * s, func(m *term) {
			m.up(serverA, nodeKey)
			m.run(30 * s)
			m.down(serverA, 4*s)
		}},
		"a node that does not leave a dead server": {model.MemberAlive, model.MemberFailed, 37 * s, func(m *term) {
			m.up(serverA, nodeKey)
			m.run(30 * s)
			delete(m.serials, serverA)
		}},
		"an old link that closes after the new one is up": {model.MemberAlive, model.MemberAlive, never, func(m *term) {
			m.up(serverA, nodeKey)
			m.run(30 * s)
			m.up(serverB, nodeKey)
			m.down(serverA, 20*s)
		}},
		"a leader that was stalled gives the grace again": {model.MemberAlive, model.MemberFailed, 35*s + sweepInterval, func(m *term) {
			m.up(serverA, nodeKey)
			m.now = m.now.Add(20 * s)
		}},
		"a node that waits in a rush counts from its end": {model.MemberAlive, model.MemberFailed, 36 * s, func(m *term) {
			m.up(serverA, nodeKey)
			m.down(serverA, 0)
			m.crowd(rushSize, 30*s)
		}},
		"so does one that a new leader has no word of": {model.MemberAlive, model.MemberFailed, 36 * s, func(m *term) { m.crowd(rushSize, 30*s) }},
		"a trickle is no rush": {model.MemberAlive, model.MemberFailed, 7 * s, func(m *term) {
			m.up(serverA, nodeKey)
			m.down(serverA, 0)
			m.crowd(rushSize-1, 30*s)
		}},
		"nor are nodes that are back at once": {model.MemberAlive, model.MemberFailed, 7 * s, func(m *term) {
			m.up(serverA, nodeKey)
			m.down(serverA, 0)
			m.absence = rushAbsence - s
			m.crowd(10*rushSize, 30*s)
		}},
		"a rush without end hides no failure for good": {model.MemberAlive, model.MemberFailed, maxSilence, func(m *term) {
			m.up(serverA, nodeKey)
			m.down(serverA, 0)
			m.crowd(rushSize, 4*time.Minute)
		}},
		"a failed node is back with its link":    {model.MemberFailed, model.MemberAlive, 0, func(m *term) { m.up(serverA, nodeKey) }},
		"a failed node is not revived unheard":   {model.MemberFailed, model.MemberAway, time.Hour, func(*term) {}},
		"a node that left is not back by a link": {model.MemberLeft, model.MemberAway, time.Hour, func(m *term) { m.up(serverA, nodeKey) }},
	} {
		t.Run(name, func(t *testing.T) {
			start := time.Unix(1e9, 0)
			m := &term{now: start, serials: map[model.PublicKey]uint64{}, member: model.Member{Key: nodeKey, Status: c.from, Since: start}}
			m.restart(start)
			c.story(m)
			if m.member.Status == c.from {
				m.run(2 * time.Hour)
			}
			if after := m.member.Since.Sub(start) - sweepInterval; m.member.Status != c.to || after != c.after {
				t.Errorf("the status is %d after %s, want %d after %s", m.member.Status, after, c.to, c.after)
			}
		})
	}
}

func TestAMissedReportIsNoticed(t *testing.T) {
	var a attendance
	now := time.Unix(1e9, 0)
	a.restart(now)
	for _, step := range []struct {
		serial uint64
		taken  bool
	}{{1, false}, {0, true}, {1, true}, {3, false}, {1, false}, {0, true}} {
		if got := a.take(report{Self: serverA, Serial: step.serial}, now); got != step.taken {
			t.Errorf("report %d: taken is %t", step.serial, got)
		}
	}
}
