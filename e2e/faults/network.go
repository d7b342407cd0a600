//go:build linux

package faults

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

// routerHost is an address of the test's own namespace, which every agent reaches.
const routerHost = "10.99.1.1"

// network gives each agent a network namespace, and routes between them in the
// test's own. It can drop what one agent sends to another, while the test
// still reaches both.
type network struct {
	t     testing.TB
	hosts int
}

func newNetwork(t testing.TB) *network {
	harness.Check(t, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o600))
	return &network{t: t}
}

// attach moves an agent that has not started into a new namespace.
func (n *network) attach(a *harness.Agent) {
	n.hosts++
	holder := harness.Start(n.t, harness.Command{
		Path: harness.Tool(n.t, "unshare"), Args: []string{"--net", "sh", "-c", "echo ready && exec sleep infinity"},
	})
	holder.WaitLog("ready")
	a.Host = fmt.Sprintf("10.99.%d.2", n.hosts)
	a.Wrap = []string{harness.Tool(n.t, "nsenter"), "--net", "--target", strconv.Itoa(holder.PID())}
	n.ip(nil, fmt.Sprintf(`link add name host%[1]d type veth peer name eth0 netns %[2]d
address add 10.99.%[1]d.1/24 dev host%[1]d
link set host%[1]d up
`, n.hosts, holder.PID()))
	n.ip(a.Wrap, fmt.Sprintf(`link set lo up
address add %s/24 dev eth0
link set eth0 up
route add default via 10.99.%d.1
`, a.Host, n.hosts))
}

// A route is one direction between two agents.
type route struct{ from, to *harness.Agent }

// drop discards every packet on the routes, without a word to the sender, until mend is called.
func (n *network) drop(routes []route) (mend func()) {
	n.rules("add", routes)
	return func() { n.rules("del", routes) }
}

func (n *network) rules(verb string, routes []route) {
	var script string
	for _, r := range routes {
		script += fmt.Sprintf("rule %s from %s to %s blackhole\n", verb, r.from.Host, r.to.Host)
	}
	n.ip(nil, script)
}

func (n *network) ip(enter []string, script string) {
	words := append(append([]string(nil), enter...), harness.Tool(n.t, "ip"), "-batch", "-")
	harness.Run(n.t, harness.Command{Path: words[0], Args: words[1:], Stdin: script}).OK()
}
