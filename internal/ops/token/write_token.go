package token

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// lastExpiryYear keeps an expiry within what RFC 3339 can spell in any time zone.
const lastExpiryYear = 9998

// Request is a token as a caller describes it.
type Request struct {
	model.Token
	ExpirationTTL model.Duration
	// Imported marks a token from another cluster. It may have come from a login,
	// or from a config file, where a secret need not be a UUID.
	Imported bool `json:"-"`
}

// prepare checks what a creation and an update have in common.
func (r *Request) prepare(caller ops.Caller) error {
	if err := caller.Rights.Require(mayWrite); err != nil {
		return err
	}
	if r.ExpirationTime != nil && r.ExpirationTime.IsZero() {
		r.ExpirationTime = nil
	}
	r.Normalize()
	return acl.ValidateGrants(&r.Grants)
}

func (r *Request) checkExpiry(now time.Time) error {
	switch ttl, at := time.Duration(r.ExpirationTTL), r.ExpirationTime; {
	case ttl != 0 && at != nil:
		return model.Invalid("Token Expiration TTL and Expiration Time cannot both be set")
	case ttl != 0 && ttl < model.MinTokenTTL:
		return model.Invalid(`ExpirationTTL %s is less than %s: write a duration with its unit, such as "1h"`, ttl, model.MinTokenTTL)
	case at != nil && !at.After(now):
		return model.Invalid("ExpirationTime cannot be before CreateTime: %s has passed", at.Format(time.RFC3339))
	case at != nil && at.Year() > lastExpiryYear:
		return model.Invalid("ExpirationTime is after the year %d: leave it out for a token that never expires", lastExpiryYear)
	}
	return nil
}

// Create makes a token. It picks the accessor and the secret unless they are given.
func (m *Manager) Create(ctx context.Context, caller ops.Caller, request Request) (*model.Token, error) {
	if err := request.prepare(caller); err != nil {
		return nil, err
	}
	token := &request.Token
	token.AccessorID = strings.ToLower(cmp.Or(token.AccessorID, model.NewID()))
	token.SecretID = cmp.Or(token.SecretID, model.NewID())
	if err := cmp.Or(model.ValidateTokenID("AccessorID", token.AccessorID), request.checkExpiry(time.Now())); err != nil {
		return nil, err
	}
	switch badSecret := model.ValidateTokenID("SecretID", token.SecretID); {
	case badSecret != nil && !request.Imported:
		return nil, badSecret
	case strings.EqualFold(token.AccessorID, token.SecretID):
		return nil, model.Invalid("Invalid Token: the AccessorID is public, so it cannot also be the SecretID")
	case token.AuthMethod != "" && (!request.Imported || m.store.View().AuthMethod(token.AuthMethod) == nil):
		return nil, model.Invalid("AuthMethod field is disallowed outside of login")
	case token.Parent != "":
		return nil, model.Invalid("Parent field is disallowed outside of a lease: see PUT /v1/acl/lease")
	}
	return m.create(ctx, &state.CreateToken{Token: token, TTL: time.Duration(request.ExpirationTTL)})
}

func (m *Manager) create(ctx context.Context, cmd *state.CreateToken) (*model.Token, error) {
	outcome, err := m.log.Apply(ctx, cmd)
	if err != nil {
		return nil, err
	}
	return outcome.View.Token(cmd.Token.AccessorID), nil
}

// live returns the token with that accessor, unless it has expired.
func (m *Manager) live(accessor string) *model.Token {
	if token := m.store.View().Token(accessor); token != nil && !token.Expired(time.Now()) {
		return token
	}
	return nil
}

// Update replaces the description and the grants of the token with that accessor.
func (m *Manager) Update(ctx context.Context, caller ops.Caller, accessor string, request Request) (*model.Token, error) {
	if err := request.prepare(caller); err != nil {
		return nil, err
	}
	old := m.live(accessor)
	if old == nil {
		return nil, model.NotFound("Cannot find token %.40q", accessor)
	}
	if old.Parent != "" {
		return nil, model.Invalid("Cannot change a leased token: change its parent, which bounds its rights")
	}
	if field := request.fixedFieldChanged(old); field != "" {
		return nil, model.Invalid("Changing a token's %s is not permitted: make a new token", field)
	}
	changed := &model.Token{
		AccessorID: old.AccessorID, Name: request.Name, Description: request.Description, Grants: request.Grants, Roles: request.Roles,
	}
	outcome, err := m.log.Apply(ctx, &state.UpdateToken{Token: changed})
	if err != nil {
		return nil, err
	}
	return outcome.View.Token(accessor), nil
}

// fixedFieldChanged names a field that is fixed for a token's life and that r sets to something else.
func (r *Request) fixedFieldChanged(old *model.Token) string {
	switch {
	case r.AccessorID != "" && !strings.EqualFold(r.AccessorID, old.AccessorID):
		return "AccessorID"
	case r.SecretID != "" && r.SecretID != old.SecretID:
		return "SecretID"
	case r.Local != old.Local:
		return "Local"
	case r.AuthMethod != "" && r.AuthMethod != old.AuthMethod:
		return "AuthMethod"
	case r.ExpirationTTL != 0, r.ExpirationTime != nil && (old.ExpirationTime == nil || !r.ExpirationTime.Equal(*old.ExpirationTime)):
		return "expiration time"
	}
	return ""
}

// Clone makes a token with the grants and the expiry of another. An empty description is copied too.
func (m *Manager) Clone(ctx context.Context, caller ops.Caller, accessor, description string) (*model.Token, error) {
	if err := caller.Rights.Require(mayWrite); err != nil {
		return nil, err
	}
	original := m.live(accessor)
	switch {
	case original == nil:
		return nil, errNoSuchObject
	case original.AuthMethod != "":
		return nil, model.Invalid("Cannot clone a token created from an auth method: log in again")
	case original.Parent != "":
		return nil, model.Invalid("Cannot clone a leased token: make one with -service-identity")
	}
	clone := m.store.View().ShowToken(original)
	clone.AccessorID, clone.SecretID = model.NewID(), model.NewID()
	clone.Description = cmp.Or(description, clone.Description)
	return m.create(ctx, &state.CreateToken{Token: clone})
}

// Delete removes a token, and reports whether it was there. One that is already gone is no error.
func (m *Manager) Delete(ctx context.Context, caller ops.Caller, accessor string) (existed bool, err error) {
	switch err := caller.Rights.Require(mayWrite); {
	case err != nil:
		return false, err
	case !model.IsID(accessor):
		return false, model.Invalid("the accessor ID is not a UUID: see legate acl token list")
	case strings.EqualFold(accessor, caller.Rights.Accessor()):
		return false, model.Invalid("Deletion of the request's authorization token is not permitted: use another token")
	}
	existed = m.store.View().Token(accessor) != nil
	_, err = m.log.Apply(ctx, &state.DeleteToken{Accessor: accessor})
	return existed, err
}
