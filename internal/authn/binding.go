package authn

import (
	"errors"
	"fmt"
	"strings"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/filter"
	"github.com/legate-mesh/legate/internal/model"
)

// Identity holds the attributes that a credential proves, under the names that
// selectors use. A claim that the credential lacks is absent, not empty.
type Identity struct {
	Value          map[string]string   `bexpr:"value"`
	List           map[string][]string `bexpr:"list"`
	ServiceAccount map[string]string   `bexpr:"serviceaccount"`
	// Subject says who logged in, for the audit log.
	Subject string `bexpr:"-"`
}

// variable returns the attribute that ${name} stands for.
func (id Identity) variable(name string) (value string, ok bool) {
	switch group, key, _ := strings.Cut(name, "."); group {
	case "value":
		value, ok = id.Value[key]
	case "serviceaccount":
		value, ok = id.ServiceAccount[key]
	}
	return value, ok
}

var errNoAttribute = errors.New("is not an attribute that this auth method gives")

// interpolate replaces each ${name} in text. What it puts in is not read again.
func interpolate(text string, lookup func(name string) (string, bool)) (string, error) {
	var filled strings.Builder
	for {
		before, rest, found := strings.Cut(text, "${")
		filled.WriteString(before)
		if !found {
			return filled.String(), nil
		}
		name, after, closed := strings.Cut(rest, "}")
		if !closed {
			return "", errors.New("a ${ is never closed")
		}
		value, ok := lookup(strings.TrimSpace(name))
		if !ok {
			return "", fmt.Errorf("%.128q %w", name, errNoAttribute)
		}
		filled.WriteString(value)
		text = after
	}
}

// Bindings is what a login is granted. Policies and roles are given by name, and need not exist.
type Bindings struct {
	model.Grants
	Roles []model.ACLLink
}

// ValidateRule checks a binding rule against the attributes that the method gives.
func (m *Method) ValidateRule(rule *model.BindingRule) error {
	sample := m.verifier.sample()
	if _, err := selects(rule.Selector, sample); err != nil {
		return model.Invalid("invalid Binding Rule: Selector is invalid: %w", err)
	}
	if err := new(Bindings).add(rule, sample, ""); err != nil {
		return model.Invalid("Invalid Binding Rule: %w", err)
	}
	return nil
}

// Bind returns what the rules grant to identity. A rule that needs an attribute
// which identity lacks grants nothing.
func Bind(rules []*model.BindingRule, identity Identity, datacenter string) (Bindings, error) {
	var bound Bindings
	for _, rule := range rules {
		if match, err := selects(rule.Selector, identity); err != nil || !match {
			continue
		}
		if err := bound.add(rule, identity, datacenter); err != nil && !errors.Is(err, errNoAttribute) {
			return Bindings{}, refuse("binding rule %s gives an invalid name for this login: %w", rule.ID, err)
		}
	}
	bound.Normalize()
	return bound, nil
}

func selects(selector string, identity Identity) (bool, error) {
	matches, err := filter.Compile[Identity](selector)
	return err == nil && matches(identity), err
}

// add grants what rule names. Attributes go into names in lower case.
func (b *Bindings) add(rule *model.BindingRule, identity Identity, datacenter string) error {
	fill := func(text string) (string, error) {
		return interpolate(text, func(name string) (string, bool) {
			value, ok := identity.variable(name)
			return strings.ToLower(value), ok
		})
	}
	if rule.BindName == "" {
		return errors.New("no BindName is set")
	}
	name, err := fill(rule.BindName)
	if err != nil {
		return fmt.Errorf("invalid BindName: %w", err)
	}
	var variable string
	if rule.BindVars != nil && rule.BindVars.Name != "" {
		if rule.BindType != model.BindTemplatedPolicy {
			return fmt.Errorf("BindVars is only for the BindType %q", model.BindTemplatedPolicy)
		}
		if variable, err = fill(rule.BindVars.Name); err != nil {
			return fmt.Errorf("invalid BindVars: %w", err)
		}
	}

	switch rule.BindType {
	case model.BindService:
		b.ServiceIdentities = append(b.ServiceIdentities, model.ServiceIdentity{ServiceName: name})
		return model.ValidateServiceIdentity(name)
	case model.BindNode:
		b.NodeIdentities = append(b.NodeIdentities, model.NodeIdentity{NodeName: name, Datacenter: datacenter})
		return model.ValidateNodeIdentity(name)
	case model.BindRole:
		b.Roles = append(b.Roles, model.ACLLink{Name: name})
		return model.ValidateRoleName(name)
	case model.BindPolicy:
		b.Policies = append(b.Policies, model.ACLLink{Name: name})
		return model.ValidatePolicyName(name)
	case model.BindTemplatedPolicy:
		policy := model.TemplatedPolicy{TemplateName: name}
		if variable != "" {
			policy.TemplateVariables = &model.TemplateVariables{Name: variable}
		}
		b.TemplatedPolicies = append(b.TemplatedPolicies, policy)
		_, err := acl.FillTemplate(policy)
		return err
	}
	return fmt.Errorf("unknown BindType %.40q: use service, node, role, policy or templated-policy", rule.BindType)
}
