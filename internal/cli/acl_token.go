package cli

import (
	"cmp"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
)

func aclTokenCommands() []Command {
	return []Command{
		{Name: "acl token", Synopsis: "Manage tokens", Example: "legate acl token list"},
		{
			Name: "acl token create", Synopsis: "Make a token", Setup: aclTokenCreate,
			Example: "legate acl token create -service-identity web -expires-ttl 24h",
		},
		{
			Name: "acl token update", Synopsis: "Change a token's description or grants", Setup: aclTokenUpdate,
			Help:    "A flag such as -policy-name replaces that kind of grant, and its -append- twin adds to it. Kinds that no flag names stay as they are.",
			Example: "legate acl token update -accessor-id 4b123177 -append-policy-name metrics",
		},
		{Name: "acl token read", Synopsis: "Show a token", Setup: aclTokenRead, Example: "legate acl token read -self"},
		{
			Name: "acl token clone", Synopsis: "Make a token with the grants of another", Setup: aclTokenClone,
			Example: "legate acl token clone -accessor-id 4b123177 -description staging",
		},
		{Name: "acl token delete", Synopsis: "Delete a token", Setup: aclTokenDelete, Example: "legate acl token delete -accessor-id 4b123177"},
		{Name: "acl token list", Synopsis: "List the tokens", Setup: aclTokenList, Example: "legate acl token list -format=json"},
	}
}

// tokenChoice declares -accessor-id, and returns what finds the token that it names.
func tokenChoice(f *Flags) func(aclCall) (string, error) {
	accessor := f.String("accessor-id", "", "The token's accessor `ID`, a unique start of it, or \"anonymous\".")
	older := f.String("id", "", "The same as -accessor-id.")
	return func(call aclCall) (string, error) {
		prefix := cmp.Or(*accessor, *older)
		switch prefix {
		case "":
			return "", Usagef("Must specify the -accessor-id parameter")
		case "anonymous":
			return model.AnonymousAccessor, nil
		}
		return completeID("token", prefix,
			func() ([]*api.ACLTokenListEntry, *api.QueryMeta, error) { return call.TokenList(call.read) },
			func(t *api.ACLTokenListEntry) string { return t.AccessorID })
	}
}

func aclTokenCreate(f *Flags) Action {
	var token api.ACLToken
	f.StringVar(&token.AccessorID, "accessor", "", "The accessor, a `UUID`. Default: a random one.")
	f.StringVar(&token.SecretID, "secret", "", "The secret, a `UUID`. Default: a random one.")
	f.StringVar(&token.Description, "description", "", "A `text` that says what the token is for.")
	f.BoolVar(&token.Local, "local", false, "Mark the token as local to this datacenter.")
	f.DurationVar(&token.ExpirationTTL, "expires-ttl", 0, "How long the token lives, as a `duration`. Default: for ever.")
	flags := grantFlagStyle{verb: "Grant", roles: true, variables: declareVariables(f)}.declare(f)
	output := newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		given, err := flags.grants(call)
		if err != nil {
			return err
		}
		if given.empty() {
			return Usagef("Cannot create a token without specifying -policy-name, -policy-id, -role-name, -role-id, -service-identity, -node-identity or -templated-policy at least once")
		}
		tokenGrants(&token).add(given)
		made, _, err := call.TokenCreate(&token, call.write)
		if err != nil {
			return Failf(1, "Failed to create new token: %v", err)
		}
		return output.one(call.Console, made, output.token(made))
	})
}

func aclTokenUpdate(f *Flags) Action {
	choose := tokenChoice(f)
	description := f.String("description", "", "A `text` that says what the token is for.")
	variables := declareVariables(f)
	replacing := grantFlagStyle{templatePrefix: "replace-", verb: "Grant, in place of the others of its kind,", roles: true, variables: variables}.declare(f)
	appending := grantFlagStyle{prefix: "append-", templatePrefix: "append-", verb: "Also grant", roles: true, variables: variables}.declare(f)
	merge := func(kind string) *bool {
		return f.Bool("merge-"+kind, false, "Keep the token's "+kind+", as the -append- flags do.")
	}
	keepPolicies, keepRoles := merge("policies"), merge("roles")
	keepServices, keepNodes := merge("service-identities"), merge("node-identities")
	output := newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		accessor, err := choose(call)
		if err != nil {
			return err
		}
		replaced, err := replacing.grants(call)
		if err != nil {
			return err
		}
		appended, err := appending.grants(call)
		if err != nil {
			return err
		}
		token, _, err := call.TokenRead(accessor, call.read)
		if err != nil {
			return Failf(1, "Error when retrieving current token: %v", err)
		}
		setIfGiven(f, "description", &token.Description, *description)
		replaceGrants(&token.Policies, *replaced.policies, *keepPolicies)
		replaceGrants(&token.Roles, *replaced.roles, *keepRoles)
		replaceGrants(&token.ServiceIdentities, *replaced.services, *keepServices)
		replaceGrants(&token.NodeIdentities, *replaced.nodes, *keepNodes)
		replaceGrants(&token.TemplatedPolicies, *replaced.templated, false)
		tokenGrants(token).add(appended)
		if token, _, err = call.TokenUpdate(token, call.write); err != nil {
			return Failf(1, "Failed to update token %s: %v", accessor, err)
		}
		return output.one(call.Console, token, output.token(token))
	})
}

func replaceGrants[T any](held *[]T, given []T, keep bool) {
	if len(given) > 0 && !keep {
		*held = nil
	}
	*held = append(*held, given...)
}

func aclTokenRead(f *Flags) Action {
	choose := tokenChoice(f)
	self := f.Bool("self", false, "Show the token that this command runs with.")
	expanded := f.Bool("expanded", false, "Also show its roles and the rules of its policies.")
	output := newACLOutput(f)
	return aclAction(f, func(call aclCall) (err error) {
		var token *api.ACLToken
		var accessor string
		if *self {
			if token, _, err = call.TokenReadSelf(call.read); err != nil {
				return Failf(1, "Error reading token: %v", err)
			}
			accessor = token.AccessorID
		} else if accessor, err = choose(call); err != nil {
			return err
		}
		if *expanded {
			return showExpandedToken(call, output, accessor)
		}
		if token == nil {
			if token, _, err = call.TokenRead(accessor, call.read); err != nil {
				return Failf(1, "Error reading token %q: %v", accessor, err)
			}
		}
		return output.one(call.Console, token, output.token(token))
	})
}

func showExpandedToken(call aclCall, output *aclOutput, accessor string) error {
	token, _, err := call.TokenReadExpanded(accessor, call.read)
	if err != nil {
		return Failf(1, "Error reading token %q: %v", accessor, err)
	}
	text := output.token(&token.ACLToken)
	text.field("Default Policy", token.AgentACLDefaultPolicy)
	text.field("Down Policy", token.AgentACLDownPolicy)
	for _, role := range token.ExpandedRoles {
		text.WriteString("\nRole\n" + output.role(&role, false).String())
	}
	for _, policy := range token.ExpandedPolicies {
		text.WriteString("\nPolicy\n" + output.policy(&policy, false).String())
	}
	return output.one(call.Console, token, text)
}

func aclTokenClone(f *Flags) Action {
	choose := tokenChoice(f)
	description := f.String("description", "", "A `text` that says what the new token is for. Default: the original's.")
	output := newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		accessor, err := choose(call)
		if err != nil {
			return err
		}
		token, _, err := call.TokenClone(accessor, *description, call.write)
		if err != nil {
			return Failf(1, "Error cloning token: %v", err)
		}
		return output.one(call.Console, token, output.token(token))
	})
}

func aclTokenDelete(f *Flags) Action {
	choose := tokenChoice(f)
	return aclAction(f, func(call aclCall) error {
		accessor, err := choose(call)
		if err != nil {
			return err
		}
		if _, err := call.TokenDelete(accessor, call.write); err != nil {
			return Failf(1, "Error deleting token %q: %v", accessor, err)
		}
		call.Printf("Token %q deleted successfully\n", accessor)
		return nil
	})
}

func aclTokenList(f *Flags) Action {
	output := newACLOutput(f)
	return aclAction(f, func(call aclCall) error {
		tokens, _, err := call.TokenList(call.read)
		if err != nil {
			return Failf(1, "Failed to retrieve the token list: %v", err)
		}
		return aclList(call.Console, output, tokens, func(t *api.ACLTokenListEntry) *sheet {
			text := output.token(&api.ACLToken{
				AccessorID: t.AccessorID, SecretID: t.SecretID, Name: t.Name, Description: t.Description,
				Policies: t.Policies, Roles: t.Roles, ServiceIdentities: t.ServiceIdentities,
				NodeIdentities: t.NodeIdentities, TemplatedPolicies: t.TemplatedPolicies,
				Local: t.Local, AuthMethod: t.AuthMethod, ExpirationTime: t.ExpirationTime, CreateTime: t.CreateTime,
				Hash: t.Hash, CreateIndex: t.CreateIndex, ModifyIndex: t.ModifyIndex,
			})
			text.line("")
			return text
		})
	})
}
