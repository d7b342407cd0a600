package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/interrupt"
)

func runtimeCommands() []Command {
	return []Command{{
		Name:     "info",
		Synopsis: "Print an agent's statistics",
		Example:  "legate info",
		Setup:    setUpInfo,
	}, {
		Name:     "monitor",
		Synopsis: "Follow an agent's log",
		Help:     "The level may be lower than the agent's own.",
		Example:  "legate monitor -log-level=debug",
		Setup:    setUpMonitor,
	}, {
		Name:     "reload",
		Synopsis: "Make an agent read its configuration files again",
		Help: "Applies services, checks, watches, the log level, TLS files and the agent's tokens, as SIGHUP does. " +
			"If a file is faulty, the error is printed and nothing changes.",
		Example: "legate reload",
		Setup: func(f *Flags) Action {
			return f.Agent().Run(func(_ context.Context, c *Console, client *api.Client, _ []string) error {
				if err := client.Agent().Reload(); err != nil {
					return Failf(1, "Error reloading: %v", err)
				}
				c.Println("Configuration reload triggered")
				return nil
			})
		},
	}}
}

func setUpInfo(f *Flags) Action {
	format := f.Format()
	return f.Agent().Run(func(_ context.Context, c *Console, client *api.Client, _ []string) error {
		var self struct{ Stats map[string]map[string]string }
		if _, err := client.Raw().Query("/v1/agent/self", &self, nil); err != nil {
			return Failf(1, "Error querying agent: %v", err)
		}
		if format.IsJSON() {
			return c.JSON(self.Stats)
		}
		for _, section := range slices.Sorted(maps.Keys(self.Stats)) {
			c.Printf("%s:\n", printable(section))
			for _, name := range slices.Sorted(maps.Keys(self.Stats[section])) {
				c.Printf("\t%s = %s\n", printable(name), printable(self.Stats[section][name]))
			}
		}
		return nil
	})
}

func setUpMonitor(f *Flags) Action {
	level := f.String("log-level", "info", "The lowest `level` to show: trace, debug, info, warn or error.")
	asJSON := f.Bool("log-json", false, "Print JSON lines.")
	return f.Agent().Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		ctx, stop := interrupt.Context(ctx)
		defer stop()
		monitor := client.Agent().Monitor
		if *asJSON {
			monitor = client.Agent().MonitorJSON
		}
		lines, err := monitor(*level, ctx.Done(), new(api.QueryOptions).WithContext(ctx))
		if err != nil {
			return Failf(1, "Error starting monitor: %v", err)
		}
		for {
			select {
			case <-ctx.Done():
				return nil
			case line := <-lines:
				// The client marks the end of the stream with an empty line.
				if line != "" {
					c.Println(line)
				} else if ctx.Err() == nil {
					return Failf(1, "Remote side ended the monitor! The agent has stopped, or the token no longer has agent:read.")
				}
			}
		}
	})
}
