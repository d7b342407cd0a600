package token

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/authn"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// maxLoginMeta bounds, as JSON, what a caller with no token can have stored.
const maxLoginMeta = 8 << 10

// PutAuthMethod stores an auth method. target, if not empty, is the name that it must have.
func (m *Manager) PutAuthMethod(ctx context.Context, caller ops.Caller, target string, method model.AuthMethod) (*model.AuthMethod, error) {
	method.Name = cmp.Or(method.Name, target)
	if err := cmp.Or(caller.Rights.Require(mayWrite), method.Validate()); err != nil {
		return nil, err
	}
	if target != "" && !strings.EqualFold(target, method.Name) {
		return nil, model.Invalid("the auth method's Name in the URL and in the payload do not match")
	}
	if old := m.store.View().AuthMethod(method.Name); old != nil {
		method.Type = cmp.Or(method.Type, old.Type)
	}
	ready, err := authn.New(&method)
	if err != nil {
		return nil, err
	}
	if err := ready.Probe(ctx); err != nil {
		return nil, err
	}
	outcome, err := m.log.Apply(ctx, &state.PutAuthMethod{Method: &method})
	if err != nil {
		return nil, err
	}
	return outcome.View.AuthMethod(method.Name), nil
}

// DeleteAuthMethod removes an auth method with its binding rules and its tokens.
func (m *Manager) DeleteAuthMethod(ctx context.Context, caller ops.Caller, name string) error {
	return m.remove(ctx, caller, &state.DeleteAuthMethod{Name: name})
}

// PutBindingRule replaces the rule with the ID target, or makes one if that is empty.
func (m *Manager) PutBindingRule(ctx context.Context, caller ops.Caller, target string, rule model.BindingRule) (stored *model.BindingRule, err error) {
	if err := caller.Rights.Require(mayWrite); err != nil {
		return nil, err
	}
	if rule.ID, err = settleID("binding rule", target, rule.ID); err != nil {
		return nil, err
	}
	view := m.store.View()
	if old := view.BindingRule(rule.ID); old != nil {
		rule.AuthMethod = cmp.Or(rule.AuthMethod, old.AuthMethod)
	}
	if rule.AuthMethod == "" {
		return nil, model.Invalid("Invalid Binding Rule: no AuthMethod is set")
	}
	// The command refuses a rule whose method is missing.
	if method := view.AuthMethod(rule.AuthMethod); method != nil {
		ready, err := m.methods.Get(method)
		if err == nil {
			err = ready.ValidateRule(&rule)
		}
		if err != nil {
			return nil, err
		}
	}
	outcome, err := m.log.Apply(ctx, &state.PutBindingRule{Rule: &rule, Update: target != ""})
	if err != nil {
		return nil, err
	}
	return outcome.View.BindingRule(rule.ID), nil
}

// DeleteBindingRule removes a binding rule.
func (m *Manager) DeleteBindingRule(ctx context.Context, caller ops.Caller, id string) error {
	return m.remove(ctx, caller, &state.DeleteBindingRule{ID: id})
}

// LoginRequest offers a credential to an auth method.
type LoginRequest struct {
	AuthMethod  string
	BearerToken string
	Meta        map[string]string // goes into the token's description
}

// Login trades a credential for a token. subject is who the credential proved
// its bearer to be, also when no rule then grants anything.
func (m *Manager) Login(ctx context.Context, request LoginRequest) (token *model.Token, subject string, err error) {
	description, err := request.description()
	if err != nil {
		return nil, "", err
	}
	stored := m.store.View().AuthMethod(request.AuthMethod)
	if stored == nil {
		return nil, "", model.Denied("ACL not found: auth method %.140q not found", request.AuthMethod)
	}
	method, err := m.methods.Get(stored)
	if err != nil {
		return nil, "", err
	}
	identity, err := method.Verify(ctx, request.BearerToken)
	if err != nil {
		return nil, "", err
	}
	token = &model.Token{
		AccessorID: model.NewID(), SecretID: model.NewID(), Description: description,
		AuthMethod: stored.Name, Local: stored.TokenLocality != "global",
	}
	if token.Name, err = method.TokenName(identity); err != nil {
		return nil, identity.Subject, err
	}
	if err := m.bind(token, identity); err != nil {
		return nil, identity.Subject, err
	}
	token, err = m.create(ctx, &state.CreateToken{Token: token, TTL: time.Duration(stored.MaxTokenTTL), MethodIndex: stored.ModifyIndex})
	return token, identity.Subject, err
}

func (r LoginRequest) description() (string, error) {
	const plain = "token created via login"
	if len(r.Meta) == 0 {
		return plain, nil
	}
	meta, err := json.Marshal(r.Meta)
	if len(meta) > maxLoginMeta {
		return "", model.TooLarge("the login's Meta is %d bytes, over the fixed limit of %d", len(meta), maxLoginMeta)
	}
	return plain + ": " + string(meta), err
}

// bind gives token what its method's rules grant to identity, less the roles and policies that do not exist.
func (m *Manager) bind(token *model.Token, identity authn.Identity) error {
	view := m.store.View()
	bound, err := authn.Bind(view.BindingRules(token.AuthMethod), identity, m.datacenter)
	if err != nil {
		return err
	}
	var missing []string
	keep := func(links []model.ACLLink, kind string, exists func(name string) bool) []model.ACLLink {
		return slices.DeleteFunc(links, func(link model.ACLLink) bool {
			if exists(link.Name) {
				return false
			}
			missing = append(missing, kind+" "+link.Name)
			return true
		})
	}
	token.Grants = bound.Grants
	token.Policies = keep(bound.Policies, "policy", func(name string) bool { return view.PolicyByName(name) != nil })
	token.Roles = keep(bound.Roles, "role", func(name string) bool { return view.RoleByName(name) != nil })
	switch {
	case !token.Empty() || len(token.Roles) > 0:
		return nil
	case len(missing) > 0:
		return model.Denied("Permission denied: the binding rules of auth method %q grant only what does not exist: %s", token.AuthMethod, strings.Join(missing, ", "))
	}
	return model.Denied("Permission denied: no binding rule of auth method %q matches this login", token.AuthMethod)
}

// Logout removes the caller's own token, which must have come from a login.
func (m *Manager) Logout(ctx context.Context, caller ops.Caller) error {
	token := m.live(caller.Rights.Accessor())
	switch {
	case token == nil || caller.Token == "":
		return model.ErrUnknownToken
	case token.AuthMethod == "":
		return model.Denied("Permission denied: token with AccessorID '%s' was not created by a login: delete it with legate acl token delete", token.AccessorID)
	}
	_, err := m.log.Apply(ctx, &state.DeleteToken{Accessor: token.AccessorID})
	return err
}
