package cli

import (
	"context"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/entry"
)

func configCommands() []Command {
	return []Command{{
		Name:     "config",
		Synopsis: "Write and read the cluster's config entries",
		Help:     "The kinds are " + strings.Join(entry.Kinds(), ", ") + ".",
		Example:  "legate config write web-defaults.hcl\nlegate config list -kind service-defaults",
	}, {
		Name:     "config write",
		Synopsis: "Create or replace a config entry",
		Args:     "FILE",
		Help:     "FILE holds one entry in HCL or JSON. With -, standard input does.",
		Example:  "legate config write web-defaults.hcl\nlegate config write -cas -modify-index 42 web-defaults.hcl",
		Setup:    setupConfigWrite,
	}, {
		Name:     "config read",
		Synopsis: "Print a config entry as JSON",
		Example:  "legate config read -kind service-defaults -name web",
		Setup:    setupConfigRead,
	}, {
		Name:     "config list",
		Synopsis: "List the names of the config entries of a kind",
		Example:  "legate config list -kind service-defaults\nlegate config list -kind service-defaults -filter 'Protocol == http'",
		Setup:    setupConfigList,
	}, {
		Name:     "config delete",
		Synopsis: "Delete a config entry",
		Example:  "legate config delete -kind service-defaults -name web\nlegate config delete -filename web-defaults.hcl",
		Setup:    setupConfigDelete,
	}}
}

func parseEntryFile(c *Console, path string) (*document.Node, error) {
	data, err := c.File(path)
	if err != nil {
		return nil, err
	}
	node, err := document.Parse(data)
	return node, document.InFile(path, err)
}

// casFlags returns a function that gives the index of a compare-and-set, or nil for none.
func casFlags(f *Flags, indexUsage string) func() (*uint64, error) {
	cas := f.Bool("cas", false, "Go ahead only if the entry's ModifyIndex is still -modify-index.")
	index := f.Uint64("modify-index", 0, indexUsage)
	return func() (*uint64, error) {
		switch {
		case *cas:
			return index, nil
		case *index != 0:
			return nil, Failf(1, "Cannot specify -modify-index without -cas")
		}
		return nil, nil
	}
}

func setupConfigWrite(f *Flags) Action {
	expected := casFlags(f, "The `index` that -cas expects. With 0, the entry must be new.")
	return f.Cluster().Run(func(ctx context.Context, c *Console, client *api.Client, args []string) error {
		index, err := expected()
		if err != nil {
			return err
		}
		node, err := parseEntryFile(c, args[0])
		if err != nil {
			return Failf(1, "Failed to load data: %v", err)
		}
		e, err := entry.Decode(node)
		if err != nil {
			return Failf(1, "Failed to decode config entry input: %v", document.InFile(args[0], err))
		}
		var written bool
		if options := new(api.WriteOptions).WithContext(ctx); index == nil {
			written, _, err = client.ConfigEntries().Set(e, options)
		} else {
			written, _, err = client.ConfigEntries().CAS(e, *index, options)
		}
		if err != nil {
			return Failf(1, "Error writing config entry %s/%s: %v", e.GetKind(), e.GetName(), err)
		}
		if !written {
			return Failf(1, "Config entry not updated: %s/%s", e.GetKind(), e.GetName())
		}
		c.Printf("Config entry written: %s/%s\n", e.GetKind(), e.GetName())
		return nil
	})
}

// entryKey holds the -kind and -name flags.
type entryKey struct{ Kind, Name string }

func entryKeyFlags(f *Flags) *entryKey {
	key := new(entryKey)
	f.StringVar(&key.Kind, "kind", "", "The entry's `kind`.")
	f.StringVar(&key.Name, "name", "", "The entry's `name`.")
	return key
}

func (k *entryKey) check() error {
	switch {
	case k.Kind == "":
		return Failf(1, "Must specify the -kind parameter")
	case k.Name == "":
		return Failf(1, "Must specify the -name parameter")
	}
	return entry.CheckKind(k.Kind)
}

func setupConfigRead(f *Flags) Action {
	agent, key := f.Cluster(), entryKeyFlags(f)
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		if err := key.check(); err != nil {
			return err
		}
		e, _, err := client.ConfigEntries().Get(key.Kind, key.Name, agent.Query().WithContext(ctx))
		if err != nil {
			return Failf(1, "Error reading config entry %s/%s: %v", key.Kind, key.Name, err)
		}
		return c.JSON(e)
	})
}

func setupConfigList(f *Flags) Action {
	agent, format := f.Cluster(), f.Format()
	kind := f.String("kind", "", "The `kind` of entries to list.")
	filter := f.String("filter", "", "List only the entries that match this `expression`.")
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		if *kind == "" {
			return Failf(1, "Must specify the -kind parameter")
		}
		query := agent.Query().WithContext(ctx)
		query.Filter = *filter
		found, _, err := client.ConfigEntries().List(*kind, query)
		if err != nil {
			return Failf(1, "Error listing config entries for kind %q: %v", *kind, err)
		}
		var rows [][]string
		for _, e := range found {
			rows = append(rows, []string{e.GetName()})
		}
		return format.Print(c, append([]api.ConfigEntry{}, found...), nil, rows)
	})
}

// readEntryKey looks only at the kind and the name, so that a file which is wrong elsewhere still serves.
func readEntryKey(c *Console, path string, key *entryKey) error {
	if *key != (entryKey{}) {
		return Usagef("-filename cannot be used with -kind or -name")
	}
	node, err := parseEntryFile(c, path)
	if err != nil {
		return err
	}
	if err := (document.Decoder{IgnoreUnknown: true}).Decode(node, key); err != nil {
		return document.InFile(path, err)
	}
	if e, err := api.MakeConfigEntry(key.Kind, key.Name); err == nil {
		key.Name = e.GetName() // some kinds have a fixed name
	}
	return nil
}

func setupConfigDelete(f *Flags) Action {
	key, expected := entryKeyFlags(f), casFlags(f, "The `index` that -cas expects.")
	path := f.String("filename", "", "Take the kind and the name from the entry in this `file`.")
	return f.Cluster().Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		index, err := expected()
		if err == nil && *path != "" {
			err = readEntryKey(c, *path, key)
		}
		if err != nil {
			return err
		}
		if err := key.check(); err != nil {
			return err
		}
		deleted := true
		switch options := new(api.WriteOptions).WithContext(ctx); {
		case index == nil:
			_, err = client.ConfigEntries().Delete(key.Kind, key.Name, options)
		case *index == 0:
			return Failf(1, "Must specify a -modify-index greater than 0 with -cas")
		default:
			deleted, _, err = client.ConfigEntries().DeleteCAS(key.Kind, key.Name, *index, options)
		}
		if err != nil {
			return Failf(1, "Error deleting config entry %s/%s: %v", key.Kind, key.Name, err)
		}
		if !deleted {
			return Failf(1, "Config entry not deleted: %s/%s", key.Kind, key.Name)
		}
		c.Printf("Config entry deleted: %s/%s\n", key.Kind, key.Name)
		return nil
	})
}
