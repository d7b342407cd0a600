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
)

var errNotBootstrapped = model.Denied("ACL system must be bootstrapped before making any requests that require authorization: %w", model.ErrUnknownToken)

func digestOf(secret string) string { return state.SecretDigest(cmp.Or(secret, model.AnonymousSecret)) }

// record is all that decides one token's rights. It crosses the link, and holds no secret.
type record struct {
	Token        *model.Token // nil if there is none
	Roles        []*model.Role
	Policies     []*model.Policy
	Index        uint64 // of the token's topic
	Bootstrapped bool
}

func recordOf(view *state.View, digest string) record {
	r := record{Index: view.Index(state.TokenTopic(digest)), Bootstrapped: view.BootstrapIndex() != 0}
	if stored := view.TokenByDigest(digest); stored != nil {
		token := *stored
		token.SecretID = ""
		r.Token = &token
		r.Roles, r.Policies = view.Expand(stored)
	}
	return r
}

// standing is what a token may do, or why it may do nothing.
type standing struct {
	grant   ops.Grant
	expires *time.Time
	err     error
}

func (r record) standing(compiler *acl.Compiler) standing {
	switch {
	case r.Token == nil && !r.Bootstrapped:
		return standing{err: errNotBootstrapped}
	case r.Token == nil:
		return standing{err: model.ErrUnknownToken}
	}
	rights, err := compiler.Compile(r.Token, r.Roles, r.Policies)
	return standing{grant: ops.Grant{Rights: rights, RulesIndex: r.Index}, expires: r.Token.ExpirationTime, err: err}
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
