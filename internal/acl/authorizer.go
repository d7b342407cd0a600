package acl

import (
	"fmt"

	"github.com/legate-mesh/legate/internal/model"
)

// Rule grants or denies one name, or every name with a prefix.
type Rule struct {
	Resource Resource
	Name     string // empty for a cluster-wide resource
	Prefix   bool
	Level    Level
	// Intentions, in a Service rule, is the level on intentions toward that
	// service. If no merged rule sets it, it is Read unless the service is denied.
	Intentions Level
}

// Rights is a set of merged rules with the default for what they leave open.
// It is immutable, so tokens with the same rules can share one.
type Rights struct {
	tables       [resourceCount]table
	defaultAllow bool
}

// Compile merges the rules of several policies. Where two name the same thing,
// deny beats write, write beats list and list beats read.
func Compile(defaultAllow bool, policies ...[]Rule) *Rights {
	type target struct {
		resource Resource
		name     string
		prefix   bool
	}
	merged := make(map[target]Level)
	raise := func(t target, level Level) {
		if level > merged[t] {
			merged[t] = level
		}
	}
	for _, rules := range policies {
		for _, rule := range rules {
			if !rule.Resource.named() {
				raise(target{rule.Resource, "", true}, rule.Level)
				continue
			}
			raise(target{rule.Resource, rule.Name, rule.Prefix}, rule.Level)
			if rule.Resource == Service {
				raise(target{Intention, rule.Name, rule.Prefix}, rule.Intentions)
			}
		}
	}

	rights := &Rights{defaultAllow: defaultAllow}
	imply := func(t target, level Level) {
		if merged[t] == noRule {
			rights.tables[t.resource].add(t.name, t.prefix, level)
		}
	}
	for t, level := range merged {
		rights.tables[t.resource].add(t.name, t.prefix, level)
		switch {
		case t.resource == Service && level == Deny:
			imply(target{Intention, t.name, t.prefix}, Deny)
		case t.resource == Service:
			imply(target{Intention, t.name, t.prefix}, Read)
		case t.resource == Operator:
			imply(target{Mesh, "", true}, level)
			imply(target{Peering, "", true}, level)
		}
	}
	for i := range rights.tables {
		rights.tables[i].seal()
	}
	return rights
}

// For returns the Authorizer of the token with the given accessor ID.
func (r *Rights) For(accessor string) *Authorizer { return &Authorizer{rights: r, accessor: accessor} }

// Authorizer answers for one token. It is immutable.
type Authorizer struct {
	rights   *Rights // nil allows everything
	accessor string
	ceiling  *Authorizer // if set, it must allow a permission too
}

// Within returns an Authorizer that allows only what both a and ceiling do.
func (a *Authorizer) Within(ceiling *Authorizer) *Authorizer {
	return &Authorizer{rights: a.rights, accessor: a.accessor, ceiling: ceiling}
}

var allowAll = &Authorizer{}

// AllowAll returns the Authorizer that applies with ACLs off.
func AllowAll() *Authorizer { return allowAll }

// Accessor returns the token's accessor ID, which is safe to log. It is empty with ACLs off.
func (a *Authorizer) Accessor() string { return a.accessor }

// Anonymous reports whether the request came with no token.
func (a *Authorizer) Anonymous() bool { return a.accessor == model.AnonymousAccessor }

// Allows reports whether the token has p.
func (a *Authorizer) Allows(p Permission) bool {
	if a.ceiling != nil && !a.ceiling.Allows(p) {
		return false
	}
	if a.rights == nil {
		return true
	}
	// A default of allow must not let anyone make themselves a token.
	open := a.rights.defaultAllow && p.resource != ACL
	rules := &a.rights.tables[p.resource]
	switch p.extent {
	case everyName:
		return rules.grantsEvery(p.name, p.level, open)
	case someName:
		return rules.grantsSome(p.level, open)
	default:
		return decide(rules.level(p.name), p.level, open)
	}
}

// Require returns nil if the token has every permission. Otherwise it returns
// an error of model.KindDenied that wraps a *Denial for the first it lacks.
func (a *Authorizer) Require(permissions ...Permission) error {
	for _, p := range permissions {
		if !a.Allows(p) {
			return model.Denied("%w", &Denial{Accessor: a.accessor, Permission: p})
		}
	}
	return nil
}

// Denial says which token lacked which permission.
type Denial struct {
	Accessor   string
	Permission Permission
}

func (d *Denial) Error() string {
	if d.Accessor == model.AnonymousAccessor {
		return fmt.Sprintf("Permission denied: anonymous token lacks permission %s. "+
			"The anonymous token is used implicitly when a request does not specify a token.", d.Permission)
	}
	return fmt.Sprintf("Permission denied: token with AccessorID '%s' lacks permission %s", d.Accessor, d.Permission)
}
