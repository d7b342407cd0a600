package connect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/legate-mesh/legate/internal/balance"
	"github.com/legate-mesh/legate/internal/watch"
)

const (
	// dialTimeout bounds a dial whose context has no deadline.
	dialTimeout = 10 * time.Second

	// A target of Dial stays watched for targetLinger, so that the next call asks the agent nothing.
	targetLinger   = 10 * time.Minute
	maxIdleTargets = 256
)

// An Upstream holds a target's instances, from Service.Upstream until Close.
type Upstream struct {
	service   *Service
	target    Target
	protocols []string
	held      *watch.Holder[Target, discovery]
}

// Upstream starts to watch a target, so that its instances are known before the
// first connection and through any outage. protocols are offered in ALPN.
func (s *Service) Upstream(target Target, protocols ...string) *Upstream {
	return s.hold(target, protocols, 0)
}

func (s *Service) hold(target Target, protocols []string, linger time.Duration) *Upstream {
	return &Upstream{service: s, target: target, protocols: protocols, held: s.targets.Hold(target, linger)}
}

// Close stops watching. Connections stay open.
func (u *Upstream) Close() { u.held.Release() }

// Dial connects to a healthy instance of the named service. See [Upstream.Dial].
func (s *Service) Dial(ctx context.Context, service string) (*Conn, error) {
	return s.dialTarget(ctx, Target{Name: service})
}

func (s *Service) dialTarget(ctx context.Context, target Target, protocols ...string) (*Conn, error) {
	if target.Name == "" {
		return nil, errors.New("dialling: the service's name is empty")
	}
	u := s.hold(target, protocols, targetLinger)
	defer u.Close()
	return u.Dial(ctx)
}

// DialAddress connects to a host and port, where the named service must answer.
func (s *Service) DialAddress(ctx context.Context, service, address string) (*Conn, error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := withDialDeadline(ctx)
	defer cancel()
	return s.dialInstance(ctx, instance{service: service, address: address}, nil)
}

// Dial connects to a healthy instance, chosen by weight, and tries others if
// that fails. It gives up at ctx's deadline, or after 10 s if there is none.
func (u *Upstream) Dial(ctx context.Context) (*Conn, error) {
	ctx, cancel := withDialDeadline(ctx)
	defer cancel()
	conn, err := u.dial(ctx)
	if err != nil {
		return nil, fmt.Errorf("dialling %s: %w", u.target, err)
	}
	return conn, nil
}

func withDialDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, set := ctx.Deadline(); set {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, dialTimeout)
}

func (u *Upstream) dial(ctx context.Context) (*Conn, error) {
	instances, err := u.instances(ctx)
	if err != nil {
		return nil, err
	}
	err = fmt.Errorf("%w: check that it has a sidecar or is native, that its checks pass, and that the token may read it and its nodes", ErrNoInstances)
	var tried []*balance.Member[Instance]
	for len(tried) < balance.MaxAttempts {
		chosen, more := instances.Pick(balance.Choice{}, tried, time.Now())
		if chosen == nil {
			break
		}
		tried = append(tried, chosen)
		conn, failure := u.attempt(ctx, chosen.Instance.at, more)
		if failure != nil && errors.Is(ctx.Err(), context.Canceled) {
			return nil, failure // no fault of the instance's
		}
		instances.Dialled(chosen, failure == nil, time.Now())
		if failure == nil {
			return conn, nil
		}
		err = fmt.Errorf("%s (%d tried): %w", chosen.Instance, len(tried), failure)
		if ctx.Err() != nil {
			break
		}
	}
	return nil, err
}

// instances waits for the agent's first answer about the target and, for a
// moment, for an empty list to fill: the caller may have heard of an instance before we have.
func (u *Upstream) instances(ctx context.Context) (*balance.Pool[Instance], error) {
	var graceOver <-chan time.Time
	for {
		known, changed := u.held.Get()
		switch {
		case u.service.Err() != nil:
			return nil, u.service.Err()
		case known.err != nil || len(known.instances) > 0:
			return known.pool, known.err
		case known.pool != nil && graceOver == nil:
			graceOver = time.After(balance.EmptyGrace)
		}
		select {
		case <-changed:
		case <-u.service.Done():
		case <-graceOver:
			return known.pool, nil
		case <-ctx.Done():
			if known.pool != nil {
				return known.pool, nil
			}
			return nil, fmt.Errorf("waiting for the agent to list its instances: %w", ctx.Err())
		}
	}
}

// attempt leaves time for the next instance if there is one.
func (u *Upstream) attempt(ctx context.Context, in instance, more bool) (*Conn, error) {
	if more {
		deadline, _ := ctx.Deadline()
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, balance.AttemptTime(time.Until(deadline), more))
		defer cancel()
	}
	return u.service.dialInstance(ctx, in, u.protocols)
}
