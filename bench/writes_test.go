//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
)

const kvWriters = 64

var kvValue = strings.Repeat("v", 256)

func kvPuts(t *testing.T, p product) []float64 {
	cluster := p.start(t, 3, 0, false)
	leader := cluster.Leader()
	defer profile(t, agentsOf(cluster), cpuProfile)()
	count, rate := hammer(t, kvWriters, func(_, n int) error {
		_, err := request(t.Context(), leader, "PUT", fmt.Sprint("/v1/kv/bench/", n), "", kvValue, holds("true", 1))
		return err
	})
	_, err := request(t.Context(), leader, "GET", "/v1/kv/bench/?keys", "", "", holds(`"bench/`, count))
	harness.Check(t, err)
	return []float64{rate}
}

func registrations(t *testing.T, p product) []float64 {
	const total = 1000 // a count and not a time, since the cost may grow with the node
	cluster := p.start(t, 1, 1, false)
	defer profile(t, agentsOf(cluster), cpuProfile)()
	began := time.Now()
	spread(t, 16, total, func(i int) error {
		_, err := call(cluster.Clients[0], "PUT", "/v1/agent/service/register", "", fmt.Sprintf(`{"ID":"web-%d","Name":"web","Port":8080}`, i))
		return err
	})
	rate := total / time.Since(began).Seconds()
	_, err := request(t.Context(), cluster.Servers[0], "GET", "/v1/catalog/service/web", "", "", holds(`"ServicePort":8080`, total))
	harness.Check(t, err)
	return []float64{rate}
}

// untilWritten returns once a takes a write.
func untilWritten(t *testing.T, a *harness.Agent) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(2 * time.Millisecond) {
		_, err := request(t.Context(), a, "PUT", "/v1/kv/first", "", "x", holds("true", 1))
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func firstWrite(t *testing.T, p product) []float64 {
	server := harness.NewCluster(t, 1, 0, p.config(t, false)).Servers[0]
	harness.Binary(t) // built before the clock starts
	began := time.Now()
	untilWritten(t, server.Launch())
	return []float64{milliseconds(time.Since(began))}
}

// failover kills the leader, and so its ports refuse connections.
func failover(t *testing.T, p product) []float64 {
	return replaceLeader(t, p, func(leader, _ *harness.Agent) { leader.Kill() })
}

// failoverFromSilence stops the leader as a power cut would, without a word to its peers.
func failoverFromSilence(t *testing.T, p product) []float64 {
	return replaceLeader(t, p, func(leader, follower *harness.Agent) {
		leaderNow := func() string { return harness.Decode[string](follower.Get("/v1/status/leader")) }
		former := leaderNow()
		leader.Pause()
		t.Cleanup(leader.Kill)
		// A write that is sent sooner goes to the stopped server, and Consul waits long for that.
		harness.Within(t, time.Minute, "another leader", func() error {
			if now := leaderNow(); now == "" || now == former {
				return fmt.Errorf("the leader is %q", now)
			}
			return nil
		})
	})
}

func replaceLeader(t *testing.T, p product, end func(leader, follower *harness.Agent)) []float64 {
	cluster := p.start(t, 3, 0, false)
	harness.Eventually(t, "three voters", func() error {
		_, err := request(t.Context(), cluster.Servers[0], "GET", "/v1/operator/raft/configuration", "", "", holds(`"Voter":true`, 3))
		return err
	})
	leader, follower := cluster.Leader(), cluster.Followers()[0]
	began := time.Now()
	end(leader, follower)
	untilWritten(t, follower)
	return []float64{milliseconds(time.Since(began))}
}
