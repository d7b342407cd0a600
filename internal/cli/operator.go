package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/consul/api"
)

func operatorCommands() []Command {
	return append(autopilotCommands(), Command{
		Name:     "operator",
		Synopsis: "Look after the servers",
		Example:  "legate operator raft list-peers",
	}, Command{
		Name:     "operator raft",
		Synopsis: "Show and change Raft's peers",
		Example:  "legate operator raft list-peers",
	}, Command{
		Name:     "operator raft list-peers",
		Synopsis: "List the servers in Raft",
		Help:     "When there is no leader, -stale shows what one server knows.",
		Example:  "legate operator raft list-peers",
		Setup:    setupListPeers,
	}, Command{
		Name:     "operator raft remove-peer",
		Synopsis: "Remove a server from Raft",
		Help: "This is for a dead server that autopilot has not removed. One that still runs is taken in again " +
			"within about a minute: stop it with `legate leave` instead.",
		Example: "legate operator raft remove-peer -address=10.0.0.3:8300",
		Setup:   setupRemovePeer,
	}, Command{
		Name:     "operator raft transfer-leader",
		Synopsis: "Hand the lead to another server",
		Example:  "legate operator raft transfer-leader",
		Setup:    setupTransferLeader,
	}, Command{
		Name:     "operator usage",
		Synopsis: "Show how much the cluster holds",
		Example:  "legate operator usage instances",
	}, Command{
		Name:     "operator usage instances",
		Synopsis: "Count nodes, services and instances",
		Example:  "legate operator usage instances",
		Setup:    setupUsage,
	})
}

func setupListPeers(f *Flags) Action {
	agent, format := f.Cluster(), f.Format()
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		raft, err := client.Operator().RaftGetConfiguration(agent.Query().WithContext(ctx))
		if err != nil {
			return Failf(1, "Error getting peers: %v", err)
		}
		var newest uint64
		for _, server := range raft.Servers {
			newest = max(newest, server.LastIndex)
		}
		var rows [][]string
		for _, server := range raft.Servers {
			role, index, trails := "follower", "-", "-"
			if server.Leader {
				role = "leader"
			}
			if server.LastIndex > 0 { // only the leader knows it
				index = strconv.FormatUint(server.LastIndex, 10)
			}
			if server.LastIndex > 0 && !server.Leader {
				trails = commits(newest - server.LastIndex)
			}
			rows = append(rows, []string{
				server.Node, server.ID, server.Address, role, strconv.FormatBool(server.Voter), server.ProtocolVersion, index, trails,
			})
		}
		header := []string{"Node", "ID", "Address", "State", "Voter", "RaftProtocol", "Commit Index", "Trails Leader By"}
		return format.Print(c, raft.Servers, header, rows)
	})
}

func commits(count uint64) string {
	if count == 1 {
		return "1 commit"
	}
	return fmt.Sprintf("%d commits", count)
}

func setupRemovePeer(f *Flags) Action {
	address := f.String("address", "", "The server's `IP:PORT`, as list-peers shows it.")
	id := f.String("id", "", "The server's node `ID`.")
	return f.Cluster().Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		remove, field, value := client.Operator().RaftRemovePeerByID, "id", *id
		switch {
		case *id == "" && *address == "":
			return Failf(1, "Error removing peer: an address or id is required for the peer to remove")
		case *id != "" && *address != "":
			return Failf(1, "Error removing peer: cannot give both an address and id")
		case *id == "":
			remove, field, value = client.Operator().RaftRemovePeerByAddress, "address", *address
		}
		if err := remove(value, new(api.WriteOptions).WithContext(ctx)); err != nil {
			return Failf(1, "Error removing peer: %v", err)
		}
		c.Printf("Removed peer with %s %q\n", field, value)
		return nil
	})
}

func setupTransferLeader(f *Flags) Action {
	id := f.String("id", "", "The node `ID` of the new leader. Default: the voter that is furthest ahead.")
	return f.Cluster().Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		if _, err := client.Operator().RaftLeaderTransfer(*id, new(api.QueryOptions).WithContext(ctx)); err != nil {
			return Failf(1, "Error transferring leadership: %v", err)
		}
		c.Println("Success")
		return nil
	})
}

func setupUsage(f *Flags) Action {
	agent, format := f.Cluster(), f.Format()
	onlyBillable := f.Bool("billable", false, "Show only the services that are not proxies or gateways.")
	onlyMesh := f.Bool("connect", false, "Show only the mesh's services.")
	f.Bool("all-datacenters", false, "Has no effect: a cluster is one datacenter.")
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		if *onlyBillable && *onlyMesh {
			return Failf(1, "Cannot specify both -billable and -connect flags")
		}
		usage, _, err := client.Operator().Usage(agent.Query().WithContext(ctx))
		if err != nil {
			return Failf(1, "Error fetching usage information: %v", err)
		}
		if format.IsJSON() {
			return c.JSON(usage)
		}
		for datacenter, counts := range usage.Usage {
			if !*onlyMesh {
				c.Printf("Billable Service Instances Total: %d\n", counts.BillableServiceInstances)
				c.Printf("%s Billable Service Instances: %d\n\n", datacenter, counts.BillableServiceInstances)
				c.Printf("Nodes: %d\nServices: %d\nService instances: %d\n\n", counts.Nodes, counts.Services, counts.ServiceInstances)
			}
			if !*onlyBillable {
				if err := printMeshUsage(c, counts.ConnectServiceInstances); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func printMeshUsage(c *Console, byKind map[string]int) error {
	var rows [][]string
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		rows = append(rows, []string{kind, strconv.Itoa(byKind[kind])})
	}
	c.Println("Connect Services")
	return c.Table([]string{"Type", "Service instances"}, rows)
}
