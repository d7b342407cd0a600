//go:build bench

package bench

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
)

const usualWatchers = 1000

// park has watchers blocking reads wait on via. wait returns once each has its answer, which must pass check.
func park(t *testing.T, cluster *harness.Cluster, via *harness.Agent, watchers int, service func(int) int, tokens []string, check func([]byte) error) (wait func()) {
	path := func(i int) string { return fmt.Sprint("/v1/health/service/svc-", service(i)) }
	// Each token's index is its own, since it covers the token's rules.
	var indexes sync.Map
	kinds := max(len(tokens), services)
	spread(t, 8, kinds, func(i int) error {
		index, err := call(via, "GET", path(i), tokens[i%len(tokens)], "")
		indexes.Store(i, index)
		return err
	})
	ctx, cancel := context.WithCancel(t.Context())
	var parked sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		parked.Wait()
	})
	failures := make([]error, watchers)
	for i := range watchers {
		index, _ := indexes.Load(i % kinds)
		parked.Go(func() {
			_, failures[i] = request(ctx, via, "GET", fmt.Sprint(path(i), "?wait=10m&index=", index), tokens[i%len(tokens)], "", check)
		})
	}
	time.Sleep(time.Second) // for them to be sent at all
	settle(t, processesOf(cluster.Agents()))
	return func() {
		parked.Wait()
		harness.Check(t, cmp.Or(failures...))
	}
}

// changeFirstService changes one check of svc-0, so that its answer passes holdsChange.
func changeFirstService(server *harness.Agent) { setFirstCheck(server, "changed") }

func setFirstCheck(server *harness.Agent, output string) {
	server.Put("/v1/catalog/register", fmt.Sprintf(`{"Node":"node-0","SkipNodeUpdate":true,
		"Check":{"CheckID":"c-0","Name":"up","ServiceID":"i-0","Status":"warning","Output":%q}}`, output)).Want(200)
}

// holdsChange reads a whole answer once, since its reader shares the cores with the writer.
func holdsChange(answer []byte) error {
	first := answer[:len(answer)/perService*2] // node-0 sorts first
	return cmp.Or(holds(`"Output":"changed"`, 1)(first), holds(instanceMark, perService)(answer))
}

// oneChange returns the CPU time that one change to svc-0 costs with its watchers on via, and how long the last waits.
func oneChange(t *testing.T, cluster *harness.Cluster, via *harness.Agent, tokens []string) (cpu, last float64) {
	wait := park(t, cluster, via, usualWatchers, func(int) int { return 0 }, tokens, holdsChange)
	defer profile(t, agentsOf(cluster), cpuProfile)()
	cpu = cpuOf(t, processesOf(cluster.Agents()), func() {
		began := time.Now()
		changeFirstService(cluster.Servers[0])
		wait()
		last = milliseconds(time.Since(began))
	})
	return cpu / 1000, last
}

func fanOut(t *testing.T, p product) []float64 {
	cluster := p.start(t, 1, 0, true)
	server := cluster.Servers[0]
	seed(t, server, nodes, services, perService)
	cpu, last := oneChange(t, cluster, server, []string{newToken(t, server, "reader", discoveryRules)})
	return []float64{cpu, last}
}

func fanOutThroughClient(t *testing.T, p product) []float64 {
	cluster := p.start(t, 1, 1, true)
	seed(t, cluster.Servers[0], nodes, services, perService)
	tokens := make([]string, 250)
	for i := range tokens {
		tokens[i] = newToken(t, cluster.Servers[0], fmt.Sprint("own-", i), fmt.Sprintf(`%s service "own-%d" { policy = "write" }`, discoveryRules, i))
	}
	cpu, _ := oneChange(t, cluster, cluster.Clients[0], tokens)
	return []float64{cpu}
}

func catalogWrite(t *testing.T, p product) []float64 {
	cluster := p.start(t, 1, 0, false)
	server := cluster.Servers[0]
	seed(t, server, nodes, services, perService)
	wait := park(t, cluster, server, usualWatchers, func(i int) int { return i % services }, []string{""}, holds(`"ID":"last"`, 1))
	const writers = 16
	var ports [writers]int
	cpu := cpuEach(t, cluster, writers, func(worker, n int) error {
		ports[worker] = n%65535 + 1
		body := fmt.Sprintf(`{"Node":"writer-%d","Address":"127.2.0.1","Service":{"Service":"written","Port":%d}}`, worker, ports[worker])
		_, err := request(t.Context(), server, "PUT", "/v1/catalog/register", "", body, holds("true", 1))
		return err
	})
	for worker, port := range ports {
		server.Get(fmt.Sprint("/v1/catalog/node/writer-", worker)).Want(200, fmt.Sprintf(`"Port":%d,`, port))
	}
	// Each watcher must still be there, and have slept until its own service changes.
	var last []string
	for i := range services {
		last = append(last, fmt.Sprintf(`{"Service":{"Verb":"set","Node":"node-%d","Service":{"ID":"last","Service":"svc-%[1]d"}}}`, i))
	}
	transact(t, server, last)
	wait()
	return []float64{cpu}
}
