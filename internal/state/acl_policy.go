package state

import (
	"slices"

	"github.com/legate-mesh/legate/internal/model"
)

// Policy returns the policy with that ID, or nil.
func (v *View) Policy(id string) *model.Policy { return v.policies.get(fold(id)) }

// PolicyByName returns the policy of that name, in any letter case, or nil.
func (v *View) PolicyByName(name string) *model.Policy {
	return v.policies.get(v.policiesByName.get(fold(name)))
}

// Policies returns every policy, by ID.
func (v *View) Policies() []*model.Policy { return v.policies.list("") }

// Role returns the role with that ID, or nil.
func (v *View) Role(id string) *model.Role { return v.roles.get(fold(id)) }

// RoleByName returns the role of that name, in any letter case, or nil.
func (v *View) RoleByName(name string) *model.Role { return v.roles.get(v.rolesByName.get(fold(name))) }

// Roles returns every role, by ID.
func (v *View) Roles() []*model.Role { return v.roles.list("") }

// PolicyRoles returns the roles that have a policy, by ID.
func (v *View) PolicyRoles(policyID string) []*model.Role {
	return slices.DeleteFunc(v.Roles(), func(role *model.Role) bool {
		return !slices.ContainsFunc(role.Policies, func(link model.ACLLink) bool { return link.ID == fold(policyID) })
	})
}

// ShowRole is to a role what ShowToken is to a token.
func (v *View) ShowRole(role *model.Role) *model.Role {
	shown := *role
	shown.Policies = currentLinks(role.Policies, v.policyLink)
	return &shown
}

// linkFinder completes a link from its ID, or from its name if it has no ID.
type linkFinder func(model.ACLLink) (model.ACLLink, bool)

func (v *View) policyLink(link model.ACLLink) (model.ACLLink, bool) {
	policy := v.Policy(link.ID)
	if link.ID == "" {
		policy = v.PolicyByName(link.Name)
	}
	if policy == nil {
		return link, false
	}
	return model.ACLLink{ID: policy.ID, Name: policy.Name}, true
}

func (v *View) roleLink(link model.ACLLink) (model.ACLLink, bool) {
	role := v.Role(link.ID)
	if link.ID == "" {
		role = v.RoleByName(link.Name)
	}
	if role == nil {
		return link, false
	}
	return model.ACLLink{ID: role.ID, Name: role.Name}, true
}

// resolveLinks completes the links of a request and drops the repeats.
func resolveLinks(kind string, links []model.ACLLink, find linkFinder) ([]model.ACLLink, error) {
	var resolved []model.ACLLink
	seen := make(map[string]bool, len(links))
	for _, given := range links {
		link, ok := find(given)
		switch {
		case !ok && given.ID == "":
			return nil, model.Refused("No such ACL %s with name %.270q: create it first", kind, given.Name)
		case !ok:
			return nil, model.Refused("No such ACL %s with ID %.40q: create it first", kind, given.ID)
		case !seen[link.ID]:
			resolved, seen[link.ID] = append(resolved, link), true
		}
	}
	return resolved, nil
}

func currentLinks(links []model.ACLLink, find linkFinder) []model.ACLLink {
	var current []model.ACLLink
	for _, stored := range links {
		if link, ok := find(stored); ok {
			current = append(current, link)
		}
	}
	return current
}

func builtInPolicy(id string) bool {
	return id == model.ManagementPolicyID || id == model.ReadOnlyPolicyID
}

// PutPolicy stores a new policy, or with Update replaces one.
type PutPolicy struct {
	Policy *model.Policy
	Update bool
}

func (*PutPolicy) name() string { return "acl.policy.put" }

func (c *PutPolicy) apply(tx *txn) error {
	policy := c.Policy
	policy.ID = fold(policy.ID)
	old := tx.Policy(policy.ID)
	switch namesake := tx.PolicyByName(policy.Name); {
	case c.Update && old == nil:
		return model.NotFound("Cannot find policy %q", policy.ID)
	case namesake != nil && namesake != old:
		return model.Refused("Invalid Policy: A Policy with Name %q already exists", policy.Name)
	case old != nil && builtInPolicy(old.ID) && (policy.Rules != old.Rules || len(policy.Datacenters) > 0):
		return model.Invalid("Changing the Rules or Datacenters of the builtin %s policy is not permitted: make a policy of your own", old.Name)
	}
	tx.putPolicy(policy)
	return nil
}

func (tx *txn) putPolicy(policy *model.Policy) {
	var previous model.Indexes
	if old := tx.Policy(policy.ID); old != nil {
		previous = old.Indexes
		tx.policiesByName.remove(tx, fold(old.Name))
	}
	policy.Hash, policy.Indexes = nil, model.Indexes{}
	policy.Hash, policy.Indexes = contentHash(*policy), tx.stamp(previous)
	tx.policies.put(tx, policy.ID, policy)
	tx.policiesByName.put(tx, fold(policy.Name), policy.ID)
	tx.touchPolicy(policy.ID)
}

func (tx *txn) touchPolicy(id string) {
	tx.touch(PoliciesTopic)
	tx.touchLinkedTokens(LinkPolicy, id)
	for _, role := range tx.PolicyRoles(id) {
		tx.touchRole(role.ID)
	}
}

// DeletePolicy removes a policy, if it is there. Links to it then count for nothing.
type DeletePolicy struct{ ID string }

func (*DeletePolicy) name() string { return "acl.policy.delete" }

func (c *DeletePolicy) apply(tx *txn) error {
	policy := tx.Policy(c.ID)
	if policy == nil {
		return nil
	}
	if builtInPolicy(policy.ID) {
		return model.Invalid("Delete operation not permitted on the builtin %s policy", policy.Name)
	}
	tx.policies.remove(tx, policy.ID)
	tx.policiesByName.remove(tx, fold(policy.Name))
	tx.touchPolicy(policy.ID)
	return nil
}

// PutRole stores a new role, or with Update replaces one. Its links may be given by name.
type PutRole struct {
	Role   *model.Role
	Update bool
}

func (*PutRole) name() string { return "acl.role.put" }

func (c *PutRole) apply(tx *txn) (err error) {
	role := c.Role
	role.ID = fold(role.ID)
	old := tx.Role(role.ID)
	switch namesake := tx.RoleByName(role.Name); {
	case c.Update && old == nil:
		return model.NotFound("Cannot find role %q", role.ID)
	case namesake != nil && namesake != old:
		return model.Refused("Invalid Role: A Role with Name %q already exists", role.Name)
	}
	if role.Policies, err = resolveLinks("policy", role.Policies, tx.policyLink); err != nil {
		return err
	}
	var previous model.Indexes
	if old != nil {
		previous = old.Indexes
		tx.rolesByName.remove(tx, fold(old.Name))
	}
	role.Hash, role.Indexes = nil, model.Indexes{}
	role.Hash, role.Indexes = contentHash(*role), tx.stamp(previous)
	tx.roles.put(tx, role.ID, role)
	tx.rolesByName.put(tx, fold(role.Name), role.ID)
	tx.touchRole(role.ID)
	return nil
}

func (tx *txn) touchRole(id string) {
	tx.touch(RolesTopic)
	tx.touchLinkedTokens(LinkRole, id)
}

// DeleteRole removes a role, if it is there. Links to it then count for nothing.
type DeleteRole struct{ ID string }

func (*DeleteRole) name() string { return "acl.role.delete" }

func (c *DeleteRole) apply(tx *txn) error {
	if role := tx.Role(c.ID); role != nil {
		tx.roles.remove(tx, role.ID)
		tx.rolesByName.remove(tx, fold(role.Name))
		tx.touchRole(role.ID)
	}
	return nil
}
