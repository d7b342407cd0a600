package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/document"
)

func setupIntentionCreate(f *Flags) Action {
	allow := f.Bool("allow", false, "Allow the connections. This is the default.")
	deny := f.Bool("deny", false, "Deny the connections.")
	fromFiles := f.Bool("file", false, "Read an intention in JSON from each argument, a file or - for standard input.")
	replace := f.Bool("replace", false, "Replace an intention that has the same source and destination.")
	description := f.String("description", "", "A `text` that says why the intention is there.")
	meta := f.Pairs("meta", "Metadata to store with the intention, as `KEY=VALUE`.")
	return f.Cluster().Run(func(ctx context.Context, c *Console, client *api.Client, args []string) (err error) {
		var intentions []*api.Intention
		switch {
		case *allow && *deny:
			return Failf(1, "Only one of -allow or -deny may be specified.")
		case *fromFiles && (*allow || *deny || len(args) == 0):
			return Usagef("-file takes one or more files, which hold the action too")
		case *fromFiles:
			if intentions, err = readIntentions(c, args); err != nil {
				return err
			}
		case len(args) != 2:
			return Usagef("Must specify two arguments: source and destination")
		default:
			i := &api.Intention{Action: api.IntentionActionAllow, Description: *description, Meta: meta}
			if *deny {
				i.Action = api.IntentionActionDeny
			}
			i.SourceNS, i.SourceName = splitNamespace(args[0])
			i.DestinationNS, i.DestinationName = splitNamespace(args[1])
			intentions = append(intentions, i)
		}
		for _, i := range intentions {
			if err := createIntention(ctx, c, client.Connect(), i, *replace); err != nil {
				return Failf(1, "Error creating intention %q: %v", i, err)
			}
		}
		return nil
	})
}

func splitNamespace(text string) (namespace, name string) {
	if namespace, name, scoped := strings.Cut(text, "/"); scoped {
		return namespace, strings.TrimPrefix(name, api.IntentionDefaultNamespace+"/")
	}
	return "", text
}

// readIntentions reads every file first, so that a bad one stops the command before any write.
func readIntentions(c *Console, paths []string) ([]*api.Intention, error) {
	var intentions []*api.Intention
	for _, path := range paths {
		data, err := c.File(path)
		if err != nil {
			return nil, err
		}
		i := new(api.Intention)
		if err := document.DecodeJSON(data, i); err != nil {
			return nil, document.InFile(path, err)
		}
		i.ID = "" // the file may be what `intention get -format=json` printed
		intentions = append(intentions, i)
	}
	return intentions, nil
}

func createIntention(ctx context.Context, c *Console, connect *api.Connect, i *api.Intention, replace bool) error {
	options := new(api.WriteOptions).WithContext(ctx)
	if replace {
		scoped := func(namespace, name string) string {
			return cmp.Or(namespace, api.IntentionDefaultNamespace) + "/" + name
		}
		existing, _, err := connect.IntentionGetExact(scoped(i.SourceNS, i.SourceName), scoped(i.DestinationNS, i.DestinationName), new(api.QueryOptions).WithContext(ctx))
		if err != nil {
			return err
		}
		if existing != nil {
			if _, err = connect.IntentionUpsert(i, options); err == nil {
				c.Printf("Updated: %s\n", i)
			}
			return err
		}
	}
	// Unlike an upsert, this refuses to overwrite.
	_, _, err := connect.IntentionCreate(i, options) //nolint:staticcheck // see above
	if err == nil {
		c.Printf("Created: %s\n", i)
	}
	return err
}
