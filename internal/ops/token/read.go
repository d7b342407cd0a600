package token

import (
	"fmt"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// hiddenSecret stands for a secret that its reader may not see.
const hiddenSecret = "<hidden>"

var (
	mayRead  = acl.ACL.Read("")
	mayWrite = acl.ACL.Write("")
)

// guarded returns a read that needs acl:read.
func guarded[T any](topic state.Topic, fetch func(*state.View, *ops.Rights) (T, error)) ops.Read[T] {
	return ops.Read[T]{Topic: topic, Fetch: func(view *state.View, rights *ops.Rights) (none T, err error) {
		if err := rights.Require(mayRead); err != nil {
			return none, err
		}
		return fetch(view, rights)
	}}
}

// found turns a missing object into an error of model.KindNotFound.
func found[T any](object *T, kind, key string) (*T, error) {
	if object == nil {
		return nil, model.NotFound("Requested %s %.270q does not exist: ACL not found", kind, key)
	}
	return object, nil
}

// show hides the secret from whoever could not make such a token themselves.
func show(view *state.View, token *model.Token, rights *ops.Rights) *model.Token {
	shown := view.ShowToken(token)
	if !rights.Allows(mayWrite) {
		shown.SecretID = hiddenSecret
	}
	return shown
}

// A token or a policy that is missing by its ID is refused, as Consul's clients expect.
var errNoSuchObject = model.Denied("ACL not found")

// ByAccessor reads one token.
func ByAccessor(accessor string) ops.Read[*model.Token] {
	return guarded(state.TokensTopic, func(view *state.View, rights *ops.Rights) (*model.Token, error) {
		token := view.Token(accessor)
		if token == nil {
			return nil, errNoSuchObject
		}
		return show(view, token, rights), nil
	})
}

// Expanded is a token with the roles and the policies that it comes to.
type Expanded struct {
	*model.Token
	ExpandedPolicies []*model.Policy
	ExpandedRoles    []*model.Role
}

// Expand reads one token with all that it links to.
func Expand(accessor string) ops.Read[Expanded] {
	one := ByAccessor(accessor)
	return ops.Read[Expanded]{Topic: one.Topic, Fetch: func(view *state.View, rights *ops.Rights) (Expanded, error) {
		token, err := one.Fetch(view, rights)
		if err != nil {
			return Expanded{}, err
		}
		roles, policies := view.Expand(token)
		return Expanded{Token: token, ExpandedPolicies: policies, ExpandedRoles: showRoles(view, roles)}, nil
	}}
}

// Self reads the token with that secret, which is all the right that it takes.
func Self(secret string) ops.Read[*model.Token] {
	digest := state.SecretDigest(secret)
	return ops.Read[*model.Token]{Topic: state.TokenTopic(digest), Fetch: func(view *state.View, rights *ops.Rights) (*model.Token, error) {
		token := view.TokenByDigest(digest)
		// Asking for the Authorizer also keeps the answer from being shared.
		if token == nil || token.AccessorID != rights.Authorizer().Accessor() {
			return nil, model.ErrUnknownToken
		}
		shown := view.ShowToken(token)
		shown.SecretID = secret // a replica does not hold it
		return shown, nil
	}}
}

// Filter picks the tokens that link to something. At most one field may be set.
type Filter struct {
	Policy, Role, AuthMethod, ServiceName string
}

// Tokens reads the tokens that pass filter.
func Tokens(filter Filter) ops.Read[[]*model.Token] {
	return guarded(state.TokensTopic, func(view *state.View, rights *ops.Rights) ([]*model.Token, error) {
		tokens, err := filter.apply(view)
		for i, token := range tokens {
			tokens[i] = show(view, token, rights)
		}
		return tokens, err
	})
}

func (f Filter) apply(view *state.View) ([]*model.Token, error) {
	switch f {
	case Filter{}:
		return view.Tokens(), nil
	case Filter{Policy: f.Policy}:
		return view.LinkedTokens(state.LinkPolicy, f.Policy), nil
	case Filter{Role: f.Role}:
		return view.LinkedTokens(state.LinkRole, f.Role), nil
	case Filter{AuthMethod: f.AuthMethod}:
		return view.LinkedTokens(state.LinkAuthMethod, f.AuthMethod), nil
	case Filter{ServiceName: f.ServiceName}:
		return view.LinkedTokens(state.LinkService, f.ServiceName), nil
	}
	return nil, model.Invalid("can only filter by one of policy, role, serviceName, or methodName at a time")
}

// Policy reads one policy by its ID.
func Policy(id string) ops.Read[*model.Policy] {
	return guarded(state.PoliciesTopic, func(view *state.View, _ *ops.Rights) (*model.Policy, error) {
		if policy := view.Policy(id); policy != nil {
			return policy, nil
		}
		return nil, errNoSuchObject
	})
}

// PolicyByName reads one policy by its name.
func PolicyByName(name string) ops.Read[*model.Policy] {
	return guarded(state.PoliciesTopic, func(view *state.View, _ *ops.Rights) (*model.Policy, error) {
		return found(view.PolicyByName(name), "policy", name)
	})
}

// Policies reads every policy.
func Policies() ops.Read[[]*model.Policy] {
	return guarded(state.PoliciesTopic, func(view *state.View, _ *ops.Rights) ([]*model.Policy, error) {
		return view.Policies(), nil
	})
}

// Role reads one role by its ID.
func Role(id string) ops.Read[*model.Role] { return readRole((*state.View).Role, id) }

// RoleByName reads one role by its name.
func RoleByName(name string) ops.Read[*model.Role] { return readRole((*state.View).RoleByName, name) }

func readRole(find func(*state.View, string) *model.Role, key string) ops.Read[*model.Role] {
	return guarded(state.RolesTopic, func(view *state.View, _ *ops.Rights) (*model.Role, error) {
		role, err := found(find(view, key), "role", key)
		if err != nil {
			return nil, err
		}
		return view.ShowRole(role), nil
	})
}

// Roles reads the roles that have the policy with that ID, or all if it is empty.
func Roles(policyID string) ops.Read[[]*model.Role] {
	return guarded(state.RolesTopic, func(view *state.View, _ *ops.Rights) ([]*model.Role, error) {
		if policyID == "" {
			return showRoles(view, view.Roles()), nil
		}
		return showRoles(view, view.PolicyRoles(policyID)), nil
	})
}

func showRoles(view *state.View, roles []*model.Role) []*model.Role {
	for i, role := range roles {
		roles[i] = view.ShowRole(role)
	}
	return roles
}

// AuthMethod reads one auth method.
func AuthMethod(name string) ops.Read[*model.AuthMethod] {
	return guarded(state.AuthMethodsTopic, func(view *state.View, _ *ops.Rights) (*model.AuthMethod, error) {
		return found(view.AuthMethod(name), "auth method", name)
	})
}

// AuthMethods reads every auth method, without its Config.
func AuthMethods() ops.Read[[]model.AuthMethod] {
	return guarded(state.AuthMethodsTopic, func(view *state.View, _ *ops.Rights) ([]model.AuthMethod, error) {
		stored := view.AuthMethods()
		methods := make([]model.AuthMethod, len(stored))
		for i, method := range stored {
			methods[i] = *method
			methods[i].Config = nil
		}
		return methods, nil
	})
}

// BindingRule reads one binding rule.
func BindingRule(id string) ops.Read[*model.BindingRule] {
	return guarded(state.BindingRulesTopic, func(view *state.View, _ *ops.Rights) (*model.BindingRule, error) {
		return found(view.BindingRule(id), "binding rule", id)
	})
}

// BindingRules reads the rules of one auth method, or of all if method is empty.
func BindingRules(method string) ops.Read[[]*model.BindingRule] {
	return guarded(state.BindingRulesTopic, func(view *state.View, _ *ops.Rights) ([]*model.BindingRule, error) {
		return view.BindingRules(method), nil
	})
}

// Preview returns the policy that a templated one stands for.
func Preview(templated model.TemplatedPolicy) (*model.Policy, error) {
	rules, err := acl.FillTemplate(templated)
	if err != nil {
		return nil, err
	}
	return &model.Policy{Description: fmt.Sprintf("made from the template %s", templated.TemplateName), Rules: acl.Format(rules)}, nil
}
