package members

import (
	"cmp"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

const (
	// reportLife is how long a server's report shows that its links are up.
	reportLife = 4 * reportInterval
	// maxStall is the longest that a leader may be stopped, and still believe what it heard before.
	maxStall = 2 * time.Second

	// When rushSize nodes link within a second that have each been away for
	// rushAbsence, the servers may be what keeps the rest away. Their silence then
	// counts only from the end of the rush, but none is believed alive after maxSilence.
	rushSize    = 32
	rushAbsence = 4 * time.Second
	maxSilence  = 2 * time.Minute
)

// attendance is what a leader has heard of each node in its term. It reads no clock.
type attendance struct {
	mu      sync.Mutex
	began   time.Time // when the grace of unreported nodes began
	checked time.Time
	servers map[model.PublicKey]*serverLinks // by the server that reports
	heard   map[model.PublicKey]time.Time    // when each node was last heard, other than through servers
	rush    rush
}

// rush notices when many nodes come back late, as after an ingress has restarted.
type rush struct {
	since    time.Time // the start of the second that is being counted
	arrivals int
	seen     time.Time // when there last was one
}

func (r *rush) noteArrival(now time.Time) {
	if now.Sub(r.since) >= time.Second {
		r.since, r.arrivals = now, 0
	}
	if r.arrivals++; r.arrivals >= rushSize {
		r.seen = now
	}
}

type serverLinks struct {
	at     time.Time
	serial uint64
	nodes  map[model.PublicKey]bool
}

// restart forgets everything, as at the start of a term.
func (a *attendance) restart(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.restartLocked(now)
}

func (a *attendance) restartLocked(now time.Time) {
	a.began, a.checked = now, now
	a.servers, a.heard = make(map[model.PublicKey]*serverLinks), make(map[model.PublicKey]time.Time)
}

// advance must be called several times a second, before nodes are judged. After
// a stall it starts afresh: nodes were silent because nobody was listening.
func (a *attendance) advance(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if now.Sub(a.checked) > maxStall {
		a.restartLocked(now)
	}
	a.checked = now
	for key, links := range a.servers {
		if now.Sub(links.at) > failAfter {
			a.retireLocked(key)
		}
	}
	for key, at := range a.heard {
		if now.Sub(at) > maxSilence { // by now an unheard node fails just the same
			delete(a.heard, key)
		}
	}
}

// retireLocked keeps of a server's reports only when its nodes were last heard.
func (a *attendance) retireLocked(server model.PublicKey) {
	if links := a.servers[server]; links != nil {
		for key := range links.nodes {
			a.noteLocked(key, links.at)
		}
		delete(a.servers, server)
	}
}

// note records that a node was heard at a time.
func (a *attendance) note(key model.PublicKey, at time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.noteLocked(key, at)
}

func (a *attendance) noteLocked(key model.PublicKey, at time.Time) {
	a.heard[key] = later(a.heard[key], at)
}

// take applies a server's report. It returns false if one before it is missing.
func (a *attendance) take(r report, now time.Time) bool {
	server := r.Self
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.Serial == 0 {
		a.retireLocked(server)
		a.servers[server] = &serverLinks{nodes: map[model.PublicKey]bool{server: true}}
	}
	links := a.servers[server]
	if links == nil || r.Serial != 0 && r.Serial != links.serial+1 {
		return false
	}
	links.at, links.serial = now, r.Serial
	for _, key := range r.Up {
		if heard, _ := a.lastHeardLocked(key); now.Sub(cmp.Or(heard, a.began)) >= rushAbsence {
			a.rush.noteArrival(now)
		}
		links.nodes[key] = true
	}
	for key, silence := range r.Down {
		delete(links.nodes, key)
		a.noteLocked(key, now.Add(-silence))
	}
	return true
}

// linked reports whether some server holds a link to the node just now.
func (a *attendance) linked(key model.PublicKey, now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for server, links := range a.servers {
		if server != key && links.nodes[key] && now.Sub(links.at) <= reportLife {
			return true
		}
	}
	return false
}

// judge returns the status that m should have. A member that has been failed or
// gone for longer than keep is no longer listed.
func (a *attendance) judge(m *model.Member, now time.Time, keep time.Duration) model.MemberStatus {
	a.mu.Lock()
	defer a.mu.Unlock()
	heard, reported := a.lastHeardLocked(m.Key)
	switch {
	case m.Status == model.MemberAlive && a.overdueLocked(heard, now):
		return model.MemberFailed
	case m.Status == model.MemberFailed && now.Sub(reported) <= reportLife:
		return model.MemberAlive
	case m.Status != model.MemberAlive && now.Sub(m.Since) > keep:
		return model.MemberAway
	}
	return m.Status
}

// lastHeardLocked returns when a node was last heard in any way, and when a server last reported its link.
func (a *attendance) lastHeardLocked(key model.PublicKey) (heard, reported time.Time) {
	for _, links := range a.servers {
		if links.nodes[key] {
			reported = later(reported, links.at)
		}
	}
	return later(reported, a.heard[key]), reported
}

// overdueLocked reports whether a node has failed. heard is zero if there has been no word of it in this term.
func (a *attendance) overdueLocked(heard, now time.Time) bool {
	silence, allowed := now.Sub(heard), failAfter
	if heard.IsZero() {
		silence, allowed = now.Sub(a.began), termGrace
	}
	return silence > maxSilence || silence > allowed && now.Sub(a.rush.seen) > failAfter
}
