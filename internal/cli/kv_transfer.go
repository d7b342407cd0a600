package cli

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/document"
)

// exportedKey is one element of an export.
type exportedKey struct {
	Key   string `json:"key"`
	Flags uint64 `json:"flags"`
	Value string `json:"value"` // base64
}

func kvExportCommand() Command {
	return Command{
		Name:     "kv export",
		Synopsis: "Print the keys under a prefix as JSON, for kv import",
		Args:     "[PREFIX]",
		Example:  "legate kv export app/ > app.json",
		Setup: func(f *Flags) Action {
			agent := f.Cluster()
			return agent.Run(func(ctx context.Context, c *Console, client *api.Client, args []string) error {
				pairs, meta, err := client.KV().List(keyArgument(args), agent.Query().WithContext(ctx))
				if err != nil {
					return queryFailed(err)
				}
				if meta.ResultsFilteredByACLs {
					c.Warnf("Warning: the export leaves out keys that this token may not read.")
				}
				if err := warnOfGarbledKeys(c, client.KV(), agent.Query().WithContext(ctx), pairs); err != nil {
					return queryFailed(err)
				}
				exported := make([]exportedKey, len(pairs))
				for i, pair := range pairs {
					exported[i] = exportedKey{Key: pair.Key, Flags: pair.Flags, Value: base64.StdEncoding.EncodeToString(pair.Value)}
				}
				encoder := json.NewEncoder(c.Out)
				encoder.SetIndent("", "\t")
				return encoder.Encode(exported)
			})
		},
	}
}

func warnOfGarbledKeys(c *Console, kv *api.KV, query *api.QueryOptions, pairs api.KVPairs) error {
	for _, pair := range pairs {
		garbled, err := apiclient.IsGarbled(pair, func(key string) (*api.KVPair, error) {
			named, _, err := kv.Get(key, query)
			return named, err
		})
		if err != nil {
			return err
		}
		if garbled {
			c.Warnf("Warning: the name of the key %+q is not UTF-8, so the export has it changed. Rename it, or use `snapshot save`.", pair.Key)
		}
	}
	return nil
}

func kvImportCommand() Command {
	return Command{
		Name:     "kv import",
		Synopsis: "Write the keys of a kv export",
		Args:     "DATA",
		Help: `DATA is the JSON itself, @FILE, or - for standard input. All of it is checked
			before the first key is written. Running an import again is safe.`,
		Example: "legate kv import @app.json",
		Setup: func(f *Flags) Action {
			prefix := f.String("prefix", "", "Put every key under this `folder`.")
			return f.Cluster().Run(func(ctx context.Context, c *Console, client *api.Client, args []string) error {
				data, err := c.Data(args[0])
				if err != nil {
					return Failf(1, "Error! Failed to read the data: %v", err)
				}
				pairs, err := parseExport(data, *prefix)
				if err != nil {
					return Failf(1, "Cannot unmarshal data: %v", err)
				}
				written := make(map[string]bool, len(pairs))
				for i, pair := range pairs {
					if written[pair.Key] {
						c.Warnf("Warning: %+q is listed more than once; the last value counts.", pair.Key)
					}
					written[pair.Key] = true
					if _, err := client.KV().Put(pair, (&api.WriteOptions{}).WithContext(ctx)); err != nil {
						return Failf(1, "Error! Failed writing data for key %s, after %d of %d keys: %v", pair.Key, i, len(pairs), err)
					}
					c.Println("Imported: " + pair.Key)
				}
				return nil
			})
		},
	}
}

func parseExport(data []byte, folder string) (api.KVPairs, error) {
	data, err := document.Text(data)
	if err != nil {
		return nil, err
	}
	lineAt := func(offset int64) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
	var exported []exportedKey
	if err := json.Unmarshal(data, &exported); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("%w (line %d)", err, lineAt(syntax.Offset))
		}
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok { // its own words name Go's types
			err = fmt.Errorf("found an unexpected %s on line %d", wrong.Value, lineAt(wrong.Offset))
		}
		return nil, fmt.Errorf(`expected a list of {"key", "flags", "value"}: %w`, err)
	}
	if folder = strings.Trim(folder, "/"); folder != "" {
		folder += "/"
	}
	pairs := make(api.KVPairs, len(exported))
	for i, entry := range exported {
		pairs[i] = &api.KVPair{Key: folder + entry.Key, Flags: entry.Flags}
		if entry.Key == "" || strings.HasPrefix(pairs[i].Key, "/") {
			return nil, fmt.Errorf("entry %d: the key %q is empty or starts with a slash", i+1, entry.Key)
		}
		if pairs[i].Value, err = base64.StdEncoding.DecodeString(entry.Value); err != nil {
			return nil, fmt.Errorf("the value of %q is not base64: %w", entry.Key, err)
		}
	}
	return pairs, nil
}
