package migrate

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
)

// ownToken is a token that the import runs with, and all that its rights come from.
type ownToken struct {
	accessor, secret string
	roles            []string // names in lower case
	policies         []*api.ACLLink
}

// identify returns the token that requests to s run with. aclsOn is false if s has no ACLs.
func identify(ctx context.Context, s side) (own ownToken, aclsOn bool, err error) {
	token, err := get[api.ACLToken](ctx, s, "/v1/acl/token/self", "")
	switch status := statusOf(err); {
	case status == http.StatusUnauthorized:
		return own, false, nil
	case status == http.StatusForbidden:
		return own, true, fmt.Errorf("%s has ACLs on, and does not know the token: give a management token (-from-token for the source, -token for the destination)", s.name)
	case err != nil:
		return own, true, err
	}
	own = ownToken{accessor: token.AccessorID, secret: token.SecretID, policies: token.Policies}
	for _, link := range token.Roles {
		role, err := get[api.ACLRole](ctx, s, "/v1/acl/role/"+link.ID, "")
		if err != nil && !isRefusal(err) {
			return own, true, err
		}
		own.roles, own.policies = append(own.roles, strings.ToLower(link.Name)), append(own.policies, role.Policies...)
	}
	return own, true, nil
}

func (o ownToken) hasPolicy(name string) bool {
	return slices.ContainsFunc(o.policies, func(p *api.ACLLink) bool { return strings.EqualFold(p.Name, name) })
}

// checkSight reports each kind of which the source may hide some. Consul leaves
// out of a list what a token may not read, and older versions do not say so.
func (m *importer) checkSight(ctx context.Context, token ownToken) error {
	var policies [][]acl.Rule
	for _, link := range token.policies {
		policy, err := get[api.ACLPolicy](ctx, m.from, "/v1/acl/policy/"+link.ID, "")
		if err != nil && !isRefusal(err) {
			return err
		}
		if parsed, err := acl.Parse(policy.Rules); err == nil {
			policies = append(policies, parsed.Rules)
		}
	}
	rights := acl.Compile(false, policies...).For(token.accessor)
	for _, resource := range []acl.Resource{acl.Key, acl.Node, acl.Service, acl.Intention, acl.Query} {
		if !rights.Allows(resource.ReadAll()) {
			m.problem("source token", token.accessor, cannot("it is not shown to have %s, so some may be hidden: give -from-token a management token", resource.ReadAll()))
		}
	}
	return nil
}

// aclSteps returns the steps that copy the ACL system, if there is one.
func (m *importer) aclSteps(ctx context.Context) ([]step, error) {
	source, sourceHasACLs, err := identify(ctx, m.from)
	if err != nil {
		return nil, err
	}
	var hasACLs bool
	if m.own, hasACLs, err = identify(ctx, m.to); err != nil {
		return nil, err
	}
	if !sourceHasACLs {
		m.note("the source has ACLs off, so there are no tokens or policies to copy")
		return nil, nil
	}
	if !hasACLs {
		// Going on would put guarded data where anyone can read it.
		return nil, fmt.Errorf("the source has ACLs on and the destination has them off: set acl.enabled on the Legate servers, and give -token a management token")
	}
	return []step{
		copying(m, m.policies()), copying(m, m.roles()), copying(m, m.authMethods()), copying(m, m.bindingRules()), copying(m, m.tokens()),
	}, m.checkSight(ctx, source)
}

func isBuiltIn(policyID string) bool {
	return policyID == model.ManagementPolicyID || policyID == model.ReadOnlyPolicyID
}

var errOwnRights = cannot("the token that this import runs with depends on it, so it is never overwritten: run with another token, or change it by hand")
