package cli

import (
	"context"
	"encoding/base64"
	"strings"

	"github.com/hashicorp/consul/api"
)

var errMissingKey = Failf(1, "Error! Missing KEY argument")

func kvCommands() []Command {
	return []Command{
		{Name: "kv", Synopsis: "Read and write the key-value store", Example: "legate kv put app/port 8080\nlegate kv get app/port"},
		kvGetCommand(), kvPutCommand(), kvDeleteCommand(), kvExportCommand(), kvImportCommand(),
	}
}

// keyArgument returns the first argument, if any, without the slash that people put before a key.
func keyArgument(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return strings.TrimPrefix(args[0], "/")
}

type kvGet struct {
	agent                           *AgentFlags
	base64, detailed, keys, recurse bool
	separator                       string
}

func kvGetCommand() Command {
	return Command{
		Name:     "kv get",
		Synopsis: "Print a key's value, or list what is under a prefix",
		Args:     "[KEY_OR_PREFIX]",
		Example:  "legate kv get app/port\nlegate kv get -recurse app/",
		Setup: func(f *Flags) Action {
			g := kvGet{agent: f.Cluster()}
			f.BoolVar(&g.base64, "base64", false, "Print values in base64.")
			f.BoolVar(&g.detailed, "detailed", false, "Print the indexes, flags and session too.")
			f.BoolVar(&g.keys, "keys", false, "List only the names of the keys under the prefix, up to -separator.")
			f.BoolVar(&g.recurse, "recurse", false, "Print every key under the prefix, as KEY:VALUE.")
			f.StringVar(&g.separator, "separator", "/", "With -keys: cut each name after this `text`. Empty lists whole names.")
			return g.agent.Run(g.run)
		},
	}
}

func (g *kvGet) run(ctx context.Context, c *Console, client *api.Client, args []string) error {
	key, query := keyArgument(args), g.agent.Query().WithContext(ctx)
	switch {
	case g.keys && !g.recurse:
		names, _, err := client.KV().Keys(key, g.separator, query)
		if err != nil {
			return queryFailed(err)
		}
		for _, name := range names {
			c.Println(name)
		}
	case g.recurse:
		pairs, _, err := client.KV().List(key, query)
		if err != nil {
			return queryFailed(err)
		}
		g.printList(c, pairs)
	case key == "":
		return errMissingKey
	default:
		pair, _, err := client.KV().Get(key, query)
		switch {
		case err != nil:
			return queryFailed(err)
		case pair == nil:
			return Failf(1, "Error! No key exists at: %s", key)
		case g.detailed:
			g.printDetails(c, pair)
		default:
			c.Println(g.value(pair))
		}
	}
	return nil
}

func queryFailed(err error) error { return Failf(1, "Error querying Consul agent: %v", err) }

func (g *kvGet) printList(c *Console, pairs api.KVPairs) {
	for i, pair := range pairs {
		switch {
		case g.detailed:
			if i > 0 {
				c.Println("")
			}
			g.printDetails(c, pair)
		case g.keys:
			c.Println(pair.Key)
		default:
			c.Println(pair.Key + ":" + g.value(pair))
		}
	}
}

func (g *kvGet) printDetails(c *Console, pair *api.KVPair) {
	session := pair.Session
	if session == "" {
		session = "-"
	}
	c.Printf("CreateIndex      %d\nFlags            %d\nKey              %s\nLockIndex        %d\nModifyIndex      %d\nSession          %s\n",
		pair.CreateIndex, pair.Flags, pair.Key, pair.LockIndex, pair.ModifyIndex, session)
	switch {
	case g.keys:
	case len(pair.Value) == 0:
		c.Println("Value")
	default:
		c.Println("Value            " + g.value(pair))
	}
}

func (g *kvGet) value(pair *api.KVPair) string {
	if g.base64 {
		return base64.StdEncoding.EncodeToString(pair.Value)
	}
	return string(pair.Value)
}
