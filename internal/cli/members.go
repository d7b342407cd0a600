package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
)

func memberCommands() []Command {
	return []Command{{
		Name:     "members",
		Synopsis: "List the members of the cluster",
		Help:     "Exits with status 2 if no member matches.",
		Example:  "legate members\nlegate members -status=failed -format=json",
		Setup:    setUpMembers,
	}, {
		Name:     "join",
		Synopsis: "Tell an agent to join a cluster",
		Args:     "ADDRESS...",
		Help:     "An address is HOST[:PORT] of any agent's cluster port. The agent proves itself with its encrypt key or its TLS files.",
		Example:  "legate join 10.0.0.1 10.0.0.2:8301",
		Setup:    setUpJoin,
	}, {
		Name:     "leave",
		Synopsis: "Take an agent out of its cluster and stop it",
		Help:     "The node's services leave the catalog at once. It keeps its key, and so can come back with no new token.",
		Example:  "legate leave",
		Setup:    setUpLeave,
	}, {
		Name:     "force-leave",
		Synopsis: "Mark a dead node as left, or remove a node for good",
		Args:     "NAME",
		Example:  "legate force-leave web-3\n# Also remove its key, so that it cannot come back by itself\nlegate force-leave -prune web-3",
		Setup:    setUpForceLeave,
	}}
}

var memberStatusNames = map[model.MemberStatus]string{
	model.MemberAlive: "alive", model.MemberLeft: "left", model.MemberFailed: "failed",
}

func memberStatus(m *api.AgentMember) string {
	return cmp.Or(memberStatusNames[model.MemberStatus(m.Status)], "leaving") // which only Consul reports
}

func setUpMembers(f *Flags) Action {
	agent, format := f.Agent(), f.Format()
	detailed := f.Bool("detailed", false, "Show each member's tags.")
	status := f.String("status", ".*", "Show only members whose status matches this regular `expression`.")
	var options api.MembersOpts
	f.BoolVar(&options.WAN, "wan", false, "Show only the servers.")
	f.StringVar(&options.Segment, "segment", api.AllSegments, "Accepted for Consul's scripts; there is only one `segment`.")
	f.StringVar(&options.Filter, "filter", "", "Show only members that match this filter `expression`.")
	return agent.Run(func(_ context.Context, c *Console, client *api.Client, _ []string) error {
		wanted, err := regexp.Compile(*status)
		if err != nil {
			return Failf(1, "Failed to compile status regexp: %v", err)
		}
		members, err := client.Agent().MembersOpts(options)
		if err != nil {
			return Failf(1, "Error retrieving members: %v", err)
		}
		members = slices.DeleteFunc(members, func(m *api.AgentMember) bool { return !wanted.MatchString(memberStatus(m)) })
		if len(members) == 0 {
			return Failf(2, "No member matches, or the token may read none")
		}
		// Consul lists its servers first.
		slices.SortFunc(members, func(a, b *api.AgentMember) int {
			return cmp.Or(cmp.Compare(a.Tags["role"], b.Tags["role"]), cmp.Compare(a.Name, b.Name))
		})
		header, rows := memberTable(members, *detailed)
		return format.Print(c, members, header, rows)
	})
}

func memberTable(members []*api.AgentMember, detailed bool) (header []string, rows [][]string) {
	header = []string{"Node", "Address", "Status", "Type", "Build", "Protocol", "DC", "Partition", "Segment"}
	if detailed {
		header = []string{"Node", "Address", "Status", "Tags"}
	}
	for _, m := range members {
		row := []string{m.Name, net.JoinHostPort(m.Addr, strconv.Itoa(int(m.Port))), memberStatus(m)}
		if detailed {
			var tags []string
			for _, key := range slices.Sorted(maps.Keys(m.Tags)) {
				tags = append(tags, key+"="+m.Tags[key])
			}
			rows = append(rows, append(row, strings.Join(tags, ",")))
			continue
		}
		kind, segment := "client", "<default>"
		if m.IsConsulServer() {
			kind, segment = "server", "<all>"
		}
		build, _, _ := strings.Cut(m.Tags["build"], ":")
		rows = append(rows, append(row, kind, build, m.Tags["vsn"], m.Tags["dc"], "default", segment))
	}
	return header, rows
}

func setUpJoin(f *Flags) Action {
	agent := f.Agent()
	wan := f.Bool("wan", false, "Refused: Legate does not federate datacenters.")
	return agent.Run(func(_ context.Context, c *Console, client *api.Client, addresses []string) error {
		joined := 0
		for _, address := range addresses {
			if err := client.Agent().Join(address, *wan); err != nil {
				c.Warnf("Error joining address '%s': %v", address, err)
			} else {
				joined++
			}
		}
		if joined == 0 {
			return Failf(1, "Failed to join any nodes.")
		}
		c.Println(fmt.Sprintf("Successfully joined cluster by contacting %d nodes.", joined))
		return nil
	})
}

func setUpLeave(f *Flags) Action {
	return f.Agent().Run(func(_ context.Context, c *Console, client *api.Client, _ []string) error {
		// Consul's agent may stop before it has answered.
		if err := client.Agent().Leave(); err != nil && !errors.Is(err, io.EOF) {
			return Failf(1, "Error leaving: %v", err)
		}
		c.Println("Graceful leave complete")
		return nil
	})
}

func setUpForceLeave(f *Flags) Action {
	agent := f.Agent()
	var options api.ForceLeaveOpts
	f.BoolVar(&options.Prune, "prune", false, "Remove the node from the list of members, with its key. This also cuts off a node that is alive.")
	f.BoolVar(&options.WAN, "wan", false, "Accepted for Consul's scripts; it has no effect.")
	return agent.Run(func(ctx context.Context, _ *Console, client *api.Client, args []string) error {
		if err := client.Agent().ForceLeaveOptions(args[0], options, new(api.QueryOptions).WithContext(ctx)); err != nil {
			return Failf(1, "Error force leaving: %v", err)
		}
		return nil
	})
}
