package discovery

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/legate-mesh/legate/internal/relay"
)

// Freshness decides whether this agent's own state is new enough to answer from.
type Freshness struct {
	Tracker *relay.Tracker
	// LastContact says how long ago a server last heard from the leader. It is nil on a client.
	LastContact func() time.Duration

	most atomic.Int64 // a time.Duration; zero means that only the leader answers
}

// Allow applies dns_config's allow_stale and max_stale, of which zero is no limit.
func (f *Freshness) Allow(stale bool, most time.Duration) {
	if !stale {
		most = 0
	} else if most <= 0 {
		most = math.MaxInt64
	}
	f.most.Store(int64(most))
}

func (f *Freshness) suffices() bool {
	most := time.Duration(f.most.Load())
	switch position, _ := f.Tracker.Position(); {
	case position.Leading():
		return true
	case most == 0:
		return false
	case position.Server:
		return f.LastContact() <= most
	default:
		return position.KnownLeader() || position.Lost.IsZero() || time.Since(position.Lost) <= most
	}
}
