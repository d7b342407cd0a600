// Package token is the ACL system's operations: turning a secret into rights
// on any agent, managing tokens, policies, roles and auth methods, and login.
package token

import (
	"cmp"
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// FollowedGauge counts the tokens that this agent follows.
var FollowedGauge = telemetry.NewGauge("acl.tokens.followed", "Tokens whose changes this agent follows.")

var errNotBootstrapped = model.Denied("ACL system must be bootstrapped before making any requests that require authorization: %w", model.ErrUnknownToken)

func digestOf(secret string) string { return state.SecretDigest(cmp.Or(secret, model.AnonymousSecret)) }

// standing is what a token may do, or why it may do nothing.
type standing struct {
	grant   ops.Grant
	expires *time.Time
	err     error
}

func standingIn(view *state.View, digest string, compiler *acl.Compiler) standing {
	token := view.TokenByDigest(digest)
	switch {
	case token == nil && view.BootstrapIndex() == 0:
		return standing{err: errNotBootstrapped}
	case token == nil:
		return standing{err: model.ErrUnknownToken}
	}
	rights, err := rightsOf(view, token, compiler)
	grant := ops.Grant{Rights: rights, RulesIndex: view.Index(state.TokenTopic(digest))}
	return standing{grant: grant, expires: token.ExpirationTime, err: err}
}

// rightsOf keeps a leased token within the rights that its parent has now.
func rightsOf(view *state.View, token *model.Token, compiler *acl.Compiler) (*acl.Authorizer, error) {
	roles, policies := view.Expand(token)
	rights, err := compiler.Compile(token, roles, policies)
	if err != nil || token.Parent == "" {
		return rights, err
	}
	parent := view.Token(token.Parent)
	if parent == nil {
		return nil, model.ErrUnknownToken
	}
	ceiling, err := rightsOf(view, parent, compiler)
	if err != nil {
		return nil, err
	}
	return rights.Within(ceiling), nil
}

// now applies the local clock, so a token expires also where no leader can be heard.
func (s standing) now() (ops.Grant, error) {
	switch {
	case s.err != nil:
		return ops.Grant{}, s.err
	case s.expires != nil && !time.Now().Before(*s.expires):
		return ops.Grant{}, model.ErrUnknownToken
	}
	return s.grant, nil
}

// await waits until changed is closed or the token expires. It returns false if ctx ended first.
func (s standing) await(ctx context.Context, changed <-chan struct{}) bool {
	var expired <-chan time.Time
	if s.expires != nil {
		expired = time.After(time.Until(*s.expires))
	}
	select {
	case <-changed:
	case <-expired:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
