//go:build linux

package faults

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
)

const managementToken = "6f1d3f0e-7a54-4c0b-9d27-0c6a1b5e8f31"

// The mesh allows by default, so that a proxy which loses its intentions lets a denied call through.
const sharedHCL = `
encrypt                  = "ZmF1bHRzLWZhdWx0cy1mYXVsdHMtZmF1bHRzLWZhdWw="
default_intention_policy = "allow"
acl {
  enabled        = true
  default_policy = "deny"
}
`

// Leaves are renewed and logs compacted all the time, so that faults meet that too.
const serverHCL = `
acl { tokens { initial_management = "` + managementToken + `" } }
connect {
  enabled = true
  ca_config { leaf_cert_ttl = "1m" }
}
autopilot { server_stabilization_time = "1s" }
raft_snapshot_threshold = 300
raft_trailing_logs      = 100
`

// With an agent token a client holds a replica. The other one relays its reads.
const replicaHCL = `acl { tokens { agent = "` + managementToken + `" } }`

// requestLimit is shorter than many faults, so that callers give up on requests that are applied later.
const requestLimit = 3 * time.Second

// cluster is three servers and two clients, each on a network of its own.
type cluster struct {
	*harness.Cluster
	t       testing.TB
	network *network
}

// withoutLogs keeps the harness from showing the log of every process that a long run has killed.
type withoutLogs struct{ testing.TB }

func (withoutLogs) Failed() bool { return false }

func startCluster(t testing.TB) *cluster {
	c := &cluster{t: t, network: newNetwork(withoutLogs{t})}
	c.Cluster = harness.NewCluster(withoutLogs{t}, 3, 2, harness.Config{HCL: sharedHCL, Token: managementToken})
	for _, a := range c.Agents() {
		c.network.attach(a)
	}
	for _, a := range c.Agents() {
		a.Join = c.JoinAddrs()
	}
	for _, server := range c.Servers {
		server.HCL += serverHCL
		mountDisk(t, server)
	}
	c.Clients[0].HCL += replicaHCL
	return c
}

// roles returns who is what now.
func (c *cluster) roles() map[role]*harness.Agent {
	first := c.Leader()
	rest := slices.DeleteFunc(slices.Clone(c.Servers), func(a *harness.Agent) bool { return a == first })
	return map[role]*harness.Agent{leader: first, follower1: rest[0], follower2: rest[1], client1: c.Clients[0], client2: c.Clients[1]}
}

// ask sends a request that gives up in time, and requires a 200 with each of the texts.
func (c *cluster) ask(a *harness.Agent, method, path, body string, texts ...string) (harness.Response, error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), requestLimit)
	defer cancel()
	response, err := a.Try(ctx, method, path, body)
	if err == nil {
		err = response.Is(http.StatusOK, texts...)
	}
	if err != nil {
		return response, fmt.Errorf("%s: %w", a.Name, err)
	}
	return response, nil
}

// must repeats a request that is safe to repeat until it works. A loaded machine can cause an election at any time.
func (c *cluster) must(method, path, body string) (response harness.Response) {
	c.t.Helper()
	harness.Eventually(c.t, method+" "+path, func() (err error) {
		response, err = c.ask(c.Servers[0], method, path, body)
		return err
	})
	return response
}

// insistOnAnyServer repeats a request until a server takes it, which may be after the faults have ended.
func (c *cluster) insistOnAnyServer(method, path, body string) error {
	return settle(c.t.Context(), errandLimit, func() (err error) {
		for _, server := range c.Servers {
			if _, err = c.ask(server, method, path, body); err == nil {
				break
			}
		}
		return err
	})
}

// saveLogs writes each agent's whole log into dir.
func (c *cluster) saveLogs(dir string) {
	for _, a := range c.Agents() {
		if a.Process != nil {
			harness.Check(c.t, os.WriteFile(filepath.Join(dir, a.Name+".log"), []byte(a.WholeLog()), 0o600))
		}
	}
}
