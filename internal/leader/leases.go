package leader

import (
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// LeaseClock ends the leased tokens that nobody renews.
type LeaseClock struct{ clock }

// NewLeaseClock returns a clock that runs while its Duty does.
func NewLeaseClock(cluster Cluster) *LeaseClock {
	return &LeaseClock{clock{
		cluster: cluster, name: "expire leased tokens", topic: state.TokensTopic,
		lifetimes: leaseLifetimes,
		end:       func(accessors []string) state.Command { return &state.EndTokenLeases{Accessors: accessors} },
	}}
}

// Renew gives token a whole lease from now. It returns false if it is too late.
func (c *LeaseClock) Renew(token *model.Token) bool {
	return c.leases.Renew(token.AccessorID, model.LeaseTTL)
}

func leaseLifetimes(view *state.View) map[string]time.Duration {
	lifetimes := make(map[string]time.Duration)
	for _, token := range view.LeasedTokens() {
		lifetimes[token.AccessorID] = model.LeaseTTL
	}
	return lifetimes
}
