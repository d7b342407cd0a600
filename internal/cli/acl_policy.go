package cli

import (
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
)

func aclPolicyCommands() []Command {
	return []Command{
		{Name: "acl policy", Synopsis: "Manage policies", Example: "legate acl policy list"},
		{Name: "acl policy create", Synopsis: "Make a policy", Setup: aclPolicyCreate, Example: "legate acl policy create -name web -rules @web.hcl"},
		{
			Name: "acl policy update", Synopsis: "Change a policy", Setup: aclPolicyUpdate,
			Help:    "What no flag names stays as it is. To rename a policy, give its -id and the new -name.",
			Example: "legate acl policy update -name web -rules @web.hcl",
		},
		{Name: "acl policy read", Synopsis: "Show a policy", Setup: aclPolicyRead, Example: "legate acl policy read -name web"},
		{Name: "acl policy delete", Synopsis: "Delete a policy", Setup: aclPolicyDelete, Example: "legate acl policy delete -name web"},
		{Name: "acl policy list", Synopsis: "List the policies", Setup: aclPolicyList, Example: "legate acl policy list"},
	}
}

func (call aclCall) policyID(prefix string) (string, error) {
	if prefix == "global-management" || prefix == "builtin/global-read-only" {
		policy, err := call.findPolicy(aclChoice{name: prefix})
		if err != nil {
			return "", err
		}
		return policy.ID, nil
	}
	return completeID("policy", prefix,
		func() ([]*api.ACLPolicyListEntry, *api.QueryMeta, error) { return call.PolicyList(call.read) },
		func(p *api.ACLPolicyListEntry) string { return p.ID })
}

// aclChoice names a policy or a role.
type aclChoice struct{ id, name string }

func declareChoice(f *Flags, kind string) *aclChoice {
	choice := new(aclChoice)
	f.StringVar(&choice.id, "id", "", "The "+kind+"'s `ID`, or a unique start of it.")
	f.StringVar(&choice.name, "name", "", "The "+kind+"'s `name`.")
	return choice
}

// aclReader is one of the client's calls that read an object by a key.
type aclReader[T any] func(string, *api.QueryOptions) (*T, *api.QueryMeta, error)

// findChosen reads the object that choice names, by its ID if it gives both.
func findChosen[T any](call aclCall, kind string, choice aclChoice, complete func(string) (string, error), byID, byName aclReader[T]) (object *T, err error) {
	key, read := choice.name, byName
	switch {
	case choice.id != "":
		if key, err = complete(choice.id); err != nil {
			return nil, err
		}
		read = byID
	case choice.name == "":
		return nil, Usagef("Must specify either the -id or -name parameters")
	}
	if object, _, err = read(key, call.read); err != nil {
		return nil, Failf(1, "Error reading %s %q: %v", kind, key, err)
	}
	if object == nil {
		return nil, Failf(1, "Error reading %s %q: not found", kind, key)
	}
	return object, nil
}

func (call aclCall) findPolicy(choice aclChoice) (*api.ACLPolicy, error) {
	return findChosen(call, "policy", choice, call.policyID, call.PolicyRead, call.PolicyReadByName)
}

// policyFlags declares what create and update share, and returns what puts the given flags into a policy.
func policyFlags(f *Flags) func(*Console, *api.ACLPolicy) error {
	description := f.String("description", "", "A `text` that says what the policy is for.")
	rules := f.String("rules", "", "The `rules` in HCL or JSON, @FILE, or - for standard input.")
	datacenters := f.Strings("valid-datacenter", "A `datacenter` in which the policy counts. Default: all.")
	return func(c *Console, policy *api.ACLPolicy) (err error) {
		setIfGiven(f, "description", &policy.Description, *description)
		setIfGiven(f, "valid-datacenter", &policy.Datacenters, *datacenters)
		if !f.IsSet("rules") {
			return nil
		}
		if policy.Rules, err = textIn(c.Data(*rules)); err != nil {
			return Failf(1, "Error loading rules: %v", err)
		}
		// A failed export or pipe must not wipe a policy, and its denies with it.
		if strings.TrimSpace(policy.Rules) == "" && strings.TrimSpace(*rules) != "" {
			return Failf(1, `Error loading rules: %s is empty; for a policy with no rules, give -rules=""`, *rules)
		}
		// The servers have the last word on errors, but the client has no way to return their warnings.
		parsed, _ := acl.Parse(policy.Rules)
		for _, warning := range parsed.Warnings {
			c.Warnf("Warning: %s", warning)
		}
		return nil
	}
}

func aclPolicyCreate(f *Flags) Action {
	var policy api.ACLPolicy
	f.StringVar(&policy.Name, "name", "", "The policy's `name`. Required.")
	fill, output := policyFlags(f), newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		if policy.Name == "" {
			return Usagef("Missing required '-name' flag")
		}
		if err := fill(call.Console, &policy); err != nil {
			return err
		}
		made, _, err := call.PolicyCreate(&policy, call.write)
		if err != nil {
			return Failf(1, "Failed to create new policy: %v", err)
		}
		return output.one(call.Console, made, output.policy(made, false))
	})
}

func declareNoMerge(f *Flags) *bool {
	return f.Bool("no-merge", false, "Clear whatever the other flags do not set.")
}

func aclPolicyUpdate(f *Flags) Action {
	choice, noMerge := declareChoice(f, "policy"), declareNoMerge(f)
	fill, output := policyFlags(f), newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		policy, err := call.findPolicy(*choice)
		if err != nil {
			return err
		}
		if *noMerge {
			policy = &api.ACLPolicy{ID: policy.ID, Name: policy.Name}
		}
		setIfGiven(f, "name", &policy.Name, choice.name)
		if err := fill(call.Console, policy); err != nil {
			return err
		}
		updated, _, err := call.PolicyUpdate(policy, call.write)
		if err != nil {
			return Failf(1, "Error updating policy %q: %v", policy.ID, err)
		}
		return output.one(call.Console, updated, output.policy(updated, false))
	})
}

func aclPolicyRead(f *Flags) Action {
	choice, output := declareChoice(f, "policy"), newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		policy, err := call.findPolicy(*choice)
		if err != nil {
			return err
		}
		return output.one(call.Console, policy, output.policy(policy, false))
	})
}

func aclPolicyDelete(f *Flags) Action {
	choice := declareChoice(f, "policy")
	return aclAction(f, func(call aclCall) error {
		policy, err := call.findPolicy(*choice)
		if err != nil {
			return err
		}
		if _, err := call.PolicyDelete(policy.ID, call.write); err != nil {
			return Failf(1, "Error deleting policy %q: %v", policy.ID, err)
		}
		call.Printf("Policy %q deleted successfully\n", policy.ID)
		return nil
	})
}

func aclPolicyList(f *Flags) Action {
	output := newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		policies, _, err := call.PolicyList(call.read)
		if err != nil {
			return Failf(1, "Failed to retrieve the policy list: %v", err)
		}
		return aclList(call.Console, output, policies, func(p *api.ACLPolicyListEntry) *sheet {
			return output.policy(&api.ACLPolicy{
				ID: p.ID, Name: p.Name, Description: p.Description, Datacenters: p.Datacenters,
				Hash: p.Hash, CreateIndex: p.CreateIndex, ModifyIndex: p.ModifyIndex,
			}, true)
		})
	})
}
