package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/document"
)

func aclCommands() []Command {
	return slices.Concat([]Command{
		{Name: "acl", Synopsis: "Manage tokens, policies, roles and auth methods", Example: "legate acl bootstrap"},
		{
			Name: "acl bootstrap", Synopsis: "Make the first management token", Args: "[FILE]",
			Help: "Works once. FILE, or - for standard input, holds a UUID to use as the secret.\n\n" +
				"If every management token is lost, write the reset index that this command reports into the file " +
				"acl-bootstrap-reset in the leader's data directory, and run it again.",
			Example: "legate acl bootstrap", Setup: aclBootstrap,
		},
		{
			Name: "acl set-agent-token", Synopsis: "Set one of the agent's own tokens", Args: "TYPE [TOKEN]",
			Help: "TYPE is default, agent, recovery, config_file_service_registration, dns or replication. " +
				"TOKEN is the secret, @FILE, or - for standard input, which is also the default. " +
				"It outlasts a restart if acl.enable_token_persistence is set.",
			Example: "legate acl set-agent-token dns @dns.token", Setup: aclSetAgentToken,
		},
	}, aclTokenCommands(), aclPolicyCommands(), aclRoleCommands(), aclAuthMethodCommands(), aclBindingRuleCommands(), aclTemplateCommands())
}

func aclBootstrap(f *Flags) Action {
	output := &aclOutput{format: f.Format()}
	return f.Cluster().Run(func(_ context.Context, c *Console, client *api.Client, args []string) error {
		var secret string
		if len(args) > 0 {
			var err error
			if secret, err = secretIn(c.File(args[0])); err != nil {
				return err
			}
		}
		token, _, err := client.ACL().BootstrapWithToken(secret)
		if err != nil && strings.Contains(err.Error(), "reset index") {
			// Scripts take the index from the last line, so the cure comes first.
			c.Warnf("To bootstrap again, write the reset index into acl-bootstrap-reset in the leader's data directory.")
		}
		if err != nil {
			return Failf(1, "Failed ACL bootstrapping: %v", err)
		}
		return output.one(c, token, output.token(token))
	})
}

// textIn returns the bytes of a file as text, however an editor saved it.
func textIn(data []byte, err error) (string, error) {
	if err == nil {
		data, err = document.Text(data)
	}
	return string(data), err
}

// secretIn is textIn for a file that holds one secret.
func secretIn(data []byte, err error) (string, error) {
	text, err := textIn(data, err)
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = errors.New("the file that should hold the secret is empty")
	}
	return text, err
}

func aclSetAgentToken(f *Flags) Action {
	return f.Agent().Run(func(ctx context.Context, c *Console, client *api.Client, args []string) error {
		agent := client.Agent()
		set := map[string]func(string, *api.WriteOptions) (*api.WriteMeta, error){
			"default": agent.UpdateDefaultACLToken, "agent": agent.UpdateAgentACLToken,
			"recovery": agent.UpdateAgentRecoveryACLToken, "master": agent.UpdateAgentRecoveryACLToken,
			"config_file_service_registration": agent.UpdateConfigFileRegistrationToken,
			"dns":                              agent.UpdateDNSToken, "replication": agent.UpdateReplicationACLToken,
		}[args[0]]
		if set == nil {
			return Usagef("Unknown token type: use default, agent, recovery, config_file_service_registration, dns or replication")
		}
		secret, err := textIn(c.Data(append(args, "-")[1]))
		if err != nil {
			return err
		}
		if secret = strings.TrimSpace(secret); secret == "" && len(args) == 1 {
			return Usagef(`Missing TOKEN: give it, or "" to clear the token`)
		}
		if _, err := set(secret, aclWrite(ctx)); err != nil {
			return Failf(1, "Failed to set ACL token %q: %v", args[0], err)
		}
		c.Printf("ACL token %q set successfully\n", args[0])
		return nil
	})
}

func aclWrite(ctx context.Context) *api.WriteOptions { return new(api.WriteOptions).WithContext(ctx) }

// aclCall is what an acl command works with once its flags are parsed.
type aclCall struct {
	*api.ACL
	*Console
	read  *api.QueryOptions
	write *api.WriteOptions
}

// aclAction declares the flags that reach the cluster, and returns an Action that hands run a call.
func aclAction(f *Flags, run func(aclCall) error) Action {
	agent := f.Cluster()
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		return run(aclCall{ACL: client.ACL(), Console: c, read: agent.Query().WithContext(ctx), write: aclWrite(ctx)})
	})
}

// completeID returns the one ID that starts with prefix. A whole ID needs no list.
func completeID[T any](kind, prefix string, list func() ([]T, *api.QueryMeta, error), idOf func(T) string) (string, error) {
	const wholeID = 36
	if len(prefix) == wholeID {
		return prefix, nil
	}
	objects, _, err := list()
	if err != nil {
		return "", Failf(1, "Error determining %s ID: %v", kind, err)
	}
	objects = slices.DeleteFunc(objects, func(object T) bool { return !strings.HasPrefix(idOf(object), strings.ToLower(prefix)) })
	switch len(objects) {
	case 0:
		return "", Failf(1, "Error determining %s ID: no %s has an ID that starts with %q", kind, kind, prefix)
	case 1:
		return idOf(objects[0]), nil
	}
	return "", Failf(1, "Error determining %s ID: %d start with %q; give more of it", kind, len(objects), prefix)
}

// setIfGiven changes target only if the command line gave the flag.
func setIfGiven[T any](f *Flags, name string, target *T, value T) {
	if f.IsSet(name) {
		*target = value
	}
}
