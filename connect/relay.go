package connect

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/tunnel"
)

const (
	// directPatience is what a direct TCP connection gets before the relay is tried.
	directPatience = 500 * time.Millisecond
	// recheckTimeout bounds a look at whether a relayed instance has come within reach.
	recheckTimeout = 3 * time.Second
)

// dialInstance connects directly if it can, and else through the agents' links.
// The handshake is the same either way, so those carry only ciphertext.
func (s *Service) dialInstance(ctx context.Context, in instance, protocols []string) (*Conn, error) {
	if in.node == "" {
		return s.dialDirect(ctx, in, protocols, 0) // a bare address
	}
	if s.paths.relayed(in, time.Now()) {
		conn, err := s.dialRelay(ctx, in, protocols, true)
		if err != nil {
			s.paths.recheckSoon(in)
			return nil, fmt.Errorf("%s is not reached directly, and the relay failed: %w", in.address, err)
		}
		return conn, nil
	}

	// A failed handshake counts too: behind two NATs, one private address may be two machines.
	conn, direct := s.dialDirect(ctx, in, protocols, directPatience)
	if direct == nil || ctx.Err() != nil {
		return conn, direct
	}
	conn, relayed := s.dialRelay(ctx, in, protocols, false)
	if relayed == nil {
		s.paths.noteRelayed(in, time.Now())
		return conn, nil
	}
	// With no relay to be had, as under Consul, a slow network gets the rest of the time.
	if timedOut(direct) && tunnel.FaultOf(relayed) != tunnel.NotListening && ctx.Err() == nil {
		if conn, direct = s.dialDirect(ctx, in, protocols, 0); direct == nil {
			return conn, nil
		}
	}
	return nil, fmt.Errorf("%w; and through the relay: %w", direct, relayed)
}

func timedOut(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout()
}

// dialDirect gives the TCP connection patience, or if that is zero all of ctx's time.
func (s *Service) dialDirect(ctx context.Context, in instance, protocols []string, patience time.Duration) (*Conn, error) {
	return s.secure(ctx, in, protocols, func() (net.Conn, error) {
		return (&net.Dialer{Timeout: patience}).DialContext(ctx, "tcp", in.address)
	})
}

func (s *Service) dialRelay(ctx context.Context, in instance, protocols []string, patient bool) (*Conn, error) {
	return s.secure(ctx, in, protocols, func() (net.Conn, error) {
		return apiclient.OpenTunnel(ctx, s.client, tunnel.Request{Source: s.name, Node: in.node, Instance: in.id, Patient: patient})
	})
}

// recheckPaths tries relayed instances directly, off any caller's path, until the service ends.
func (s *Service) recheckPaths() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case in := <-s.paths.due:
			ctx, cancel := context.WithTimeout(s.ctx, recheckTimeout)
			conn, err := s.dialDirect(ctx, in, nil, 0)
			cancel()
			if s.paths.rechecked(in, err == nil, time.Now()); err == nil {
				_ = conn.Close()
			}
		}
	}
}
