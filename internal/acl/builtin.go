package acl

import (
	"slices"

	"github.com/legate-mesh/legate/internal/model"
)

func exact(resource Resource, name string, level Level) Rule {
	return Rule{Resource: resource, Name: name, Level: level}
}

func every(resource Resource, level Level) Rule {
	return Rule{Resource: resource, Prefix: resource.named(), Level: level}
}

// everything returns rules that give one level on all that there is.
func everything(level Level) []Rule {
	var rules []Rule
	for resource := range resourceCount {
		rule := every(resource, level)
		if resource == Service {
			rule.Intentions = level
		}
		if resource != Intention {
			rules = append(rules, rule)
		}
	}
	return rules
}

// BuiltInPolicies returns the policies that every cluster has.
func BuiltInPolicies() []*model.Policy {
	return []*model.Policy{
		{
			ID: model.ManagementPolicyID, Name: "global-management",
			Description: "Grants every permission", Rules: Format(everything(Write)),
		},
		{
			ID: model.ReadOnlyPolicyID, Name: "builtin/global-read-only",
			Description: "Grants reading everything, and changing nothing", Rules: Format(everything(Read)),
		},
	}
}

// Recovery returns the Authorizer of a node's agent_recovery token, which
// manages that agent without asking the servers.
func Recovery(node string) *Authorizer {
	return Compile(false, []Rule{exact(Agent, node, Write), every(Node, Read)}).For("agent-recovery:" + node)
}

// Template makes rules from at most one variable, a name.
type Template struct {
	Name        string
	Description string

	checkName func(string) error // nil if it takes no name
	rules     func(name string) []Rule
}

// The templates behind service and node identities.
const (
	serviceTemplate = "builtin/service"
	nodeTemplate    = "builtin/node"
)

var templates = []Template{
	{
		Name:        "builtin/api-gateway",
		Description: "Lets an API gateway register itself, read the mesh's configuration and find services",
		checkName:   model.ValidateServiceIdentity,
		rules: func(name string) []Rule {
			return []Rule{every(Mesh, Read), every(Node, Read), every(Service, Read), exact(Service, name, Write)}
		},
	},
	{
		Name:        "builtin/dns",
		Description: "Lets an agent answer DNS for every node, service and prepared query",
		rules:       func(string) []Rule { return []Rule{every(Node, Read), every(Service, Read), every(Query, Read)} },
	},
	{
		Name:        nodeTemplate,
		Description: "Lets an agent write its own node and read every service",
		checkName:   model.ValidateNodeIdentity,
		rules:       func(name string) []Rule { return []Rule{exact(Node, name, Write), every(Service, Read)} },
	},
	{
		Name:        "builtin/nomad-client",
		Description: "Lets a Nomad client register services and fill templates",
		rules: func(string) []Rule {
			return []Rule{every(Agent, Read), every(Node, Read), every(Service, Write), every(Key, Read)}
		},
	},
	{
		Name:        "builtin/nomad-server",
		Description: "Lets a Nomad server register services, configure the mesh and manage tokens",
		rules: func(string) []Rule {
			return []Rule{every(ACL, Write), every(Mesh, Write), every(Agent, Read), every(Node, Read), every(Service, Write)}
		},
	},
	{
		Name:        serviceTemplate,
		Description: "Lets a service register itself and its sidecar, join the mesh and find other services",
		checkName:   model.ValidateServiceIdentity,
		rules: func(name string) []Rule {
			return []Rule{
				exact(Service, name, Write), exact(Service, name+"-sidecar-proxy", Write),
				every(Service, Read), every(Node, Read),
			}
		},
	},
}

// Templates returns the built-in templates, by name.
func Templates() []Template { return slices.Clone(templates) }

// FindTemplate returns the template of that name.
func FindTemplate(name string) (Template, error) {
	for _, template := range templates {
		if template.Name == name {
			return template, nil
		}
	}
	return Template{}, model.Invalid("Invalid templated policy name %.128q: see legate acl templated-policy list", name)
}

// TakesName reports whether the template needs the variable "name".
func (t Template) TakesName() bool { return t.checkName != nil }

// Text returns the rules with {{.Name}} in place of the variable.
func (t Template) Text() string { return Format(t.rules("{{.Name}}")) }

// Schema returns a JSON Schema of the template's variables, or "" if it has none.
func (t Template) Schema() string {
	if !t.TakesName() {
		return ""
	}
	return `{"type":"object","required":["name"],"properties":{"name":{"type":"string","minLength":1}}}`
}

// Fill returns the rules for a name.
func (t Template) Fill(name string) ([]Rule, error) {
	switch {
	case !t.TakesName() && name != "":
		return nil, model.Invalid("templated policy %s takes no variables", t.Name)
	case t.TakesName() && name == "":
		return nil, model.Invalid("templated policy %s needs the variable name", t.Name)
	case t.TakesName():
		if err := t.checkName(name); err != nil {
			return nil, err
		}
	}
	return t.rules(name), nil
}

// FillTemplate returns the rules of a templated policy.
func FillTemplate(policy model.TemplatedPolicy) ([]Rule, error) {
	template, err := FindTemplate(policy.TemplateName)
	if err != nil {
		return nil, err
	}
	return template.Fill(policy.Variable())
}

// ValidateGrants checks the identities and the templated policies of a token or a role.
func ValidateGrants(grants *model.Grants) error {
	if err := grants.Validate(); err != nil {
		return err
	}
	for _, policy := range grants.TemplatedPolicies {
		if _, err := FillTemplate(policy); err != nil {
			return err
		}
	}
	return nil
}
