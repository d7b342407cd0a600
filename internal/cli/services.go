package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/model"
)

func serviceCommands() []Command {
	return []Command{{
		Name:     "services",
		Synopsis: "Register and deregister services on an agent",
		Example:  "legate services register -name=web -port=8080\nlegate services deregister -id=web",
	}, {
		Name:     "services register",
		Synopsis: "Register services with an agent",
		Args:     "[FILE...]",
		Help: "Registers the services of config files (HCL or JSON), or one that the flags describe. " +
			"The agent keeps each, also through restarts, until it is deregistered.",
		Example: "legate services register web.hcl\nlegate services register -name=web -port=8080 -tag=v2",
		Setup:   setupServicesRegister,
	}, {
		Name:     "services deregister",
		Synopsis: "Deregister services from an agent",
		Args:     "[FILE...]",
		Help:     "Removes the services of config files, or the one with -id, each with its checks and its sidecar.",
		Example:  "legate services deregister web.hcl\nlegate services deregister -id=web",
		Setup:    setupServicesDeregister,
	}}
}

func setupServicesRegister(f *Flags) Action {
	var flagged model.ServiceDefinition
	f.StringVar(&flagged.Name, "name", "", "The service's `name`.")
	f.StringVar(&flagged.ID, "id", "", "The service's `ID` on this agent. Default: its name.")
	f.StringVar(&flagged.Address, "address", "", "The service's `address`. Default: the node's.")
	f.IntVar(&flagged.Port, "port", 0, "The service's `port`.")
	f.StringVar(&flagged.SocketPath, "socket", "", "The `path` of the service's Unix socket.")
	kind := f.String("kind", "", "The service's `kind`, such as mesh-gateway.")
	tags := f.Strings("tag", "A `tag` of the service.")
	flagged.Meta = f.Pairs("meta", "Metadata, as `KEY=VALUE`.")
	tagged := f.Pairs("tagged-address", "A further address, as `TAG=HOST[:PORT]`.")

	return f.Cluster().Run(func(ctx context.Context, c *Console, client *api.Client, files []string) (err error) {
		flagged.Kind, flagged.Tags = model.ServiceKind(*kind), *tags
		if flagged.TaggedAddresses, err = parseTaggedAddresses(tagged); err != nil {
			return err
		}
		defs := []model.ServiceDefinition{flagged}
		switch {
		case len(files) == 0 && flagged.Name == "":
			return Failf(1, "Service registration requires at least one argument or flags: give a file, or -name.")
		case len(files) > 0 && anyFlagSet(f, "name", "id", "address", "port", "socket", "kind", "tag", "meta", "tagged-address"):
			return Failf(1, "Service registration requires arguments or -id, not both.")
		case len(files) > 0:
			if defs, err = readServiceFiles(c, files); err != nil {
				return err
			}
		}
		for i := range defs {
			// The client's own type would turn an unset weight into zero.
			if _, err := client.Raw().Write("/v1/agent/service/register", &defs[i], nil, new(api.WriteOptions).WithContext(ctx)); err != nil {
				return Failf(1, "Error registering service %q: %v", defs[i].Name, err)
			}
			c.Println("Registered service: " + printable(defs[i].Name))
		}
		return nil
	})
}

func anyFlagSet(f *Flags, names ...string) bool {
	for _, name := range names {
		if f.IsSet(name) {
			return true
		}
	}
	return false
}

func parseTaggedAddresses(pairs map[string]string) (map[string]model.ServiceAddress, error) {
	addresses := make(map[string]model.ServiceAddress, len(pairs))
	for tag, text := range pairs {
		host, port, err := net.SplitHostPort(text)
		if err != nil {
			host, port = text, "" // a bare host, or a bare IPv6 address
		}
		number, err := strconv.ParseUint(cmp.Or(port, "0"), 10, 16)
		if err != nil {
			return nil, Usagef("-tagged-address %s=%s: the port must be a number from 0 to 65535", tag, text)
		}
		addresses[tag] = model.ServiceAddress{Address: host, Port: int(number)}
	}
	return addresses, nil
}

func setupServicesDeregister(f *Flags) Action {
	id := f.String("id", "", "The service's `ID` on this agent.")
	return f.Cluster().Run(func(ctx context.Context, c *Console, client *api.Client, files []string) (err error) {
		defs := []model.ServiceDefinition{{ID: *id}}
		switch {
		case len(files) == 0 && *id == "":
			return Failf(1, "Service deregistration requires at least one argument or -id.")
		case len(files) > 0 && *id != "":
			return Failf(1, "Service deregistration requires arguments or -id, not both.")
		case len(files) > 0:
			if defs, err = readServiceFiles(c, files); err != nil {
				return err
			}
		}
		for i := range defs {
			id := defs[i].ServiceID()
			if err := client.Agent().ServiceDeregisterOpts(id, new(api.QueryOptions).WithContext(ctx)); err != nil {
				return Failf(1, "Error deregistering service %q: %v", id, err)
			}
			c.Println("Deregistered service: " + printable(id))
		}
		return nil
	})
}

// readServiceFiles reads files as an agent does, and so refuses them all if one is wrong.
func readServiceFiles(c *Console, files []string) ([]model.ServiceDefinition, error) {
	// Whether scripts may run is for the agent to say.
	cfg, err := config.Load(config.Sources{Dev: true, Paths: files, HCL: []string{"enable_local_script_checks = true"}})
	if err != nil {
		return nil, fmt.Errorf("reading the services: %w", err)
	}
	for _, warning := range cfg.Warnings {
		c.Warnf("Warning: %s", warning)
	}
	if len(cfg.Checks) > 0 {
		c.Warnf("Warning: checks outside a service block are ignored: move them into their service")
	}
	if len(cfg.Services) == 0 {
		return nil, errors.New(`the files define no service: write a block such as service { name = "web" }`)
	}
	return cfg.Services, nil
}
