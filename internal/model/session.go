package model

import (
	"slices"
	"time"
)

// What becomes of a session's keys when it ends.
const (
	SessionRelease = "release"
	SessionDelete  = "delete"
)

// Bounds and defaults of a session.
const (
	DefaultLockDelay     = 15 * time.Second
	MaxLockDelay         = time.Minute
	DefaultMinSessionTTL = 10 * time.Second // the default of session_ttl_min
	MaxSessionTTL        = 24 * time.Hour
)

// Session is a claim that lasts while its node, its checks and its TTL do.
// Locks are held in its name.
type Session struct {
	ID            string
	Name          string
	Node          string
	LockDelay     time.Duration
	Behavior      string
	TTL           string // as the client wrote it
	NodeChecks    []string
	ServiceChecks []SessionCheck
	Indexes
}

// SessionCheck names a service's check on which a session depends.
type SessionCheck struct {
	ID        string
	Namespace string
}

// CheckIDs returns every check on which the session depends.
func (s *Session) CheckIDs() []string {
	ids := slices.Clone(s.NodeChecks)
	for _, c := range s.ServiceChecks {
		ids = append(ids, c.ID)
	}
	return ids
}

// Lifetime returns how long the session lives without a renewal, or zero if it
// has no TTL. It is twice the TTL, as in Consul: clients such as Patroni ask
// for half of what they need, and would lose their lock early otherwise.
func (s *Session) Lifetime() time.Duration {
	ttl, _ := time.ParseDuration(s.TTL)
	return 2 * ttl
}

// Validate checks a new session, with minTTL as its shortest allowed TTL.
func (s *Session) Validate(minTTL time.Duration) error {
	if s.Behavior != SessionRelease && s.Behavior != SessionDelete {
		return Invalid(`Invalid Behavior setting '%s': use "release" or "delete"`, s.Behavior)
	}
	if s.LockDelay < 0 {
		return Invalid("LockDelay %s must not be negative", s.LockDelay)
	}
	if s.TTL == "" {
		return nil
	}
	ttl, err := time.ParseDuration(s.TTL)
	if err != nil {
		return Invalid(`Session TTL '%s' invalid: write a duration such as "15s"`, s.TTL)
	}
	if ttl != 0 && (ttl < minTTL || ttl > MaxSessionTTL) {
		// A 500, not a 400: Patroni matches on the status and these first words.
		return Refused("Invalid Session TTL '%d', must be between [%s=%s]: change the TTL, or session_ttl_min", ttl, minTTL, MaxSessionTTL)
	}
	return nil
}
