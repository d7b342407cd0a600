package cli

import (
	"encoding/json"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/document"
)

func aclAuthMethodCommands() []Command {
	return []Command{
		{Name: "acl auth-method", Synopsis: "Manage the ways to log in", Example: "legate acl auth-method list"},
		{
			Name: "acl auth-method create", Synopsis: "Make an auth method", Setup: aclAuthMethodCreate,
			Example: "legate acl auth-method create -name ci -type jwt -config @jwt.json -max-token-ttl 1h",
		},
		{
			Name: "acl auth-method update", Synopsis: "Change an auth method", Setup: aclAuthMethodUpdate,
			Help: "What no flag names stays as it is.", Example: "legate acl auth-method update -name ci -config @jwt.json",
		},
		{Name: "acl auth-method read", Synopsis: "Show an auth method", Setup: aclAuthMethodRead, Example: "legate acl auth-method read -name ci"},
		{
			Name: "acl auth-method delete", Synopsis: "Delete an auth method with its binding rules and tokens", Setup: aclAuthMethodDelete,
			Example: "legate acl auth-method delete -name ci",
		},
		{Name: "acl auth-method list", Synopsis: "List the auth methods", Setup: aclAuthMethodList, Example: "legate acl auth-method list"},
	}
}

// authMethodFlags declares what create and update share, and returns what puts the given flags into a method.
func authMethodFlags(f *Flags) func(*Console, *api.ACLAuthMethod) error {
	displayName := f.String("display-name", "", "A `name` to show to people.")
	description := f.String("description", "", "A `text` that says what the method is for.")
	ttl := f.Duration("max-token-ttl", 0, "How long its tokens live, as a `duration`. Default: until logout.")
	locality := f.String("token-locality", "", "Mark its tokens as `local` (the default) or global.")
	nameFormat := f.String("token-name-format", "", "A `template` for its tokens' names, such as ${auth_method_name}-${value.job}.")
	config := f.String("config", "", "The method's settings as `JSON`, @FILE, or - for standard input.")
	kubernetes := map[string]*string{
		"Host":              f.String("kubernetes-host", "", "The `URL` of the Kubernetes API server."),
		"CACert":            f.String("kubernetes-ca-cert", "", "Its CA as `PEM`, or @FILE."),
		"ServiceAccountJWT": f.String("kubernetes-service-account-jwt", "", "The `JWT` of an account that may review tokens, or @FILE."),
	}
	return func(c *Console, method *api.ACLAuthMethod) error {
		setIfGiven(f, "display-name", &method.DisplayName, *displayName)
		setIfGiven(f, "description", &method.Description, *description)
		setIfGiven(f, "max-token-ttl", &method.MaxTokenTTL, *ttl)
		setIfGiven(f, "token-locality", &method.TokenLocality, *locality)
		setIfGiven(f, "token-name-format", &method.TokenNameFormat, *nameFormat)
		if *config != "" || method.Config == nil {
			method.Config = map[string]any{}
			data, err := c.Data(*config)
			if err == nil {
				err = document.DecodeJSON(data, &method.Config)
			}
			if err != nil {
				return Failf(1, "Error loading -config: %v", err)
			}
		}
		for key, given := range kubernetes {
			if *given == "" {
				continue
			}
			value, err := textIn(c.Data(*given))
			if err != nil {
				return Failf(1, "Error loading the Kubernetes %s: %v", key, err)
			}
			method.Config[key] = value
		}
		return nil
	}
}

func (o *aclOutput) authMethod(m *api.ACLAuthMethod, listed bool) *sheet {
	s := newSheet(14, titleIf(listed, m.Name))
	if !listed {
		s.field("Name", m.Name)
	}
	s.field("Type", m.Type)
	s.optional("DisplayName", m.DisplayName)
	s.field("Description", m.Description)
	if m.MaxTokenTTL != 0 {
		s.field("MaxTokenTTL", m.MaxTokenTTL.String())
	}
	s.optional("TokenLocality", m.TokenLocality)
	s.optional("TokenNameFormat", m.TokenNameFormat)
	o.indexes(s, nil, m.CreateIndex, m.ModifyIndex)
	if !listed {
		config, _ := json.MarshalIndent(m.Config, "", "  ") // it came from JSON
		s.block("Config", string(config))
	}
	return s
}

// authMethodAction declares -name, which it requires, and hands it to run.
func authMethodAction(f *Flags, run func(call aclCall, name string) error) Action {
	name := f.String("name", "", "The auth method's `name`. Required.")
	return aclAction(f, func(call aclCall) error {
		if *name == "" {
			return Usagef("Missing required '-name' flag")
		}
		return run(call, *name)
	})
}

func (call aclCall) findAuthMethod(name string) (*api.ACLAuthMethod, error) {
	method, _, err := call.AuthMethodRead(name, call.read)
	switch {
	case err != nil:
		return nil, Failf(1, "Error reading auth method %q: %v", name, err)
	case method == nil:
		return nil, Failf(1, "Auth method not found with name %q", name)
	}
	return method, nil
}

func aclAuthMethodCreate(f *Flags) Action {
	kind := f.String("type", "", "The method's `type`: jwt or kubernetes. Required.")
	fill, output := authMethodFlags(f), newACLOutput(f)
	return authMethodAction(f, func(call aclCall, name string) error {
		if *kind == "" {
			return Usagef("Missing required '-type' flag")
		}
		method := &api.ACLAuthMethod{Name: name, Type: *kind}
		if err := fill(call.Console, method); err != nil {
			return err
		}
		made, _, err := call.AuthMethodCreate(method, call.write)
		if err != nil {
			return Failf(1, "Failed to create new auth method: %v", err)
		}
		return output.one(call.Console, made, output.authMethod(made, false))
	})
}

func aclAuthMethodUpdate(f *Flags) Action {
	noMerge, fill, output := declareNoMerge(f), authMethodFlags(f), newACLOutput(f)
	return authMethodAction(f, func(call aclCall, name string) error {
		method, err := call.findAuthMethod(name)
		if err != nil {
			return err
		}
		if *noMerge {
			method = &api.ACLAuthMethod{Name: method.Name, Type: method.Type}
		}
		if err := fill(call.Console, method); err != nil {
			return err
		}
		if method, _, err = call.AuthMethodUpdate(method, call.write); err != nil {
			return Failf(1, "Error updating auth method %q: %v", name, err)
		}
		return output.one(call.Console, method, output.authMethod(method, false))
	})
}

func aclAuthMethodRead(f *Flags) Action {
	output := newACLOutput(f)
	return authMethodAction(f, func(call aclCall, name string) error {
		method, err := call.findAuthMethod(name)
		if err != nil {
			return err
		}
		return output.one(call.Console, method, output.authMethod(method, false))
	})
}

func aclAuthMethodDelete(f *Flags) Action {
	return authMethodAction(f, func(call aclCall, name string) error {
		if _, err := call.AuthMethodDelete(name, call.write); err != nil {
			return Failf(1, "Error deleting auth method %q: %v", name, err)
		}
		call.Printf("Auth method %q deleted successfully\n", name)
		return nil
	})
}

func aclAuthMethodList(f *Flags) Action {
	output := newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		methods, _, err := call.AuthMethodList(call.read)
		if err != nil {
			return Failf(1, "Failed to retrieve the auth method list: %v", err)
		}
		return aclList(call.Console, output, methods, func(m *api.ACLAuthMethodListEntry) *sheet {
			return output.authMethod(&api.ACLAuthMethod{
				Name: m.Name, Type: m.Type, DisplayName: m.DisplayName, Description: m.Description,
				MaxTokenTTL: m.MaxTokenTTL, TokenLocality: m.TokenLocality, CreateIndex: m.CreateIndex, ModifyIndex: m.ModifyIndex,
			}, true)
		})
	})
}
