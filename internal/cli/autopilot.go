package cli

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/consul/api"
)

func autopilotCommands() []Command {
	return []Command{{
		Name:     "operator autopilot",
		Synopsis: "Show and tune how servers are promoted and removed",
		Example:  "legate operator autopilot state",
	}, {
		Name:     "operator autopilot get-config",
		Synopsis: "Show autopilot's configuration",
		Example:  "legate operator autopilot get-config",
		Setup:    setupAutopilotGet,
	}, {
		Name:     "operator autopilot set-config",
		Synopsis: "Change autopilot's configuration",
		Help:     "A setting that is not given keeps its value.",
		Example:  "legate operator autopilot set-config -min-quorum=3",
		Setup:    setupAutopilotSet,
	}, {
		Name:     "operator autopilot state",
		Synopsis: "Show the servers' health",
		Example:  "legate operator autopilot state",
		Setup:    setupAutopilotState,
	}}
}

func setupAutopilotGet(f *Flags) Action {
	agent, format := f.Cluster(), f.Format()
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		config, err := client.Operator().AutopilotGetConfiguration(agent.Query().WithContext(ctx))
		if err != nil {
			return Failf(1, "Error querying Autopilot configuration: %v", err)
		}
		if format.IsJSON() {
			return c.JSON(config)
		}
		c.Printf("CleanupDeadServers = %v\n", config.CleanupDeadServers)
		c.Printf("LastContactThreshold = %v\n", config.LastContactThreshold)
		c.Printf("MaxTrailingLogs = %v\n", config.MaxTrailingLogs)
		c.Printf("MinQuorum = %v\n", config.MinQuorum)
		c.Printf("ServerStabilizationTime = %v\n", config.ServerStabilizationTime)
		c.Printf("RedundancyZoneTag = %q\n", config.RedundancyZoneTag)
		c.Printf("DisableUpgradeMigration = %v\n", config.DisableUpgradeMigration)
		c.Printf("UpgradeVersionTag = %q\n", config.UpgradeVersionTag)
		return nil
	})
}

func setupAutopilotSet(f *Flags) Action {
	const inert = "Stored for Consul's clients, with no effect."
	var (
		cleanup       = f.Bool("cleanup-dead-servers", true, "Remove dead servers from Raft.")
		contact       = f.Duration("last-contact-threshold", 0, "How overdue a server's reply may be before it is unhealthy, as a `duration`.")
		trailing      = f.Uint64("max-trailing-logs", 0, "The `number` of log entries by which a server may trail before it is unhealthy.")
		quorum        = f.Uint("min-quorum", 0, "The `number` of voters below which no dead one is removed.")
		stabilization = f.Duration("server-stabilization-time", 0, "How long a new server must be healthy before it votes, as a `duration`.")
		zoneTag       = f.String("redundancy-zone-tag", "", inert)
		noMigration   = f.Bool("disable-upgrade-migration", false, inert)
		versionTag    = f.String("upgrade-version-tag", "", inert)
	)
	return f.Cluster().Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		config, err := client.Operator().AutopilotGetConfiguration(new(api.QueryOptions).WithContext(ctx))
		if err != nil {
			return Failf(1, "Error querying for Autopilot configuration: %v", err)
		}
		overlay(f, "cleanup-dead-servers", &config.CleanupDeadServers, *cleanup)
		overlay(f, "last-contact-threshold", &config.LastContactThreshold, api.NewReadableDuration(*contact))
		overlay(f, "max-trailing-logs", &config.MaxTrailingLogs, *trailing)
		overlay(f, "min-quorum", &config.MinQuorum, *quorum)
		overlay(f, "server-stabilization-time", &config.ServerStabilizationTime, api.NewReadableDuration(*stabilization))
		overlay(f, "redundancy-zone-tag", &config.RedundancyZoneTag, *zoneTag)
		overlay(f, "disable-upgrade-migration", &config.DisableUpgradeMigration, *noMigration)
		overlay(f, "upgrade-version-tag", &config.UpgradeVersionTag, *versionTag)

		switch done, err := client.Operator().AutopilotCASConfiguration(config, new(api.WriteOptions).WithContext(ctx)); {
		case err != nil:
			return Failf(1, "Error setting Autopilot configuration: %v", err)
		case !done:
			return Failf(1, "Configuration could not be atomically updated, please try again")
		}
		c.Println("Configuration updated!")
		return nil
	})
}

// overlay sets a field only if its flag was given.
func overlay[T any](f *Flags, name string, field *T, value T) {
	if f.IsSet(name) {
		*field = value
	}
}

func setupAutopilotState(f *Flags) Action {
	agent, format := f.Cluster(), f.Format()
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		state, err := client.Operator().AutopilotState(agent.Query().WithContext(ctx))
		if err != nil {
			return Failf(1, "Error querying Autopilot state: %v", err)
		}
		if format.IsJSON() {
			return c.JSON(state)
		}
		c.Printf("Healthy:            %v\nFailure Tolerance:  %d\nLeader:             %s\n\n", state.Healthy, state.FailureTolerance, state.Leader)
		var rows [][]string
		for _, id := range slices.Sorted(maps.Keys(state.Servers)) {
			s := state.Servers[id]
			rows = append(rows, []string{
				s.Name, s.ID, s.Address, string(s.Status), string(s.NodeType), s.NodeStatus, strconv.FormatBool(s.Healthy),
				s.LastContact.Duration().Round(time.Millisecond).String(), strconv.FormatUint(s.LastIndex, 10),
			})
		}
		return c.Table([]string{"Name", "ID", "Address", "Status", "Node Type", "Node Status", "Healthy", "Last Contact", "Last Index"}, rows)
	})
}
