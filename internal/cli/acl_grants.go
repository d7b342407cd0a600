package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/document"
)

// aclGrants points at the lists of a token or a role.
type aclGrants struct {
	policies, roles *[]*api.ACLLink
	services        *[]*api.ACLServiceIdentity
	nodes           *[]*api.ACLNodeIdentity
	templated       *[]*api.ACLTemplatedPolicy
}

func tokenGrants(t *api.ACLToken) aclGrants {
	return aclGrants{&t.Policies, &t.Roles, &t.ServiceIdentities, &t.NodeIdentities, &t.TemplatedPolicies}
}

func roleGrants(r *api.ACLRole) aclGrants {
	return aclGrants{&r.Policies, new([]*api.ACLLink), &r.ServiceIdentities, &r.NodeIdentities, &r.TemplatedPolicies}
}

func (g aclGrants) empty() bool {
	return len(*g.policies)+len(*g.roles)+len(*g.services)+len(*g.nodes)+len(*g.templated) == 0
}

// add appends more's grants. The servers drop the repeats.
func (g aclGrants) add(more aclGrants) {
	*g.policies = append(*g.policies, *more.policies...)
	*g.roles = append(*g.roles, *more.roles...)
	*g.services = append(*g.services, *more.services...)
	*g.nodes = append(*g.nodes, *more.nodes...)
	*g.templated = append(*g.templated, *more.templated...)
}

// grantFlags are the flags that name what a token or a role is granted.
type grantFlags struct {
	policyIDs, policyNames, roleIDs, roleNames, services, nodes *[]string

	template, templateFile *string
	variables              *[]string
}

// grantFlagStyle says how one command spells a set of grantFlags.
type grantFlagStyle struct {
	prefix         string // of the flags for links and identities
	templatePrefix string
	verb           string // starts each flag's help
	roles          bool
	variables      *[]string // of -var, which a command's sets share
}

func declareVariables(f *Flags) *[]string {
	return f.Strings("var", "A template's variable, as `name:VALUE`.")
}

func (s grantFlagStyle) declare(f *Flags) *grantFlags {
	g := &grantFlags{
		policyIDs:    f.Strings(s.prefix+"policy-id", s.verb+" the policy with this `ID`, or a unique start of it."),
		policyNames:  f.Strings(s.prefix+"policy-name", s.verb+" the policy with this `name`."),
		services:     f.Strings(s.prefix+"service-identity", s.verb+" the identity `SERVICE[:DC,...]`."),
		nodes:        f.Strings(s.prefix+"node-identity", s.verb+" the identity `NODE:DC`."),
		template:     f.String(s.templatePrefix+"templated-policy", "", s.verb+" the template with this `name`, filled by -var."),
		templateFile: f.String(s.templatePrefix+"templated-policy-file", "", s.verb+" the templated policies in this HCL or JSON `file`."),
		variables:    s.variables, roleIDs: new([]string), roleNames: new([]string),
	}
	if s.roles {
		g.roleIDs = f.Strings(s.prefix+"role-id", s.verb+" the role with this `ID`, or a unique start of it.")
		g.roleNames = f.Strings(s.prefix+"role-name", s.verb+" the role with this `name`.")
	}
	return g
}

// grants returns what the flags name.
func (g *grantFlags) grants(call aclCall) (given aclGrants, err error) {
	given = tokenGrants(new(api.ACLToken))
	if *given.policies, err = linksTo(*g.policyNames, *g.policyIDs, call.policyID); err != nil {
		return given, err
	}
	if *given.roles, err = linksTo(*g.roleNames, *g.roleIDs, call.roleID); err != nil {
		return given, err
	}
	for _, text := range *g.services {
		name, datacenters, _ := strings.Cut(text, ":")
		*given.services = append(*given.services, &api.ACLServiceIdentity{
			ServiceName: name, Datacenters: strings.FieldsFunc(datacenters, func(r rune) bool { return r == ',' }),
		})
	}
	for _, text := range *g.nodes {
		name, datacenter, _ := strings.Cut(text, ":")
		if datacenter == "" {
			return given, Usagef("Malformed -node-identity argument %q: write NODE:DATACENTER", text)
		}
		*given.nodes = append(*given.nodes, &api.ACLNodeIdentity{NodeName: name, Datacenter: datacenter})
	}
	*given.templated, err = templatedPolicies(*g.template, *g.templateFile, *g.variables)
	return given, err
}

func linksTo(names, ids []string, complete func(string) (string, error)) ([]*api.ACLLink, error) {
	var links []*api.ACLLink
	for _, name := range names {
		links = append(links, &api.ACLLink{Name: name})
	}
	for _, prefix := range ids {
		id, err := complete(prefix)
		if err != nil {
			return nil, err
		}
		links = append(links, &api.ACLLink{ID: id})
	}
	return links, nil
}

// templatedPolicies returns the template called name with its variables, and those in file.
func templatedPolicies(name, file string, variables []string) ([]*api.ACLTemplatedPolicy, error) {
	var policies []*api.ACLTemplatedPolicy
	if name != "" {
		policy := &api.ACLTemplatedPolicy{TemplateName: name}
		for _, variable := range variables {
			key, value, _ := strings.Cut(variable, ":")
			if !strings.EqualFold(key, "name") || value == "" {
				return nil, Usagef("Malformed -var %q: write name:VALUE", variable)
			}
			policy.TemplateVariables = &api.ACLTemplatedPolicyVariables{Name: value}
		}
		policies = append(policies, policy)
	}
	if file == "" {
		return policies, nil
	}
	inFile, err := readTemplatedPolicies(file)
	if err != nil {
		return nil, fmt.Errorf("reading templated policies: %w", err)
	}
	return append(policies, inFile...), nil
}

// readTemplatedPolicies reads blocks such as `TemplatedPolicy "builtin/service" { Name = "web" }`.
func readTemplatedPolicies(path string) ([]*api.ACLTemplatedPolicy, error) {
	root, err := document.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file struct {
		Templates map[string][]api.ACLTemplatedPolicyVariables `key:"TemplatedPolicy,TemplatedPolicies"`
	}
	if err := document.Decode(root, &file); err != nil {
		return nil, document.InFile(path, err)
	}
	var policies []*api.ACLTemplatedPolicy
	for _, name := range slices.Sorted(maps.Keys(file.Templates)) {
		if len(file.Templates[name]) == 0 {
			policies = append(policies, &api.ACLTemplatedPolicy{TemplateName: name})
		}
		for _, variables := range file.Templates[name] {
			policy := &api.ACLTemplatedPolicy{TemplateName: name}
			if variables.Name != "" {
				policy.TemplateVariables = &variables
			}
			policies = append(policies, policy)
		}
	}
	if len(policies) == 0 {
		return nil, document.InFile(path, errors.New("it has no TemplatedPolicy block"))
	}
	return policies, nil
}
