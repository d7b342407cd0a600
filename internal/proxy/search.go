package proxy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/balance"
)

// A search finds an instance for one connection or request. It goes on to other
// instances, and then to the failover targets, for as long as dials fail.
type search struct {
	clusters []*cluster // the usual one first
	choice   balance.Choice
	timeout  time.Duration

	deadline time.Time
	down     []*member // their dials failed
	failure  error     // the last of those
	spent    []*member // they gave answers that are being retried
}

// A candidate is an instance to try.
type candidate struct {
	cluster *cluster
	*member
	within time.Duration // for the dial
}

// restart gives the search its whole time, and every instance another chance to be dialled.
func (s *search) restart() {
	s.deadline, s.down, s.failure = time.Now().Add(s.timeout), nil, nil
}

func (s *search) next(ctx context.Context) (candidate, error) {
	if s.failure != nil && (len(s.down) == balance.MaxAttempts || !time.Now().Before(s.deadline)) {
		return candidate{}, s.failure
	}
	var graceEnds time.Time
	for {
		found, unlisted := s.pick(ctx)
		if found.member != nil {
			return found, nil
		}
		if err := cmp.Or(s.failure, unlisted); err != nil {
			return candidate{}, err
		}
		if graceEnds.IsZero() {
			graceEnds = time.Now().Add(min(balance.EmptyGrace, s.timeout))
		}
		if listed := s.clusters[0].refresh(); len(listed.Instances) == 0 && !changedBy(ctx, listed.Changed, graceEnds) {
			return candidate{}, fmt.Errorf("%s has %w: check that it has a sidecar or is native, that its checks pass, and that the token may read it and its nodes",
				s.clusters[0].target, connect.ErrNoInstances)
		}
	}
}

// pick takes the first cluster with an instance in good standing or, failing that, the first with any.
func (s *search) pick(ctx context.Context) (found candidate, unlisted error) {
	for i, c := range s.clusters {
		if _, err := c.await(ctx, s.deadline); err != nil {
			unlisted = cmp.Or(unlisted, err)
		} else if c.pool.Ready(s.down, time.Now()) {
			if found = s.pickIn(i); found.member != nil {
				return found, nil
			}
		}
	}
	for i := range s.clusters {
		if found = s.pickIn(i); found.member != nil {
			return found, nil
		}
	}
	return candidate{}, unlisted
}

func (s *search) pickIn(i int) candidate {
	c, now, avoid := s.clusters[i], time.Now(), s.down
	if len(s.spent) > 0 {
		if both := slices.Concat(s.down, s.spent); c.pool.Ready(both, now) {
			avoid = both
		}
	}
	chosen, more := c.pool.Pick(s.choice, avoid, now)
	return candidate{c, chosen, balance.AttemptTime(s.deadline.Sub(now), more || i < len(s.clusters)-1)}
}

// missed records that a candidate could not be dialled.
func (s *search) missed(c candidate, err error) {
	c.cluster.pool.Dialled(c.member, false, time.Now())
	s.down = append(s.down, c.member)
	s.failure = fmt.Errorf("dialling %s: %s (%d tried): %w", c.cluster.target, c.Instance, len(s.down), err)
}

// avoid makes the next try prefer another instance.
func (s *search) avoid(c candidate) {
	if !slices.Contains(s.spent, c.member) {
		s.spent = append(s.spent, c.member)
	}
}
