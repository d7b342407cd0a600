package acl

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/legate-mesh/legate/internal/model"
)

// compiledSets bounds the distinct sets of rules that a Compiler remembers.
const compiledSets = 4096

// Compiler works out tokens' rights in one datacenter. Tokens with the same
// policies and identities share one Rights. It is safe for concurrent use.
type Compiler struct {
	datacenter   string
	defaultAllow bool
	compiled     *lru.Cache[[sha256.Size]byte, *Rights]
}

// NewCompiler returns a Compiler for a datacenter and its default policy.
func NewCompiler(datacenter string, defaultAllow bool) *Compiler {
	compiled, _ := lru.New[[sha256.Size]byte, *Rights](compiledSets) // fails only for a size below 1
	return &Compiler{datacenter: datacenter, defaultAllow: defaultAllow, compiled: compiled}
}

// Compile returns the Authorizer of a token, given its roles and the policies
// that it has itself or through them. It fails on a policy or a template that
// this version cannot read, because skipping one could drop a deny.
func (c *Compiler) Compile(token *model.Token, roles []*model.Role, policies []*model.Policy) (*Authorizer, error) {
	policies = slices.DeleteFunc(slices.Clone(policies), func(p *model.Policy) bool { return !c.appliesHere(p.Datacenters) })
	templated := c.templated(&token.Grants)
	for _, role := range roles {
		templated = append(templated, c.templated(&role.Grants)...)
	}
	key := fingerprint(policies, templated)
	if rights, ok := c.compiled.Get(key); ok {
		return rights.For(token.AccessorID), nil
	}

	var sets [][]Rule
	for _, policy := range policies {
		parsed, err := Parse(policy.Rules)
		if err != nil {
			return nil, model.Refused("policy %q of token %s cannot be read: %w", policy.Name, token.AccessorID, err)
		}
		sets = append(sets, parsed.Rules)
	}
	for _, policy := range templated {
		rules, err := FillTemplate(policy)
		if err != nil {
			return nil, model.Refused("a templated policy of token %s cannot be read: %w", token.AccessorID, err)
		}
		sets = append(sets, rules)
	}
	rights := Compile(c.defaultAllow, sets...)
	c.compiled.Add(key, rights)
	return rights.For(token.AccessorID), nil
}

func (c *Compiler) appliesHere(datacenters []string) bool {
	return len(datacenters) == 0 || slices.ContainsFunc(datacenters, func(dc string) bool { return strings.EqualFold(dc, c.datacenter) })
}

// templated returns the grants that apply here, with each identity as the template that it stands for.
func (c *Compiler) templated(grants *model.Grants) []model.TemplatedPolicy {
	var policies []model.TemplatedPolicy
	add := func(template, name string, datacenters ...string) {
		if c.appliesHere(datacenters) {
			policies = append(policies, model.TemplatedPolicy{TemplateName: template, TemplateVariables: &model.TemplateVariables{Name: name}})
		}
	}
	for _, identity := range grants.ServiceIdentities {
		add(serviceTemplate, identity.ServiceName, identity.Datacenters...)
	}
	for _, identity := range grants.NodeIdentities {
		add(nodeTemplate, identity.NodeName, identity.Datacenter)
	}
	for _, policy := range grants.TemplatedPolicies {
		add(policy.TemplateName, policy.Variable(), policy.Datacenters...)
	}
	return policies
}

// fingerprint is equal for the same rules in any order.
func fingerprint(policies []*model.Policy, templated []model.TemplatedPolicy) [sha256.Size]byte {
	parts := make([]string, 0, len(policies)+len(templated))
	for _, policy := range policies {
		parts = append(parts, fmt.Sprintf("%x", sha256.Sum256([]byte(policy.Rules))))
	}
	for _, policy := range templated {
		parts = append(parts, fmt.Sprintf("%q%q", policy.TemplateName, policy.Variable()))
	}
	slices.Sort(parts)
	return sha256.Sum256([]byte(strings.Join(slices.Compact(parts), "\n")))
}
