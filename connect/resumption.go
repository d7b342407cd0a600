package connect

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	lru "github.com/hashicorp/golang-lru/v2"
)

// maxSessions bounds the instances with which a TLS session can be resumed.
const maxSessions = 1024

// sessionKey names an instance. crypto/tls would use the server name alone, which all of a service's share.
type sessionKey struct{ node, address, serverName string }

type session struct {
	state *tls.ClientSessionState
	// postQuantum says that its secret goes back to a key exchange with ML-KEM. What
	// is resumed from it inherits that protection, so plain X25519 is enough then.
	postQuantum bool
}

type sessionCache = lru.Cache[sessionKey, session]

func newSessionCache() *sessionCache {
	cache, _ := lru.New[sessionKey, session](maxSessions) // it fails only for a size below 1
	return cache
}

// resumption is the tls.ClientSessionCache of one connection.
type resumption struct {
	all         *sessionCache
	key         sessionKey
	offered     *tls.ClientSessionState
	postQuantum bool // of this connection, once it is verified
}

func (r *resumption) Get(string) (*tls.ClientSessionState, bool) {
	offered := r.offered
	r.offered = nil // the connection keeps r
	return offered, offered != nil
}

func (r *resumption) Put(_ string, state *tls.ClientSessionState) {
	if state == nil {
		r.all.Remove(r.key)
	} else {
		r.all.Add(r.key, session{state: state, postQuantum: r.postQuantum})
	}
}

var errNotResumed = errors.New("the session was not resumed")

// secure connects to an instance with dial, and runs the handshake. It dials
// once more if a handshake that could only resume a session has failed.
func (s *Service) secure(ctx context.Context, in instance, protocols []string, dial func() (net.Conn, error)) (*Conn, error) {
	for mayResume := true; ; mayResume = false {
		raw, err := dial()
		if err != nil {
			return nil, err
		}
		conn, onlyResumes := s.prepare(raw, in, protocols, mayResume)
		// HandshakeContext would start a goroutine for each connection.
		stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
		if err = conn.Handshake(); !stop() {
			err = ctx.Err()
		}
		if err == nil {
			return conn, nil
		}
		_ = conn.carrier.Close()
		if !onlyResumes || ctx.Err() != nil {
			return nil, fmt.Errorf("TLS with %s: %w", in.address, err)
		}
	}
}

// prepare sets up a handshake on raw. With onlyResumes it skips ML-KEM, which is
// a third of its cost, and so must fail unless the peer resumes the session.
func (s *Service) prepare(raw net.Conn, in instance, protocols []string, mayResume bool) (conn *Conn, onlyResumes bool) {
	under := newCarrier(raw)
	config := s.clientConfig(in.service, in.datacenter, func(peer Identity) { under.peer = peer })
	cache := &resumption{all: s.keys.get().sessions, key: sessionKey{in.node, in.address, config.ServerName}}
	config.NextProtos, config.ClientSessionCache = protocols, cache
	if known, ok := cache.all.Get(cache.key); ok && mayResume {
		cache.offered, onlyResumes = known.state, known.postQuantum
	}
	if onlyResumes {
		config.CurvePreferences = []tls.CurveID{tls.X25519}
	}
	verify := config.VerifyConnection
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if onlyResumes && !state.DidResume {
			_ = raw.Close() // the peer would log the alert as a bad certificate
			return errNotResumed
		}
		cache.postQuantum = onlyResumes || state.CurveID == tls.X25519MLKEM768
		return verify(state)
	}
	return &Conn{Conn: tls.Client(under, config), carrier: under}, onlyResumes
}
