package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

func catalogCommands() []Command {
	return []Command{
		{Name: "catalog", Synopsis: "List datacenters, nodes and services", Example: "legate catalog services -tags"},
		catalogDatacentersCommand(), catalogNodesCommand(), catalogServicesCommand(),
	}
}

func catalogDatacentersCommand() Command {
	return Command{
		Name:     "catalog datacenters",
		Synopsis: "List the datacenters",
		Example:  "legate catalog datacenters",
		Setup: func(f *Flags) Action {
			format := f.Format()
			return f.Cluster().Run(func(_ context.Context, c *Console, client *api.Client, _ []string) error {
				names, err := client.Catalog().Datacenters()
				if err != nil {
					return Failf(1, "Error listing datacenters: %v", err)
				}
				return format.Print(c, names, nil, slices.Collect(slices.Chunk(names, 1)))
			})
		},
	}
}

func catalogNodesCommand() Command {
	return Command{
		Name:     "catalog nodes",
		Synopsis: "List the nodes",
		Example:  "legate catalog nodes -service web",
		Setup: func(f *Flags) Action {
			agent, format := f.Cluster(), f.Format()
			detailed := f.Bool("detailed", false, "Print whole IDs, tagged addresses and metadata.")
			service := f.String("service", "", "Only the nodes that run the service with this `name`.")
			near := f.String("near", "", "Put this `node` first. _agent is the agent's own.")
			filter := f.String("filter", "", "Only the nodes that match this `expression`.")
			meta := f.Pairs("node-meta", "Only the nodes with this `key=value` in their metadata.")
			return agent.Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
				query := agent.Query().WithContext(ctx)
				query.Near, query.Filter, query.NodeMeta = *near, *filter, meta
				nodes, err := listNodes(client.Catalog(), *service, query)
				switch {
				case err != nil:
					return Failf(1, "Error listing nodes: %v", err)
				case len(nodes) == 0 && !format.IsJSON():
					c.Warnf("No nodes match the given query - try expanding your search.")
					return nil
				}
				header, rows := nodeTable(nodes, *detailed)
				return format.Print(c, nodes, header, rows)
			})
		},
	}
}

func listNodes(catalog *api.Catalog, service string, query *api.QueryOptions) ([]*api.Node, error) {
	if service == "" {
		nodes, _, err := catalog.Nodes(query)
		return nodes, err
	}
	instances, _, err := catalog.Service(service, "", query)
	nodes, listed := []*api.Node{}, map[string]bool{}
	for _, on := range instances {
		if !listed[on.Node] {
			listed[on.Node] = true
			nodes = append(nodes, &api.Node{
				ID: on.ID, Node: on.Node, Address: on.Address, Datacenter: on.Datacenter, TaggedAddresses: on.TaggedAddresses, Meta: on.NodeMeta,
			})
		}
	}
	return nodes, err
}

func nodeTable(nodes []*api.Node, detailed bool) (header []string, rows [][]string) {
	header = []string{"Node", "ID", "Address", "DC"}
	if detailed {
		header = append(header, "TaggedAddresses", "Meta")
	}
	for _, node := range nodes {
		shortID, _, _ := strings.Cut(node.ID, "-")
		row := []string{node.Node, shortID, node.Address, node.Datacenter}
		if detailed {
			row[1] = node.ID
			row = append(row, sortedPairs(node.TaggedAddresses), sortedPairs(node.Meta))
		}
		rows = append(rows, row)
	}
	return header, rows
}

func sortedPairs(pairs map[string]string) string {
	var texts []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		texts = append(texts, key+"="+pairs[key])
	}
	return strings.Join(texts, ", ")
}

func catalogServicesCommand() Command {
	return Command{
		Name:     "catalog services",
		Synopsis: "List the services",
		Example:  "legate catalog services -tags",
		Setup: func(f *Flags) Action {
			agent, format := f.Cluster(), f.Format()
			withTags := f.Bool("tags", false, "Print each service's tags.")
			node := f.String("node", "", "Only the services of the node with this `name` or ID.")
			meta := f.Pairs("node-meta", "Only the services on nodes with this `key=value` in their metadata.")
			return agent.Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
				query := agent.Query().WithContext(ctx)
				query.NodeMeta = meta
				services, err := listServices(client.Catalog(), *node, query)
				switch {
				case err != nil:
					return Failf(1, "Error listing services: %v", err)
				case len(services) == 0 && !format.IsJSON():
					c.Warnf("No services match the given query - try expanding your search.")
					return nil
				}
				var rows [][]string
				for _, name := range slices.Sorted(maps.Keys(services)) {
					row := []string{name}
					if *withTags {
						row = append(row, strings.Join(slices.Compact(slices.Sorted(slices.Values(services[name]))), ","))
					}
					rows = append(rows, row)
				}
				return format.Print(c, services, nil, rows)
			})
		},
	}
}

// listServices returns the tags of each service, by its name.
func listServices(catalog *api.Catalog, node string, query *api.QueryOptions) (map[string][]string, error) {
	if node == "" {
		services, _, err := catalog.Services(query)
		return services, err
	}
	services := map[string][]string{}
	found, _, err := catalog.Node(node, query)
	if found != nil {
		for _, instance := range found.Services {
			services[instance.Service] = append(instance.Tags, services[instance.Service]...)
		}
	}
	return services, err
}
