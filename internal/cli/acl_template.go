package cli

import (
	"maps"
	"slices"
)

func aclTemplateCommands() []Command {
	return []Command{
		{Name: "acl templated-policy", Synopsis: "Show the built-in policy templates", Example: "legate acl templated-policy list"},
		{Name: "acl templated-policy list", Synopsis: "List the templates", Setup: aclTemplateList, Example: "legate acl templated-policy list"},
		{
			Name: "acl templated-policy read", Synopsis: "Show a template", Setup: aclTemplateRead,
			Example: "legate acl templated-policy read -name builtin/service",
		},
		{
			Name: "acl templated-policy preview", Synopsis: "Show the rules that a template gives", Setup: aclTemplatePreview,
			Example: "legate acl templated-policy preview -name builtin/service -var name:web",
		},
	}
}

func aclTemplateList(f *Flags) Action {
	output := &aclOutput{format: f.Format()}
	return aclAction(f, func(call aclCall) error {
		templates, _, err := call.TemplatedPolicyList(call.read)
		if err != nil {
			return Failf(1, "Failed to retrieve the templated policies list: %v", err)
		}
		text := new(sheet)
		for _, name := range slices.Sorted(maps.Keys(templates)) {
			text.line(name)
		}
		return output.one(call.Console, templates, text)
	})
}

func aclTemplateRead(f *Flags) Action {
	name := f.String("name", "", "The template's `name`. Required.")
	output := &aclOutput{format: f.Format()}
	f.BoolVar(&output.meta, "meta", false, "Also show the schema of its variables.")
	return aclAction(f, func(call aclCall) error {
		if *name == "" {
			return Usagef("Must specify the -name parameter")
		}
		template, _, err := call.TemplatedPolicyReadByName(*name, call.read)
		switch {
		case err != nil:
			return Failf(1, "Error reading templated policy %q: %v", *name, err)
		case template == nil:
			return Failf(1, "Templated policy not found with name %q", *name)
		}
		text := newSheet(16, "")
		text.field("Name", template.TemplateName)
		text.field("Description", template.Description)
		if template.Schema == "" {
			text.field("Input variables", "None")
		} else {
			text.field("Input variables", "name (required)")
		}
		if output.meta {
			text.optional("Schema", template.Schema)
		}
		text.block("Raw Template", template.Template)
		return output.one(call.Console, template, text)
	})
}

func aclTemplatePreview(f *Flags) Action {
	name := f.String("name", "", "The template's `name`.")
	file := f.String("file", "", "An HCL or JSON `file` with one templated policy, in place of -name and -var.")
	variables, output := declareVariables(f), &aclOutput{format: f.Format()}
	return aclAction(f, func(call aclCall) error {
		templated, err := templatedPolicies(*name, *file, *variables)
		if err != nil {
			return err
		}
		if len(templated) != 1 {
			return Usagef("Must specify one templated policy, by -name or by -file")
		}
		policy, _, err := call.TemplatedPolicyPreview(templated[0], call.write)
		if err != nil {
			return Failf(1, "Failed to generate the templated policy preview: %v", err)
		}
		return output.one(call.Console, policy, output.policy(policy, false))
	})
}
