package cli

import (
	"strings"

	"github.com/hashicorp/consul/api"
)

func aclBindingRuleCommands() []Command {
	return []Command{
		{Name: "acl binding-rule", Synopsis: "Manage what a login is granted", Example: "legate acl binding-rule list"},
		{
			Name: "acl binding-rule create", Synopsis: "Make a binding rule", Setup: aclBindingRuleCreate,
			Example: `legate acl binding-rule create -method ci -bind-type service -bind-name '${value.job}' -selector 'value.team == "web"'`,
		},
		{
			Name: "acl binding-rule update", Synopsis: "Change a binding rule", Setup: aclBindingRuleUpdate,
			Help: "What no flag names stays as it is.", Example: "legate acl binding-rule update -id 43cb72df -bind-type role -bind-name ops",
		},
		{Name: "acl binding-rule read", Synopsis: "Show a binding rule", Setup: aclBindingRuleRead, Example: "legate acl binding-rule read -id 43cb72df"},
		{Name: "acl binding-rule delete", Synopsis: "Delete a binding rule", Setup: aclBindingRuleDelete, Example: "legate acl binding-rule delete -id 43cb72df"},
		{Name: "acl binding-rule list", Synopsis: "List the binding rules", Setup: aclBindingRuleList, Example: "legate acl binding-rule list -method ci"},
	}
}

// bindingRuleFlags declares what create and update share, and returns what puts the given flags into a rule.
func bindingRuleFlags(f *Flags) func(*api.ACLBindingRule) error {
	description := f.String("description", "", "A `text` that says what the rule is for.")
	selector := f.String("selector", "", "An `expression` that a login's attributes must match. Default: every login.")
	bindType := f.String("bind-type", "", "The `kind` of thing to grant: service (the default), node, role, policy or templated-policy.")
	bindName := f.String("bind-name", "", "Its `name`, in which ${...} stands for an attribute.")
	variables := f.Pairs("bind-vars", "A templated policy's variable, as `name=VALUE`.")
	return func(rule *api.ACLBindingRule) error {
		setIfGiven(f, "description", &rule.Description, *description)
		setIfGiven(f, "selector", &rule.Selector, *selector)
		setIfGiven(f, "bind-type", &rule.BindType, api.BindingRuleBindType(*bindType))
		setIfGiven(f, "bind-name", &rule.BindName, *bindName)
		if rule.BindType != api.BindingRuleBindTypeTemplatedPolicy {
			rule.BindVars = nil
		}
		for key, value := range variables {
			if !strings.EqualFold(key, "name") {
				return Usagef("Unknown variable %q in -bind-vars: write name=VALUE", key)
			}
			rule.BindVars = &api.ACLTemplatedPolicyVariables{Name: value}
		}
		if rule.BindName == "" {
			return Usagef("Missing required '-bind-name' flag")
		}
		return nil
	}
}

func (o *aclOutput) bindingRule(r *api.ACLBindingRule, listed bool) *sheet {
	s := newSheet(13, titleIf(listed, r.ID))
	if !listed {
		s.field("ID", r.ID)
	}
	s.field("AuthMethod", r.AuthMethod)
	s.field("Description", r.Description)
	s.field("BindType", string(r.BindType))
	s.field("BindName", r.BindName)
	if r.BindVars != nil {
		s.field("BindVars", "name="+r.BindVars.Name)
	}
	s.field("Selector", r.Selector)
	o.indexes(s, nil, r.CreateIndex, r.ModifyIndex)
	return s
}

// bindingRuleAction declares -id, which it requires, and hands run the rule that it names.
func bindingRuleAction(f *Flags, run func(aclCall, *api.ACLBindingRule) error) Action {
	prefix := f.String("id", "", "The rule's `ID`, or a unique start of it. Required.")
	return aclAction(f, func(call aclCall) error {
		if *prefix == "" {
			return Usagef("Must specify the -id parameter")
		}
		id, err := completeID("binding rule", *prefix,
			func() ([]*api.ACLBindingRule, *api.QueryMeta, error) { return call.BindingRuleList("", call.read) },
			func(r *api.ACLBindingRule) string { return r.ID })
		if err != nil {
			return err
		}
		rule, _, err := call.BindingRuleRead(id, call.read)
		switch {
		case err != nil:
			return Failf(1, "Error reading binding rule %q: %v", id, err)
		case rule == nil:
			return Failf(1, "Binding rule not found with ID %q", id)
		}
		return run(call, rule)
	})
}

func aclBindingRuleCreate(f *Flags) Action {
	rule := api.ACLBindingRule{BindType: api.BindingRuleBindTypeService}
	f.StringVar(&rule.AuthMethod, "method", "", "The auth method's `name`. Required.")
	fill, output := bindingRuleFlags(f), newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		if rule.AuthMethod == "" {
			return Usagef("Missing required '-method' flag")
		}
		if err := fill(&rule); err != nil {
			return err
		}
		made, _, err := call.BindingRuleCreate(&rule, call.write)
		if err != nil {
			return Failf(1, "Failed to create new binding rule: %v", err)
		}
		return output.one(call.Console, made, output.bindingRule(made, false))
	})
}

func aclBindingRuleUpdate(f *Flags) Action {
	noMerge, fill, output := declareNoMerge(f), bindingRuleFlags(f), newACLOutput(f)
	return bindingRuleAction(f, func(call aclCall, rule *api.ACLBindingRule) error {
		if *noMerge {
			rule = &api.ACLBindingRule{ID: rule.ID, AuthMethod: rule.AuthMethod, BindType: api.BindingRuleBindTypeService}
		}
		if err := fill(rule); err != nil {
			return err
		}
		updated, _, err := call.BindingRuleUpdate(rule, call.write)
		if err != nil {
			return Failf(1, "Error updating binding rule %q: %v", rule.ID, err)
		}
		return output.one(call.Console, updated, output.bindingRule(updated, false))
	})
}

func aclBindingRuleRead(f *Flags) Action {
	output := newACLOutput(f)
	return bindingRuleAction(f, func(call aclCall, rule *api.ACLBindingRule) error {
		return output.one(call.Console, rule, output.bindingRule(rule, false))
	})
}

func aclBindingRuleDelete(f *Flags) Action {
	return bindingRuleAction(f, func(call aclCall, rule *api.ACLBindingRule) error {
		if _, err := call.BindingRuleDelete(rule.ID, call.write); err != nil {
			return Failf(1, "Error deleting binding rule %q: %v", rule.ID, err)
		}
		call.Printf("Binding rule %q deleted successfully\n", rule.ID)
		return nil
	})
}

func aclBindingRuleList(f *Flags) Action {
	method := f.String("method", "", "List only the rules of the auth method with this `name`.")
	output := newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		rules, _, err := call.BindingRuleList(*method, call.read)
		if err != nil {
			return Failf(1, "Failed to retrieve the binding rule list: %v", err)
		}
		return aclList(call.Console, output, rules, func(r *api.ACLBindingRule) *sheet { return output.bindingRule(r, true) })
	})
}
