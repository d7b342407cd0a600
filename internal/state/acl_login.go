package state

import (
	"slices"

	"github.com/legate-mesh/legate/internal/model"
)

// AuthMethod returns the auth method of that name, in any letter case, or nil.
func (v *View) AuthMethod(name string) *model.AuthMethod { return v.authMethods.get(fold(name)) }

// AuthMethods returns every auth method, by name.
func (v *View) AuthMethods() []*model.AuthMethod { return v.authMethods.list("") }

// BindingRule returns the binding rule with that ID, or nil.
func (v *View) BindingRule(id string) *model.BindingRule { return v.bindingRules.get(fold(id)) }

// BindingRules returns, by ID, the rules of one auth method, or of all if method is empty.
func (v *View) BindingRules(method string) []*model.BindingRule {
	return slices.DeleteFunc(v.bindingRules.list(""), func(rule *model.BindingRule) bool {
		return method != "" && fold(rule.AuthMethod) != fold(method)
	})
}

// PutAuthMethod stores an auth method. One that exists keeps its type.
type PutAuthMethod struct{ Method *model.AuthMethod }

func (*PutAuthMethod) name() string { return "acl.auth-method.put" }

func (c *PutAuthMethod) apply(tx *txn) error {
	method := c.Method
	var previous model.Indexes
	if old := tx.AuthMethod(method.Name); old != nil {
		if old.Type != method.Type {
			return model.Invalid("the Type field of an Auth Method is immutable: %q is of type %s; delete it first, which ends its tokens", old.Name, old.Type)
		}
		previous = old.Indexes
	}
	method.Indexes = tx.stamp(previous)
	tx.authMethods.put(tx, fold(method.Name), method)
	tx.touch(AuthMethodsTopic)
	return nil
}

// DeleteAuthMethod removes an auth method, if it is there, with its binding rules and its tokens.
type DeleteAuthMethod struct{ Name string }

func (*DeleteAuthMethod) name() string { return "acl.auth-method.delete" }

func (c *DeleteAuthMethod) apply(tx *txn) error {
	if tx.AuthMethod(c.Name) == nil {
		return nil
	}
	for _, rule := range tx.BindingRules(c.Name) {
		tx.bindingRules.remove(tx, rule.ID)
	}
	for _, digest := range tx.linkedDigests(LinkAuthMethod, c.Name) {
		tx.removeToken(digest)
	}
	tx.authMethods.remove(tx, fold(c.Name))
	tx.touch(AuthMethodsTopic, BindingRulesTopic)
	return nil
}

// PutBindingRule stores a new binding rule, or with Update replaces one.
type PutBindingRule struct {
	Rule   *model.BindingRule
	Update bool
}

func (*PutBindingRule) name() string { return "acl.binding-rule.put" }

func (c *PutBindingRule) apply(tx *txn) error {
	rule := c.Rule
	rule.ID = fold(rule.ID)
	var previous model.Indexes
	switch old := tx.BindingRule(rule.ID); {
	case tx.AuthMethod(rule.AuthMethod) == nil:
		return model.Refused("cannot find auth method with name %q: create it first", rule.AuthMethod)
	case old == nil && c.Update:
		return model.NotFound("Cannot find binding rule %q", rule.ID)
	case old != nil && fold(old.AuthMethod) != fold(rule.AuthMethod):
		return model.Invalid("the AuthMethod field of a Binding Rule is immutable: make a new rule")
	case old != nil:
		previous = old.Indexes
	}
	rule.Indexes = tx.stamp(previous)
	tx.bindingRules.put(tx, rule.ID, rule)
	tx.touch(BindingRulesTopic)
	return nil
}

// DeleteBindingRule removes a binding rule, if it is there. Tokens that it shaped stay as they are.
type DeleteBindingRule struct{ ID string }

func (*DeleteBindingRule) name() string { return "acl.binding-rule.delete" }

func (c *DeleteBindingRule) apply(tx *txn) error {
	if rule := tx.BindingRule(c.ID); rule != nil {
		tx.bindingRules.remove(tx, rule.ID)
		tx.touch(BindingRulesTopic)
	}
	return nil
}
