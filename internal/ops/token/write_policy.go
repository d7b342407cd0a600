package token

import (
	"cmp"
	"context"
	"strings"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// settleID returns the ID to store an object under: a new one if the request
// names no target, and else the target. given is the ID in the object itself.
func settleID(kind, target, given string) (string, error) {
	switch {
	case target == "" && given != "":
		return "", model.Invalid("Cannot specify the ID when creating a new %s", kind)
	case given != "" && !strings.EqualFold(given, target):
		return "", model.Invalid("the %s's ID in the URL and in the payload do not match", kind)
	}
	return cmp.Or(target, model.NewID()), nil
}

// PutPolicy replaces the policy with the ID target, or makes one if that is
// empty. It also returns a warning for each kind of rule that it does not know.
func (m *Manager) PutPolicy(ctx context.Context, caller ops.Caller, target string, policy model.Policy) (stored *model.Policy, warnings []string, err error) {
	if err := cmp.Or(caller.Rights.Require(mayWrite), model.ValidatePolicyName(policy.Name)); err != nil {
		return nil, nil, err
	}
	if policy.ID, err = settleID("policy", target, policy.ID); err != nil {
		return nil, nil, err
	}
	parsed, err := acl.Parse(policy.Rules)
	if err != nil {
		return nil, nil, err
	}
	outcome, err := m.log.Apply(ctx, &state.PutPolicy{Policy: &policy, Update: target != ""})
	if err != nil {
		return nil, nil, err
	}
	if len(parsed.Warnings) > 0 {
		m.logger.Warn("a policy has rules that have no effect", "policy", policy.Name, "rules", strings.Join(parsed.Warnings, "; "))
	}
	return outcome.View.Policy(policy.ID), parsed.Warnings, nil
}

// DeletePolicy removes a policy, and with it its rules from every token.
func (m *Manager) DeletePolicy(ctx context.Context, caller ops.Caller, id string) error {
	return m.remove(ctx, caller, &state.DeletePolicy{ID: id})
}

// PutRole replaces the role with the ID target, or makes one if that is empty.
func (m *Manager) PutRole(ctx context.Context, caller ops.Caller, target string, role model.Role) (stored *model.Role, err error) {
	role.Normalize()
	if err := cmp.Or(caller.Rights.Require(mayWrite), model.ValidateRoleName(role.Name), acl.ValidateGrants(&role.Grants)); err != nil {
		return nil, err
	}
	if role.ID, err = settleID("role", target, role.ID); err != nil {
		return nil, err
	}
	outcome, err := m.log.Apply(ctx, &state.PutRole{Role: &role, Update: target != ""})
	if err != nil {
		return nil, err
	}
	return outcome.View.Role(role.ID), nil
}

// DeleteRole removes a role, and with it its grants from every token.
func (m *Manager) DeleteRole(ctx context.Context, caller ops.Caller, id string) error {
	return m.remove(ctx, caller, &state.DeleteRole{ID: id})
}
