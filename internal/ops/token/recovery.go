package token

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/agenttoken"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
)

// WithRecovery adds a node's agent_recovery token to tokens. It needs no server.
func WithRecovery(tokens ops.Tokens, own *agenttoken.Store, node string) ops.Tokens {
	return &recovery{Tokens: tokens, own: own, grant: ops.Grant{Rights: acl.Recovery(node)}}
}

type recovery struct {
	ops.Tokens
	own   *agenttoken.Store
	grant ops.Grant
}

func (r *recovery) Resolve(ctx context.Context, secret string) (ops.Grant, error) {
	if r.own.Is(agenttoken.Recovery, secret) {
		return r.grant, nil
	}
	return r.Tokens.Resolve(ctx, secret)
}

func (r *recovery) Follow(ctx context.Context, secret string) (ops.TokenFeed, error) {
	if r.own.Is(agenttoken.Recovery, secret) {
		return recoveryFeed{recovery: r, secret: secret}, nil
	}
	return r.Tokens.Follow(ctx, secret)
}

func (r *recovery) Keep(secret string, linger time.Duration) {
	if linger > 0 && !r.own.Is(agenttoken.Recovery, secret) {
		r.Tokens.Keep(secret, linger)
	}
}

type recoveryFeed struct {
	recovery *recovery
	secret   string
}

func (f recoveryFeed) Current() (ops.Grant, <-chan struct{}, error) {
	present, changed := f.recovery.own.Watch(agenttoken.Recovery)
	if present != f.secret {
		return ops.Grant{}, changed, model.ErrUnknownToken
	}
	return f.recovery.grant, changed, nil
}

func (recoveryFeed) Release() {}
