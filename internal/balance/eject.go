package balance

import (
	"math/rand/v2"
	"net/http"
	"time"
)

// maxEjection bounds how far repeated ejections grow, unless the first is longer.
const maxEjection = 5 * time.Minute

// Ejection says when an instance that answers badly is taken out of turn. The zero value never does.
type Ejection struct {
	// ServerErrors counts every 5xx, and GatewayErrors only 502, 503 and 504.
	ServerErrors, GatewayErrors Streak
	// BaseTime is how long the first ejection lasts. The second lasts twice that, and so on.
	BaseTime time.Duration
	// Interval is the time back in turn after which one ejection is forgotten.
	Interval time.Duration
	// MaxPercent of the instances may be out at once. One always may.
	MaxPercent int
}

// A Streak is a run of failures that ejects an instance, with a chance in percent.
type Streak struct{ Length, Chance int }

// DefaultEjection is what Envoy does when Consul sets nothing.
var DefaultEjection = Ejection{
	ServerErrors: Streak{Length: 5, Chance: 100}, BaseTime: 30 * time.Second, Interval: 10 * time.Second, MaxPercent: 10,
}

// record is how an instance has answered.
type record struct {
	serverErrors, gatewayErrors int // in a row
	ejections                   int
	ejected                     time.Time // until when
}

// extend adds one answer to a run, and reports whether it ejects.
func (s Streak) extend(run *int, failed bool) bool {
	if !failed {
		*run = 0
		return false
	}
	if *run++; *run < s.Length || s.Length == 0 {
		return false
	}
	*run = 0
	return rand.IntN(100) < s.Chance
}

// Answered records the HTTP status that m gave, and reports whether that ejected it.
func (p *Pool[T]) Answered(m *Member[T], status int, rule Ejection, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.sidelined = time.Time{}
	byServer := rule.ServerErrors.extend(&m.serverErrors, status >= http.StatusInternalServerError)
	byGateway := rule.GatewayErrors.extend(&m.gatewayErrors, status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout)
	if !byServer && !byGateway || now.Before(m.ejected) || !p.mayEjectLocked(rule, now) {
		return false
	}
	if m.ejections > 0 && rule.Interval > 0 {
		m.ejections -= int(min(now.Sub(m.ejected)/rule.Interval, time.Duration(m.ejections)))
	}
	m.ejections++
	m.ejected = now.Add(max(rule.BaseTime, min(rule.BaseTime*time.Duration(m.ejections), maxEjection)))
	return true
}

func (p *Pool[T]) mayEjectLocked(rule Ejection, now time.Time) bool {
	out := 0
	for _, m := range p.members {
		if now.Before(m.ejected) {
			out++
		}
	}
	return out == 0 || (out+1)*100 <= rule.MaxPercent*len(p.members)
}
