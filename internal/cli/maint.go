package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
)

func maintCommands() []Command {
	return []Command{{
		Name:     "maint",
		Synopsis: "Put the node or a service in maintenance mode",
		Help: "Maintenance mode is a critical check, so it takes the node or the service out of DNS, " +
			"of ?passing queries and of the mesh. It lasts through restarts. " +
			"With no flags, this shows what is in maintenance on the agent.",
		Example: "legate maint -enable -service=web -reason='new disk'\nlegate maint -disable -service=web\nlegate maint",
		Setup:   setupMaint,
	}}
}

func setupMaint(f *Flags) Action {
	enable := f.Bool("enable", false, "Turn maintenance mode on.")
	disable := f.Bool("disable", false, "Turn maintenance mode off.")
	reason := f.String("reason", "", "A `text` that says why, for other operators.")
	service := f.String("service", "", "The `ID` of a service on the agent. Default: the whole node.")
	return f.Agent().Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		switch {
		case *enable && *disable:
			return Failf(1, "Only one of -enable or -disable may be provided")
		case *reason != "" && !*enable:
			return Failf(1, "Reason may only be provided with -enable")
		case *service != "" && !*enable && !*disable:
			return Failf(1, "Service requires either -enable or -disable")
		case !*enable && !*disable:
			return listMaintenance(ctx, c, client.Agent())
		}
		if err := setMaintenance(ctx, client.Agent(), *service, *enable, *reason); err != nil {
			return err
		}
		now := "disabled"
		if *enable {
			now = "enabled"
		}
		if *service == "" {
			c.Printf("Node maintenance is now %s\n", now)
		} else {
			c.Printf("Service maintenance is now %s for %q\n", now, *service)
		}
		return nil
	})
}

func setMaintenance(ctx context.Context, agent *api.Agent, service string, enable bool, reason string) error {
	options := new(api.QueryOptions).WithContext(ctx)
	switch {
	case service == "" && enable:
		return agent.EnableNodeMaintenance(reason)
	case service == "":
		return agent.DisableNodeMaintenance()
	case enable:
		return agent.EnableServiceMaintenanceOpts(service, reason, options)
	default:
		return agent.DisableServiceMaintenanceOpts(service, options)
	}
}

func listMaintenance(ctx context.Context, c *Console, agent *api.Agent) error {
	checks, err := agent.ChecksWithFilterOpts("", new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(checks)) {
		switch check := checks[id]; {
		case id == model.NodeMaintenanceCheck:
			c.Printf("Node:\n  Name:   %s\n  Reason: %s\n\n", printable(check.Node), printable(check.Notes))
		case model.IsMaintenanceCheck(id):
			c.Printf("Service:\n  ID:     %s\n  Reason: %s\n\n", printable(check.ServiceID), printable(check.Notes))
		}
	}
	return nil
}
