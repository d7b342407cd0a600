package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"os/exec"
	"strconv"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/child"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/interrupt"
	"github.com/legate-mesh/legate/internal/telemetry"
	"github.com/legate-mesh/legate/internal/watcher"
)

func watchCommands() []Command {
	return []Command{{
		Name:     "watch",
		Synopsis: "Run a command each time some data changes",
		Args:     "[COMMAND...]",
		Help: "The command gets the data as JSON on standard input, and its index in CONSUL_INDEX. If it fails, " +
			"the watch ends with status 1. With no command, the data is printed once.",
		Example: "legate watch -type=key -key=app/config ./reload.sh\nlegate watch -type=service -service=web -passingonly=true",
		Setup:   setUpWatch,
	}}
}

func setUpWatch(f *Flags) Action {
	agent := f.Cluster()
	var w config.Watch
	f.StringVar(&w.Type, "type", "", "The `type`: key, keyprefix, services, nodes, service, checks, event, connect_roots, connect_leaf or agent_service.")
	f.StringVar(&w.Key, "key", "", "The `key`, for the type key.")
	f.StringVar(&w.Prefix, "prefix", "", "The `prefix`, for keyprefix.")
	f.StringVar(&w.Service, "service", "", "The service's `name`, for service, checks and connect_leaf.")
	f.StringVar(&w.ServiceID, "service-id", "", "The service's `ID`, for agent_service.")
	f.StringVar(&w.State, "state", "", "The `status`, for checks: any, passing, warning or critical.")
	f.StringVar(&w.Name, "name", "", "The event's `name`, for event.")
	f.StringVar(&w.Filter, "filter", "", "A filter `expression`, for services, nodes, service and checks.")
	// Consul's takes its value as a word of its own too, which a boolean flag cannot.
	f.Func("passingonly", "Whether to keep only passing instances, `true|false`, for service.", func(value string) (err error) {
		w.PassingOnly, err = strconv.ParseBool(value)
		return err
	})
	tags := f.Strings("tag", "A `tag` that instances must have, for service.")
	shell := f.Bool("shell", true, "Run the command through $SHELL.")
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, command []string) error {
		w.Tags, w.Stale = *tags, agent.Stale
		if err := w.ValidateQuery(); err != nil {
			return Usagef("%v", err)
		}
		ctx, stop := interrupt.Context(ctx)
		defer stop()
		return runWatch(ctx, c, client, w, func(result watcher.Result) error {
			if len(command) == 0 {
				return cmp.Or(c.JSON(json.RawMessage(result.JSON)), Exit(0))
			}
			cmd := child.Shell(c.Getenv, strings.Join(command, " "))
			if !*shell {
				cmd = exec.Command(command[0], command[1:]...) //nolint:gosec,noctx // the user's own command, which Run ends
			}
			cmd.Stdout, cmd.Stderr = c.Out, c.Err
			if err := result.Run(ctx, cmd); err != nil {
				return Failf(1, "Error executing handler: %v", err)
			}
			return nil
		})
	})
}

// runWatch follows w until ctx ends or handle returns an error.
func runWatch(ctx context.Context, c *Console, client *api.Client, w config.Watch, handle func(watcher.Result) error) error {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var handlerErr error
	query := watcher.New(client, w, telemetry.NewLogger(c.Err, "watch", slog.LevelInfo, false), func(result watcher.Result) {
		if handlerErr = handle(result); handlerErr != nil {
			stop()
		}
	})
	err := query.First(watching)
	if err == nil {
		err = query.Follow(watching)
	}
	switch {
	case ctx.Err() != nil:
		return nil
	case err != nil:
		return Failf(1, "Error querying Consul agent: %v", err)
	}
	return handlerErr
}
