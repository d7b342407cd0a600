//go:build bench

package bench

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

var fleetSize = flag.Int("fleet", 10000, "how many nodes scale/links simulates; each has five instances")

// TestScale runs Legate alone. A wrong answer fails it; a missed goal is only printed.
func TestScale(t *testing.T) {
	t.Run("crowd", writesBesideACrowd)
	t.Run("growth", growth)
	t.Run("links", linkedFleet)
}

func note(t *testing.T, what string, value float64, unit string) {
	fmt.Printf("%s: %s: %.1f %s\n", t.Name(), what, value, unit)
}

// judge is note for a figure that should not pass limit.
func judge(t *testing.T, what string, value, limit float64, unit string) {
	verdict := "met"
	if value > limit {
		verdict = "missed"
	}
	note(t, what, value, fmt.Sprintf("%s (at most %g: %s)", unit, limit, verdict))
}

// writesBesideACrowd times KV writes while 10,000 watchers of one service wait, and while they are answered.
func writesBesideACrowd(t *testing.T) {
	cluster := legate.start(t, 1, 0, true)
	server := cluster.Servers[0]
	seed(t, server, nodes, services, perService)
	wait := park(t, cluster, server, 10*usualWatchers, func(int) int { return 0 }, []string{newToken(t, server, "reader", discoveryRules)}, holdsChange)
	note(t, "memory with 10,000 watchers", memoryOf(t, processesOf(cluster.Servers)), "MB")

	judge(t, "slowest unrelated write while they wait", slices.Max(timeWritesDuring(t, server, func() { time.Sleep(time.Second) })), 100, "ms")
	var last, cpu float64
	writes := timeWritesDuring(t, server, func() {
		cpu = cpuOf(t, processesOf(cluster.Servers), func() {
			began := time.Now()
			changeFirstService(server)
			wait()
			last = milliseconds(time.Since(began))
		})
	})
	note(t, "one change: time to the last", last, "ms")
	note(t, "one change: CPU", cpu/1000, "ms")
	note(t, "median unrelated write while they are answered", median(writes), "ms")
	judge(t, "slowest unrelated write while they are answered", slices.Max(writes), 100, "ms")
}

// costs is what a server spends on a catalog.
type costs struct{ fillCPU, memory, restart, restartCPU float64 }

// growth compares the usual catalog with one of ten times its size.
func growth(t *testing.T) {
	var usual, large costs
	t.Run("5000", func(t *testing.T) { usual = costsAt(t, 1) })
	t.Run("50000", func(t *testing.T) { large = costsAt(t, 10) })
	if usual == (costs{}) || large == (costs{}) {
		return // one of them failed, or the command line chose the other
	}
	judge(t, "restart with 50,000 instances", large.restart, 2000, "ms")
	judge(t, "growth of the CPU to register them", large.fillCPU/usual.fillCPU, 10, "times")
	judge(t, "growth of the memory", large.memory/usual.memory, 10, "times")
	judge(t, "growth of the CPU to restart", large.restartCPU/usual.restartCPU, 10, "times")
}

func costsAt(t *testing.T, times int) (c costs) {
	cluster := legate.start(t, 1, 0, false)
	server := cluster.Servers[0]
	c.fillCPU = cpuOf(t, processesOf(cluster.Servers), func() { seed(t, server, times*nodes, times*services, perService) }) / 1000
	_, c.memory = memoryAtRest(t, processesOf(cluster.Servers))

	server.Kill()
	conns.closeIdle()
	began := time.Now()
	untilWritten(t, server.Launch())
	c.restart, c.restartCPU = milliseconds(time.Since(began)), cpuSoFar(t, processesOf(cluster.Servers))/1000
	spread(t, 4, times*services, func(i int) error {
		_, err := request(t.Context(), server, "GET", fmt.Sprintf("/v1/health/service/svc-%d?passing", i), "", "", holds(instanceMark, perService))
		return err
	})
	note(t, "CPU to register them", c.fillCPU, "ms")
	note(t, "memory", c.memory, "MB")
	note(t, "from a kill to the next write", c.restart, "ms")
	note(t, "the same: CPU", c.restartCPU, "ms")
	return c
}

// linkedFleet links a fleet to three servers, changes a service that every node watches, and cuts every link.
func linkedFleet(t *testing.T) {
	const instancesEach = 5 // of a node, and of a service
	size := *fleetSize
	cluster := legate.start(t, 3, 0, true)
	leader, servers := cluster.Leader(), processesOf(cluster.Servers)
	f := startFleet(t, cluster, size)
	each := func(work func()) float64 { return cpuOf(t, servers, work) / float64(size) }
	seedInstances(t, leader, size, size, instancesEach)
	f.watch(t, "svc-0")

	profiled := profile(t, agentsOf(cluster), cpuProfile)
	note(t, "servers' CPU for an idle link", each(func() { time.Sleep(*span) })/span.Seconds(), "µs a second")
	note(t, "servers' memory, all three", memoryOf(t, servers), "MB")
	profiled()
	profile(t, agentsOf(cluster), heapProfile)()

	var pushCPU, pushTime []float64
	for i := range 5 {
		output, began := fmt.Sprint("change ", i), time.Now()
		pushCPU = append(pushCPU, each(func() {
			setFirstCheck(leader, output)
			f.awaitOutput(t, "svc-0", output)
		}))
		pushTime = append(pushTime, milliseconds(time.Since(began)))
		time.Sleep(time.Second)
	}
	note(t, "servers' CPU to push a change to a node", median(pushCPU), "µs")
	note(t, "a change reaches every node, median of five", median(pushTime), "ms")
	judge(t, "the slowest of them", slices.Max(pushTime), 1000, "ms")

	before := leader.Get("/v1/health/state/critical").Index()
	began := time.Now()
	note(t, "servers' CPU for a node to link again", each(func() { f.relink(t) }), "µs")
	note(t, "all link again at once", milliseconds(time.Since(began)), "ms")
	time.Sleep(9 * time.Second) // a node is failed 7 s after it was last heard, or after a rush
	checks := harness.Decode[api.HealthChecks](leader.Get("/v1/health/state/any?filter=CheckID==serfHealth"))
	if len(checks) != size+len(servers) {
		t.Fatalf("the catalog has %d nodes, want %d", len(checks), size+len(servers))
	}
	failed := slices.DeleteFunc(checks, func(c *api.HealthCheck) bool { return c.Status == api.HealthPassing && c.ModifyIndex <= before })
	judge(t, "marked failed meanwhile", float64(len(failed)), 0, "nodes")
}
