package leader

import (
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// SessionClock ends the sessions that nobody renews.
type SessionClock struct{ clock }

// NewSessionClock returns a clock that runs while its Duty does.
func NewSessionClock(cluster Cluster) *SessionClock {
	return &SessionClock{clock{
		cluster: cluster, name: "expire sessions", topic: state.SessionsTopic,
		lifetimes: sessionLifetimes,
		end:       func(ids []string) state.Command { return &state.EndSessions{IDs: ids} },
	}}
}

// Renew gives s a whole lifetime from now. It returns false if it is too late.
func (c *SessionClock) Renew(s *model.Session) bool {
	return s.Lifetime() == 0 || c.leases.Renew(s.ID, s.Lifetime())
}

func sessionLifetimes(view *state.View) map[string]time.Duration {
	lifetimes := make(map[string]time.Duration)
	for _, s := range view.Sessions() {
		if lifetime := s.Lifetime(); lifetime > 0 {
			lifetimes[s.ID] = lifetime
		}
	}
	return lifetimes
}
