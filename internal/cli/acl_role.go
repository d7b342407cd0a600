package cli

import "github.com/hashicorp/consul/api"

func aclRoleCommands() []Command {
	return []Command{
		{Name: "acl role", Synopsis: "Manage roles", Example: "legate acl role list"},
		{Name: "acl role create", Synopsis: "Make a role", Setup: aclRoleCreate, Example: "legate acl role create -name ops -policy-name metrics"},
		{
			Name: "acl role update", Synopsis: "Change a role", Setup: aclRoleUpdate,
			Help:    "Grants are added to the role's own, unless -no-merge is given. To rename a role, give its -id and the new -name.",
			Example: "legate acl role update -name ops -service-identity web",
		},
		{Name: "acl role read", Synopsis: "Show a role", Setup: aclRoleRead, Example: "legate acl role read -name ops"},
		{Name: "acl role delete", Synopsis: "Delete a role", Setup: aclRoleDelete, Example: "legate acl role delete -name ops"},
		{Name: "acl role list", Synopsis: "List the roles", Setup: aclRoleList, Example: "legate acl role list"},
	}
}

func (call aclCall) roleID(prefix string) (string, error) {
	return completeID("role", prefix,
		func() ([]*api.ACLRole, *api.QueryMeta, error) { return call.RoleList(call.read) },
		func(r *api.ACLRole) string { return r.ID })
}

func (call aclCall) findRole(choice aclChoice) (*api.ACLRole, error) {
	return findChosen(call, "role", choice, call.roleID, call.RoleRead, call.RoleReadByName)
}

func aclRoleCreate(f *Flags) Action {
	var role api.ACLRole
	f.StringVar(&role.Name, "name", "", "The role's `name`. Required.")
	f.StringVar(&role.Description, "description", "", "A `text` that says what the role is for.")
	flags := grantFlagStyle{verb: "Grant", variables: declareVariables(f)}.declare(f)
	output := newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		if role.Name == "" {
			return Usagef("Missing required '-name' flag")
		}
		given, err := flags.grants(call)
		if err != nil {
			return err
		}
		roleGrants(&role).add(given)
		made, _, err := call.RoleCreate(&role, call.write)
		if err != nil {
			return Failf(1, "Failed to create new role: %v", err)
		}
		return output.one(call.Console, made, output.role(made, false))
	})
}

func aclRoleUpdate(f *Flags) Action {
	choice, noMerge := declareChoice(f, "role"), declareNoMerge(f)
	description := f.String("description", "", "A `text` that says what the role is for.")
	variables := declareVariables(f)
	flags := grantFlagStyle{templatePrefix: "append-", verb: "Also grant", variables: variables}.declare(f)
	template := f.String("replace-templated-policy", "", "Grant the template with this `name`, filled by -var, in place of the others.")
	templateFile := f.String("replace-templated-policy-file", "", "Grant the templated policies in this `file`, in place of the others.")
	output := newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		given, err := flags.grants(call)
		if err != nil {
			return err
		}
		templated, err := templatedPolicies(*template, *templateFile, *variables)
		if err != nil {
			return err
		}
		role, err := call.findRole(*choice)
		if err != nil {
			return err
		}
		if *noMerge {
			role = &api.ACLRole{ID: role.ID, Name: role.Name}
		}
		setIfGiven(f, "name", &role.Name, choice.name)
		setIfGiven(f, "description", &role.Description, *description)
		replaceGrants(&role.TemplatedPolicies, templated, false)
		roleGrants(role).add(given)
		updated, _, err := call.RoleUpdate(role, call.write)
		if err != nil {
			return Failf(1, "Error updating role %q: %v", role.ID, err)
		}
		return output.one(call.Console, updated, output.role(updated, false))
	})
}

func aclRoleRead(f *Flags) Action {
	choice, output := declareChoice(f, "role"), newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		role, err := call.findRole(*choice)
		if err != nil {
			return err
		}
		return output.one(call.Console, role, output.role(role, false))
	})
}

func aclRoleDelete(f *Flags) Action {
	choice := declareChoice(f, "role")
	return aclAction(f, func(call aclCall) error {
		role, err := call.findRole(*choice)
		if err != nil {
			return err
		}
		if _, err := call.RoleDelete(role.ID, call.write); err != nil {
			return Failf(1, "Error deleting role %q: %v", role.ID, err)
		}
		call.Printf("Role %q deleted successfully\n", role.ID)
		return nil
	})
}

func aclRoleList(f *Flags) Action {
	output := newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		roles, _, err := call.RoleList(call.read)
		if err != nil {
			return Failf(1, "Failed to retrieve the role list: %v", err)
		}
		return aclList(call.Console, output, roles, func(r *api.ACLRole) *sheet { return output.role(r, true) })
	})
}
