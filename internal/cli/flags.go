package cli

import (
	"context"
	"errors"
	"flag"
	"io"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
)

// Flags is a command's flag set, with the groups of flags that many commands share.
// As in package flag, a `quoted` word in a usage text names the flag's value.
type Flags struct {
	*flag.FlagSet

	getenv func(string) string
	shared map[string]bool // the flags that say how to reach the agent, which help lists apart
}

func newFlags(name string) *Flags {
	set := flag.NewFlagSet(name, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	return &Flags{FlagSet: set, shared: map[string]bool{}}
}

// IsSet reports whether the command line gave the flag.
func (f *Flags) IsSet(name string) bool {
	given := false
	f.Visit(func(fl *flag.Flag) { given = given || fl.Name == name })
	return given
}

func (f *Flags) names() []string {
	var names []string
	f.VisitAll(func(fl *flag.Flag) { names = append(names, fl.Name) })
	return names
}

// Strings declares a flag that may be repeated.
func (f *Flags) Strings(name, usage string) *[]string {
	values := new([]string)
	f.Func(name, usage+" May be repeated.", func(value string) error {
		*values = append(*values, value)
		return nil
	})
	return values
}

// Pairs declares a KEY=VALUE flag that may be repeated. Parsing fills the map.
func (f *Flags) Pairs(name, usage string) map[string]string {
	pairs := map[string]string{}
	f.Func(name, usage+" May be repeated.", func(pair string) error {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return errors.New("expected KEY=VALUE")
		}
		pairs[key] = value
		return nil
	})
	return pairs
}

// Format is the value of the -format flag.
type Format struct{ json bool }

// Format declares -format=pretty|json.
func (f *Flags) Format() *Format {
	format := new(Format)
	f.Func("format", "Output `format`: pretty (the default) or json.", func(value string) error {
		if value != "pretty" && value != "json" {
			return errors.New("expected pretty or json")
		}
		format.json = value == "json"
		return nil
	})
	return format
}

// IsJSON reports whether JSON was asked for.
func (f *Format) IsJSON() bool { return f.json }

// Print writes value as JSON if that was asked for, and otherwise the table.
func (f *Format) Print(c *Console, value any, header []string, rows [][]string) error {
	if f.json {
		return c.JSON(value)
	}
	return c.Table(header, rows)
}

// AgentFlags say how to reach an agent.
type AgentFlags struct {
	apiclient.Settings
	Stale bool

	flags *Flags
}

// Agent declares Consul's HTTP flags, for a command about the agent itself.
func (f *Flags) Agent() *AgentFlags {
	a := &AgentFlags{flags: f}
	f.sharedString(&a.Address, "http-addr", "The agent's `address`: HOST:PORT, an http:// or https:// URL, or unix://PATH. Default: $LEGATE_HTTP_ADDR, or "+apiclient.DefaultAddress+".")
	f.sharedString(&a.Token, "token", "The ACL token's `secret`. Default: $LEGATE_HTTP_TOKEN, or the agent's default token.")
	f.sharedString(&a.TokenFile, "token-file", "A `file` that holds the ACL token. Default: $LEGATE_HTTP_TOKEN_FILE.")
	f.sharedString(&a.CAFile, "ca-file", "A PEM `file` of the CAs that the agent's certificate is checked against. Default: $LEGATE_CACERT.")
	f.sharedString(&a.CAPath, "ca-path", "A `directory` of such files. Default: $LEGATE_CAPATH.")
	f.sharedString(&a.CertFile, "client-cert", "The certificate `file` to show an agent that verifies its clients. Default: $LEGATE_CLIENT_CERT.")
	f.sharedString(&a.KeyFile, "client-key", "The key `file` of that certificate. Default: $LEGATE_CLIENT_KEY.")
	f.sharedString(&a.ServerName, "tls-server-name", "The `name` expected in the agent's certificate. Default: $LEGATE_TLS_SERVER_NAME.")
	for _, scope := range []string{"namespace", "partition"} {
		f.Func(scope, "Accepted from Consul's command lines if the `name` is empty or default.", func(name string) error {
			if name != "" && name != "default" {
				return errors.New(scope + "s are a Consul Enterprise feature: leave the flag out")
			}
			return nil
		})
		f.shared[scope] = true
	}
	return a
}

// Cluster declares the flags of Agent, and -datacenter and -stale, for a command that the servers answer.
func (f *Flags) Cluster() *AgentFlags {
	a := f.Agent()
	f.sharedString(&a.Datacenter, "datacenter", "The datacenter's `name`. Default: the agent's own.")
	f.BoolVar(&a.Stale, "stale", false, "Let any server answer a read, not only the leader.")
	f.shared["stale"] = true
	return a
}

func (f *Flags) sharedString(target *string, name, usage string) {
	f.StringVar(target, name, "", usage)
	f.shared[name] = true
}

// Client returns an API client for the flags and the environment.
func (a *AgentFlags) Client() (*api.Client, error) { return apiclient.New(a.Settings, a.flags.getenv) }

// Config returns the settings behind Client, for a request that consul/api has no call for.
func (a *AgentFlags) Config() (*api.Config, error) {
	return apiclient.Resolve(a.Settings, a.flags.getenv)
}

// Query returns the options for a read.
func (a *AgentFlags) Query() *api.QueryOptions { return &api.QueryOptions{AllowStale: a.Stale} }

// Run returns an Action that makes the API client and hands it to run.
func (a *AgentFlags) Run(run func(ctx context.Context, c *Console, client *api.Client, args []string) error) Action {
	return func(ctx context.Context, c *Console, args []string) error {
		client, err := a.Client()
		if err != nil {
			return err
		}
		return run(ctx, c, client, args)
	}
}
