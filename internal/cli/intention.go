package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/consul/api"
)

func intentionCommands() []Command {
	return []Command{{
		Name:     "intention",
		Synopsis: "Say which services may connect to which",
		Help:     `A name may be "*" for every service. An exact destination outranks an exact source.`,
		Example:  "legate intention create -deny '*' db\nlegate intention create web db\nlegate intention check web db",
	}, {
		Name:     "intention create",
		Synopsis: "Allow or deny connections from one service to another",
		Args:     "[SOURCE DESTINATION | FILE...]",
		Example:  "legate intention create web db\nlegate intention create -deny -replace web db\nlegate intention create -file web-db.json",
		Setup:    setupIntentionCreate,
	}, {
		Name:     "intention check",
		Synopsis: "Say whether a connection would be allowed",
		Args:     "[SOURCE DESTINATION]",
		Help:     "Exits with 0 if it would be allowed, 1 if it would be denied, and 2 if that is not known.",
		Example:  "legate intention check web db",
		Setup:    setupIntentionCheck,
	}, {
		Name:     "intention get",
		Synopsis: "Show one intention",
		Args:     "ID|SOURCE [DESTINATION]",
		Example:  "legate intention get web db",
		Setup:    setupIntentionGet,
	}, {
		Name:     "intention list",
		Synopsis: "List all intentions, in the order in which they are tried",
		Help:     "Exits with 2 if there are none.",
		Example:  "legate intention list",
		Setup:    setupIntentionList,
	}, {
		Name:     "intention match",
		Synopsis: "List the intentions that apply to a service",
		Args:     "SERVICE",
		Example:  "legate intention match db\nlegate intention match -source web",
		Setup:    setupIntentionMatch,
	}, {
		Name:     "intention delete",
		Synopsis: "Delete one intention",
		Args:     "ID|SOURCE [DESTINATION]",
		Example:  "legate intention delete web db",
		Setup:    setupIntentionDelete,
	}}
}

func setupIntentionCheck(f *Flags) Action {
	const unknown = 2 // no failure may look like a deny
	agent := f.Cluster()
	return func(ctx context.Context, c *Console, args []string) error {
		if len(args) != 2 {
			return Failf(unknown, "Error: command requires exactly two arguments: src and dst")
		}
		client, err := agent.Client()
		if err != nil {
			return Failf(unknown, "Error: %v", err)
		}
		allowed, _, err := client.Connect().IntentionCheck(&api.IntentionCheck{Source: args[0], Destination: args[1]}, agent.Query().WithContext(ctx))
		if err != nil {
			return Failf(unknown, "Error checking the connection: %v", err)
		}
		if !allowed {
			c.Println("Denied")
			return Exit(1)
		}
		c.Println("Allowed")
		return nil
	}
}

// findIntention takes an ID, or a source and a destination.
func findIntention(client *api.Client, query *api.QueryOptions, args []string) (*api.Intention, error) {
	if len(args) == 1 {
		found, _, err := client.Connect().IntentionGet(args[0], query) //nolint:staticcheck // the only way to look up an ID
		if err == nil && found == nil {
			err = Failf(1, "Error: Intention with ID %q not found.", args[0])
		}
		return found, err
	}
	found, _, err := client.Connect().IntentionGetExact(args[0], args[1], query)
	if err == nil && found == nil {
		err = Failf(1, "Error: Intention with source %q and destination %q not found.", args[0], args[1])
	}
	return found, err
}

func setupIntentionGet(f *Flags) Action {
	agent, format := f.Cluster(), f.Format()
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, args []string) error {
		i, err := findIntention(client, agent.Query().WithContext(ctx), args)
		if err != nil {
			return err
		}
		rows := [][]string{{"Source:", intentionSource(i)}, {"Destination:", i.DestinationString()}, {"Action:", intentionAction(i)}}
		if i.ID != "" {
			rows = append(rows, []string{"ID:", i.ID})
		}
		if i.Description != "" {
			rows = append(rows, []string{"Description:", i.Description})
		}
		for _, key := range slices.Sorted(maps.Keys(i.Meta)) {
			rows = append(rows, []string{"Meta[" + key + "]:", i.Meta[key]})
		}
		if !i.CreatedAt.IsZero() {
			rows = append(rows, []string{"Created At:", i.CreatedAt.Local().Format(time.RFC850)})
		}
		return format.Print(c, i, nil, rows)
	})
}

func intentionSource(i *api.Intention) string {
	if i.SourcePeer != "" {
		return "peer:" + i.SourcePeer + "/" + i.SourceName
	}
	return i.SourceString()
}

func intentionAction(i *api.Intention) string {
	if len(i.Permissions) > 0 {
		return fmt.Sprintf("by request (%d permissions)", len(i.Permissions))
	}
	return string(i.Action)
}

func setupIntentionList(f *Flags) Action {
	agent, format := f.Cluster(), f.Format()
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		intentions, _, err := client.Connect().Intentions(agent.Query().WithContext(ctx))
		if err != nil {
			return Failf(1, "Failed to retrieve the intentions list: %v", err)
		}
		if len(intentions) == 0 && !format.IsJSON() {
			return Failf(2, "There are no intentions.")
		}
		var rows [][]string
		for _, i := range intentions {
			rows = append(rows, []string{i.ID, intentionSource(i), intentionAction(i), i.DestinationString(), strconv.Itoa(i.Precedence)})
		}
		return format.Print(c, intentions, []string{"ID", "Source", "Action", "Destination", "Precedence"}, rows)
	})
}

func setupIntentionMatch(f *Flags) Action {
	agent, format := f.Cluster(), f.Format()
	bySource := f.Bool("source", false, "Match the service as a source.")
	byDestination := f.Bool("destination", false, "Match the service as a destination. This is the default.")
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, args []string) error {
		match := &api.IntentionMatch{By: api.IntentionMatchDestination, Names: args}
		if *bySource {
			if match.By = api.IntentionMatchSource; *byDestination {
				return Failf(1, "Error: only one of -source or -destination may be specified")
			}
		}
		matches, _, err := client.Connect().IntentionMatch(match, agent.Query().WithContext(ctx))
		if err != nil {
			return Failf(1, "Error matching the connection: %v", err)
		}
		var rows [][]string
		for _, i := range matches[args[0]] {
			rows = append(rows, []string{i.String()})
		}
		return format.Print(c, matches[args[0]], nil, rows)
	})
}

func setupIntentionDelete(f *Flags) Action {
	return f.Cluster().Run(func(ctx context.Context, c *Console, client *api.Client, args []string) error {
		// Deleting by name succeeds either way, which would hide a slip of the finger.
		if _, err := findIntention(client, new(api.QueryOptions).WithContext(ctx), args); err != nil {
			return err
		}
		var err error
		if options := new(api.WriteOptions).WithContext(ctx); len(args) == 1 {
			_, err = client.Connect().IntentionDelete(args[0], options) //nolint:staticcheck // the only way to delete by ID
		} else {
			_, err = client.Connect().IntentionDeleteExact(args[0], args[1], options)
		}
		if err != nil {
			return Failf(1, "Error deleting the intention: %v", err)
		}
		c.Println("Intention deleted.")
		return nil
	})
}
