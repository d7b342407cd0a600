package authn

import (
	"reflect"
	"testing"

	"github.com/legate-mesh/legate/internal/model"
)

func TestBind(t *testing.T) {
	// The first two are what `nomad setup consul` writes.
	rules := []*model.BindingRule{
		{Selector: `"nomad_service" in value`, BindType: model.BindService, BindName: "${value.nomad_service}"},
		{Selector: `"nomad_service" not in value`, BindType: model.BindRole, BindName: "nomad-${value.nomad_namespace}-tasks"},
		{Selector: `"ops" in list.groups`, BindType: model.BindPolicy, BindName: "ops"},
		{Selector: `value.kind == "node"`, BindType: model.BindNode, BindName: "${ value.host }"},
		{BindType: model.BindTemplatedPolicy, BindName: "builtin/api-gateway", BindVars: &model.TemplateVariables{Name: "${value.gateway}"}},
	}
	type values = map[string]string
	for name, tc := range map[string]struct {
		identity Identity
		want     Bindings
	}{
		"a service": {
			Identity{Value: values{"nomad_service": "Web", "nomad_namespace": "default"}},
			Bindings{Grants: model.Grants{ServiceIdentities: []model.ServiceIdentity{{ServiceName: "web"}}}},
		},
		"a task": {
			Identity{Value: values{"nomad_namespace": "default"}, List: map[string][]string{"groups": {"ops"}}},
			Bindings{Roles: []model.ACLLink{{Name: "nomad-default-tasks"}}, Grants: model.Grants{Policies: []model.ACLLink{{Name: "ops"}}}},
		},
		"a node and a template": {
			Identity{Value: values{"kind": "node", "host": "n1", "gateway": "edge"}},
			Bindings{Grants: model.Grants{
				NodeIdentities:    []model.NodeIdentity{{NodeName: "n1", Datacenter: "dc1"}},
				TemplatedPolicies: []model.TemplatedPolicy{{TemplateName: "builtin/api-gateway", TemplateVariables: &model.TemplateVariables{Name: "edge"}}},
			}},
		},
		"no claims": {Identity{Value: values{}}, Bindings{}},
	} {
		if got, err := Bind(rules, tc.identity, "dc1"); err != nil || !reflect.DeepEqual(got, tc.want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	for _, claim := range []string{"", "*", `a" {}`, "${value.nomad_namespace}"} {
		_, err := Bind(rules, Identity{Value: values{"nomad_service": claim, "nomad_namespace": "x"}}, "dc1")
		wantError(t, claim, err, model.KindDenied, "invalid name")
	}
}

func TestValidateRule(t *testing.T) {
	method := must(newJWTMethod(object{"JWKSURL": "http://127.0.0.1:1", "ClaimMappings": object{"j": "job"}}))
	if err := method.ValidateRule(&model.BindingRule{Selector: `value.job != "x"`, BindType: model.BindService, BindName: "${value.job}"}); err != nil {
		t.Error(err)
	}
	for want, rule := range map[string]model.BindingRule{
		"Selector is invalid": {Selector: "value.job ==", BindType: model.BindRole, BindName: "a"},
		"valeu":               {Selector: `valeu.job == "a"`, BindType: model.BindRole, BindName: "a"},
		`"value.jbo" is not`:  {BindType: model.BindService, BindName: "${value.jbo}"},
		"never closed":        {BindType: model.BindService, BindName: "${value.job"},
		"invalid name":        {BindType: model.BindService, BindName: "Web!"},
		"no BindName":         {BindType: model.BindService},
		"unknown BindType":    {BindType: "group", BindName: "a"},
		"needs the variable":  {BindType: model.BindTemplatedPolicy, BindName: "builtin/service"},
		"BindVars is only":    {BindType: model.BindRole, BindName: "a", BindVars: &model.TemplateVariables{Name: "a"}},
	} {
		wantError(t, want, method.ValidateRule(&rule), model.KindInvalid, want)
	}
}
