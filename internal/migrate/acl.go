package migrate

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

// Policies and roles get new IDs, so they are matched and linked by name.

// readEach returns the whole objects behind a list that has only their summaries.
func readEach[T any](ctx context.Context, s side, list, one string, id func(T) string) ([]T, error) {
	summaries, err := get[[]T](ctx, s, list, "")
	if err != nil {
		return nil, err
	}
	whole := make([]T, 0, len(summaries))
	for _, summary := range summaries {
		object, err := get[*T](ctx, s, one+id(summary), "")
		switch {
		case statusOf(err) == http.StatusForbidden && strings.Contains(err.Error(), "ACL not found"), err == nil && object == nil:
			// It was deleted since the list was made.
		case err != nil:
			return nil, err
		default:
			whole = append(whole, *object)
		}
	}
	return whole, nil
}

// put makes an object at path, or replaces the one with existingID.
func put[T any](ctx context.Context, s side, path, existingID string, object T) error {
	if existingID != "" {
		path += "/" + existingID
	}
	return send(ctx, s, http.MethodPut, path, "", object)
}

func idOf[T any](existing *T, id func(T) string) string {
	if existing == nil {
		return ""
	}
	return id(*existing)
}

// linksByName returns links without their IDs, in one order. Those to built-in policies keep only theirs.
func linksByName(links []*api.ACLLink, builtIn func(id string) bool) []*api.ACLLink {
	named := make([]*api.ACLLink, len(links))
	for i, link := range links {
		if named[i] = (&api.ACLLink{Name: link.Name}); builtIn(link.ID) {
			named[i] = &api.ACLLink{ID: link.ID}
		}
	}
	slices.SortFunc(named, func(a, b *api.ACLLink) int { return strings.Compare(a.ID+a.Name, b.ID+b.Name) })
	return named
}

// inOrder returns identities in one order, with their datacenters too.
func inOrder(identities []*api.ACLServiceIdentity) []*api.ACLServiceIdentity {
	sorted := make([]*api.ACLServiceIdentity, len(identities))
	for i, identity := range identities {
		sorted[i] = &api.ACLServiceIdentity{ServiceName: identity.ServiceName, Datacenters: slices.Sorted(slices.Values(identity.Datacenters))}
	}
	slices.SortFunc(sorted, func(a, b *api.ACLServiceIdentity) int { return strings.Compare(a.ServiceName, b.ServiceName) })
	return sorted
}

func (m *importer) policies() kind[api.ACLPolicy] {
	id := func(p api.ACLPolicy) string { return p.ID }
	portable := func(p api.ACLPolicy) api.ACLPolicy {
		return api.ACLPolicy{Name: p.Name, Description: p.Description, Rules: p.Rules, Datacenters: p.Datacenters}
	}
	return kind[api.ACLPolicy]{
		name: "policies",
		list: func(ctx context.Context, s side) (map[string]api.ACLPolicy, error) {
			policies, err := readEach(ctx, s, "/v1/acl/policies", "/v1/acl/policy/", id)
			return byName(policies, func(p api.ACLPolicy) string { return strings.ToLower(p.Name) }), err
		},
		same: func(a, b api.ACLPolicy) bool { return sameJSON(portable(a), portable(b)) },
		vet: func(p api.ACLPolicy, existing *api.ACLPolicy) (string, error) {
			switch {
			case isBuiltIn(p.ID):
				return fmt.Sprintf("policy %s is built in", p.Name), nil
			case existing != nil && m.own.hasPolicy(p.Name):
				return "", errOwnRights
			}
			return "", nil
		},
		write: func(ctx context.Context, c change[api.ACLPolicy]) error {
			return put(ctx, m.to, "/v1/acl/policy", idOf(c.existing, id), portable(c.source))
		},
	}
}

func (m *importer) roles() kind[api.ACLRole] {
	portable := func(r api.ACLRole) api.ACLRole {
		r.ID, r.Hash, r.CreateIndex, r.ModifyIndex = "", nil, 0, 0
		r.Policies, r.ServiceIdentities = linksByName(r.Policies, isBuiltIn), inOrder(r.ServiceIdentities)
		return r
	}
	return kind[api.ACLRole]{
		name: "roles",
		list: func(ctx context.Context, s side) (map[string]api.ACLRole, error) {
			roles, err := get[[]api.ACLRole](ctx, s, "/v1/acl/roles", "")
			return byName(roles, func(r api.ACLRole) string { return strings.ToLower(r.Name) }), err
		},
		same: func(a, b api.ACLRole) bool { return sameJSON(portable(a), portable(b)) },
		vet: func(r api.ACLRole, existing *api.ACLRole) (string, error) {
			if existing != nil && slices.Contains(m.own.roles, strings.ToLower(r.Name)) {
				return "", errOwnRights
			}
			return "", nil
		},
		write: func(ctx context.Context, c change[api.ACLRole]) error {
			return put(ctx, m.to, "/v1/acl/role", idOf(c.existing, func(r api.ACLRole) string { return r.ID }), portable(c.source))
		},
	}
}

func (m *importer) authMethods() kind[api.ACLAuthMethod] {
	name := func(a api.ACLAuthMethod) string { return a.Name }
	return kind[api.ACLAuthMethod]{
		name: "auth methods",
		list: func(ctx context.Context, s side) (map[string]api.ACLAuthMethod, error) {
			methods, err := readEach(ctx, s, "/v1/acl/auth-methods", "/v1/acl/auth-method/", name)
			return byName(methods, name), err
		},
		same: func(a, b api.ACLAuthMethod) bool { return sameJSON(&a, &b) },
		write: func(ctx context.Context, c change[api.ACLAuthMethod]) error {
			return put(ctx, m.to, "/v1/acl/auth-method", idOf(c.existing, name), &c.source)
		},
	}
}

func (m *importer) bindingRules() kind[api.ACLBindingRule] {
	portable := func(r api.ACLBindingRule) api.ACLBindingRule {
		r.ID, r.CreateIndex, r.ModifyIndex = "", 0, 0
		return r
	}
	return kind[api.ACLBindingRule]{
		name: "binding rules",
		list: func(ctx context.Context, s side) (map[string]api.ACLBindingRule, error) {
			methods, err := get[[]struct{ Name string }](ctx, s, "/v1/acl/auth-methods", "")
			var rules []api.ACLBindingRule
			for i := 0; i < len(methods) && err == nil; i++ {
				var more []api.ACLBindingRule
				more, err = get[[]api.ACLBindingRule](ctx, s, "/v1/acl/binding-rules", "authmethod="+url.QueryEscape(methods[i].Name))
				rules = append(rules, more...)
			}
			slices.SortFunc(rules, func(a, b api.ACLBindingRule) int { return strings.Compare(a.Description, b.Description) })
			// A rule has no name: it is known by what it does.
			return byName(rules, func(r api.ACLBindingRule) string {
				does := fmt.Sprintf("%s: %s %s", r.AuthMethod, r.BindType, r.BindName)
				if r.BindVars != nil {
					does += " of " + r.BindVars.Name
				}
				if r.Selector != "" {
					does += " if " + r.Selector
				}
				return does
			}), err
		},
		same: func(a, b api.ACLBindingRule) bool { return sameJSON(portable(a), portable(b)) },
		write: func(ctx context.Context, c change[api.ACLBindingRule]) error {
			return put(ctx, m.to, "/v1/acl/binding-rule", idOf(c.existing, func(r api.ACLBindingRule) string { return r.ID }), portable(c.source))
		},
	}
}
