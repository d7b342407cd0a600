package model

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	plainACLName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	policyName   = regexp.MustCompile(`^[A-Za-z0-9_-]+(/[A-Za-z0-9_-]*)?$`)
	identityName = regexp.MustCompile(`^[a-z0-9]([a-z0-9_-]*[a-z0-9])?$`)
	hostName     = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$`)
)

// MinTokenTTL is the shortest life that a token may be given.
const MinTokenTTL = time.Second

// maxGrants bounds each list of a token or role, and so the work of resolving it.
const maxGrants = 1024

// ValidatePolicyName checks the form of a policy's name.
func ValidatePolicyName(name string) error {
	if len(name) > 128 || !policyName.MatchString(name) {
		return Invalid("Invalid Policy: invalid Name %.140q: use 1 to 128 letters, digits, '-' and '_', with at most one '/'", name)
	}
	return nil
}

// ValidateRoleName checks the form of a role's name.
func ValidateRoleName(name string) error {
	if len(name) > 256 || !plainACLName.MatchString(name) {
		return Invalid("Invalid Role: invalid Name %.270q: use 1 to 256 letters, digits, '-' and '_'", name)
	}
	return nil
}

// ValidateServiceIdentity checks the name in a service identity.
func ValidateServiceIdentity(name string) error {
	if len(name) > 256 || !identityName.MatchString(name) {
		return Invalid("Service identity %.270q has an invalid name: use 1 to 256 lowercase letters, digits, '-' and '_', with a letter or digit at each end", name)
	}
	return nil
}

// ValidateNodeIdentity checks the name in a node identity.
func ValidateNodeIdentity(name string) error {
	if len(name) > 256 || !hostName.MatchString(name) {
		return Invalid("Node identity %.270q has an invalid name: use 1 to 256 letters, digits, '.', '-' and '_', with a letter or digit at each end", name)
	}
	return nil
}

// ValidateTokenID checks an accessor or secret that a caller chose. field names which.
func ValidateTokenID(field, id string) error {
	switch {
	case !IsID(id):
		return Invalid("Invalid Token: %s is not a valid UUID: give one, or leave it out to have one made", field)
	case strings.HasPrefix(id, "00000000-0000-0000-0000-0000000000"):
		return Invalid("Invalid Token: %s is in the range that is reserved for built-in objects", field)
	}
	return nil
}

// Validate checks the identities. Package acl checks the templated policies,
// and the state checks the links.
func (g *Grants) Validate() error {
	if max(len(g.Policies), len(g.ServiceIdentities), len(g.NodeIdentities), len(g.TemplatedPolicies)) > maxGrants {
		return Invalid("too many policies or identities: the fixed limit is %d of each kind; use a prefix rule instead", maxGrants)
	}
	for _, identity := range g.ServiceIdentities {
		if err := ValidateServiceIdentity(identity.ServiceName); err != nil {
			return err
		}
	}
	for _, identity := range g.NodeIdentities {
		if err := ValidateNodeIdentity(identity.NodeName); err != nil {
			return err
		}
		if identity.Datacenter == "" {
			return Invalid("Node identity %q is missing its Datacenter", identity.NodeName)
		}
	}
	return nil
}

// Normalize drops repeated identities and templated policies, keeping their order.
func (g *Grants) Normalize() {
	g.ServiceIdentities = distinct(g.ServiceIdentities, func(s ServiceIdentity) string {
		return s.ServiceName + "\x00" + strings.Join(s.Datacenters, "\x00")
	})
	g.NodeIdentities = distinct(g.NodeIdentities, func(n NodeIdentity) string { return n.NodeName + "\x00" + n.Datacenter })
	g.TemplatedPolicies = distinct(g.TemplatedPolicies, func(t TemplatedPolicy) string {
		return t.TemplateName + "\x00" + t.Variable() + "\x00" + strings.Join(t.Datacenters, "\x00")
	})
}

// Variable returns the name that fills the template, or "".
func (t TemplatedPolicy) Variable() string {
	if t.TemplateVariables == nil {
		return ""
	}
	return t.TemplateVariables.Name
}

func distinct[T any](items []T, key func(T) string) []T {
	seen := make(map[string]bool, len(items))
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool {
		repeated := seen[key(item)]
		seen[key(item)] = true
		return repeated
	})
}

// Validate checks all of an auth method but its Config.
func (m *AuthMethod) Validate() error {
	switch {
	case len(m.Name) > 128 || !plainACLName.MatchString(m.Name):
		return Invalid("Invalid Auth Method: invalid Name %.140q: use 1 to 128 letters, digits, '-' and '_'", m.Name)
	case m.MaxTokenTTL != 0 && time.Duration(m.MaxTokenTTL) < MinTokenTTL:
		return Invalid("Invalid Auth Method: MaxTokenTTL %s cannot be less than %s", m.MaxTokenTTL, MinTokenTTL)
	case m.TokenLocality != "" && m.TokenLocality != "local" && m.TokenLocality != "global":
		return Invalid(`Invalid Auth Method: TokenLocality %.40q must be "local" or "global"`, m.TokenLocality)
	}
	return nil
}
