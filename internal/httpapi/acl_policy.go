package httpapi

import (
	"net/http"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/token"
)

const (
	previewPath = "/v1/acl/templated-policy/preview/"
	// warningHeader carries each warning about a policy that was accepted.
	warningHeader = "X-Legate-Warning"
)

func (a aclAPI) policyRoutes() []Route {
	return append(objectRoutes("/v1/acl/policy", "policy ID", a.putPolicy, a.manager.DeletePolicy),
		readNamed("/v1/acl/policy/", "policy ID", token.Policy),
		readNamed("/v1/acl/policy/name/", "policy name", token.PolicyByName),
		readRoute("/v1/acl/policies", Checked, func(*Request) (ops.Read[[]policySummary], error) {
			return ops.Map(token.Policies(), summarizePolicies), nil
		}),
	)
}

// policySummary is a policy without its rules.
type policySummary struct {
	ID, Name, Description string
	Datacenters           []string
	Hash                  []byte
	model.Indexes
}

func summarizePolicies(policies []*model.Policy) ([]policySummary, error) {
	summaries := make([]policySummary, len(policies))
	for i, p := range policies {
		summaries[i] = policySummary{p.ID, p.Name, p.Description, p.Datacenters, p.Hash, p.Indexes}
	}
	return summaries, nil
}

func (a aclAPI) putPolicy(r *Request) error {
	body, err := decodeACL[struct {
		model.Policy
		aclTenancy
	}](r)
	if err != nil {
		return err
	}
	stored, warnings, err := a.manager.PutPolicy(r.Context(), r.Caller, r.Rest, body.Policy)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		r.Writer.Header().Add(warningHeader, warning)
	}
	r.Note("Name", stored.Name)
	return r.JSON(stored)
}

func (a aclAPI) roleRoutes() []Route {
	return append(objectRoutes("/v1/acl/role", "role ID", a.putRole, a.manager.DeleteRole),
		readNamed("/v1/acl/role/", "role ID", token.Role),
		readNamed("/v1/acl/role/name/", "role name", token.RoleByName),
		readRoute("/v1/acl/roles", Checked, func(r *Request) (ops.Read[[]*model.Role], error) {
			return token.Roles(r.Query.Get("policy")), nil
		}),
	)
}

func (a aclAPI) putRole(r *Request) error {
	body, err := decodeACL[struct {
		model.Role
		aclTenancy
	}](r)
	if err != nil {
		return err
	}
	stored, err := a.manager.PutRole(r.Context(), r.Caller, r.Rest, body.Role)
	if err != nil {
		return err
	}
	r.Note("Name", stored.Name)
	return r.JSON(stored)
}

// templateRoutes serve what is built into every agent.
func templateRoutes() []Route {
	route := func(method, path string, serve func(*Request) error) Route {
		return Route{Method: method, Path: path, Place: OnAgent, Access: Checked, Serve: func(r *Request) error {
			if err := r.Caller.Rights.Require(acl.ACL.Read("")); err != nil {
				return err
			}
			return serve(r)
		}}
	}
	return []Route{
		route(http.MethodGet, "/v1/acl/templated-policies", listTemplates),
		route(http.MethodGet, "/v1/acl/templated-policy/name/", readTemplate),
		route(http.MethodPost, previewPath, previewTemplate),
	}
}

type templateBody struct{ TemplateName, Schema, Template, Description string }

func describeTemplate(t acl.Template) templateBody {
	return templateBody{TemplateName: t.Name, Schema: t.Schema(), Template: t.Text(), Description: t.Description}
}

func listTemplates(r *Request) error {
	byName := make(map[string]templateBody)
	for _, template := range acl.Templates() {
		byName[template.Name] = describeTemplate(template)
	}
	return r.JSON(byName)
}

func readTemplate(r *Request) error {
	template, err := acl.FindTemplate(r.Rest)
	if err != nil {
		return err
	}
	return r.JSON(describeTemplate(template))
}

func previewTemplate(r *Request) error {
	var variables *model.TemplateVariables
	if err := r.Decode(&variables); err != nil {
		return err
	}
	policy, err := token.Preview(model.TemplatedPolicy{TemplateName: r.Rest, TemplateVariables: variables})
	if err != nil {
		return err
	}
	return r.JSON(policy)
}
