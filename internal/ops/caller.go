// Package ops holds what every operation shares: who is calling, and how a read
// is described once and then authorized, blocked on and shared by every door.
// The operations themselves are in its subpackages.
package ops

import (
	"context"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
)

// Caller is who an operation runs for.
type Caller struct {
	Token string // the secret; empty for the anonymous token
	Grant
	Node string // the name of the agent at which the request entered the cluster
}

// Grant is what a token may do.
type Grant struct {
	Rights *acl.Authorizer
	// RulesIndex is the index at which Rights last changed, or zero with ACLs off.
	RulesIndex uint64
}

// Tokens turns secrets into rights. An unknown or expired token is an error of
// model.KindDenied.
type Tokens interface {
	Resolve(ctx context.Context, secret string) (Grant, error)
	// Follow is Resolve for a use that lasts. The caller must Release the result, once.
	Follow(ctx context.Context, secret string) (TokenFeed, error)
	// Keep asks a client to go on following a token that it has just resolved for
	// linger, so that what it holds for that token can be served without a link.
	Keep(secret string, linger time.Duration)
}

// TokenFeed follows one token.
type TokenFeed interface {
	// Current returns the token's rights, and a channel that is closed when they
	// change, or the token is deleted or expires.
	Current() (Grant, <-chan struct{}, error)
	Release()
}

// Fixed is Tokens that give every secret the same Grant.
type Fixed Grant

var (
	// Unchecked is the Tokens of an agent with ACLs off: anyone may do anything.
	Unchecked = Fixed{Rights: acl.AllowAll()}
	// Nobody stands for a token that is not looked at: it may do nothing.
	Nobody = Fixed{Rights: acl.Compile(false).For(model.AnonymousAccessor)}
)

// Resolve implements Tokens.
func (f Fixed) Resolve(context.Context, string) (Grant, error) { return Grant(f), nil }

// Follow implements Tokens.
func (f Fixed) Follow(context.Context, string) (TokenFeed, error) { return f, nil }

// Keep implements Tokens.
func (Fixed) Keep(string, time.Duration) {}

// Current implements TokenFeed.
func (f Fixed) Current() (Grant, <-chan struct{}, error) { return Grant(f), nil, nil }

// Release implements TokenFeed.
func (Fixed) Release() {}

// CheckDatacenter refuses a request that asks for another datacenter than own.
func CheckDatacenter(own, asked string) error {
	if asked == "" || strings.EqualFold(asked, own) {
		return nil
	}
	return model.Refused("No path to datacenter %.64q: this cluster is %q, and Legate does not federate", asked, own)
}
