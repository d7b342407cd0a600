package harness

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
)

// A Cluster is durable servers, and clients that join them by retry_join.
type Cluster struct {
	Servers, Clients []*Agent

	t      testing.TB
	config Config
}

// NewCluster returns agents named server-1, client-1 and so on, which are not
// yet started. Each has its own copy of c.
func NewCluster(t testing.TB, servers, clients int, c Config) *Cluster {
	t.Helper()
	cluster := &Cluster{t: t, config: c}
	for i := range servers {
		server := c.withArgs("-server", fmt.Sprintf("-bootstrap-expect=%d", servers))
		server.Name = fmt.Sprintf("server-%d", i+1)
		cluster.Servers = append(cluster.Servers, New(t, server))
	}
	if servers > 1 {
		for _, server := range cluster.Servers {
			server.Join = cluster.JoinAddrs()
		}
	}
	for range clients {
		cluster.NewClient()
	}
	return cluster
}

// StartCluster is NewCluster and Start.
func StartCluster(t testing.TB, servers, clients int, c Config) *Cluster {
	t.Helper()
	return NewCluster(t, servers, clients, c).Start()
}

// NewClient adds a client that is not yet started.
func (c *Cluster) NewClient() *Agent {
	c.t.Helper()
	config := c.config.withArgs()
	config.Name = fmt.Sprintf("client-%d", len(c.Clients)+1)
	client := New(c.t, config)
	client.Join = c.JoinAddrs()
	c.Clients = append(c.Clients, client)
	return client
}

// Start starts each agent that is not running, and waits until all name a
// leader and every server is a Raft peer.
func (c *Cluster) Start() *Cluster {
	c.t.Helper()
	for _, a := range c.Agents() {
		if !a.Running() {
			a.Launch()
		}
	}
	for _, a := range c.Agents() {
		a.WaitLeader()
	}
	var peers []string
	for _, server := range c.Servers {
		peers = append(peers, `"`+server.RaftAddr()+`"`)
	}
	Eventually(c.t, "every server to be a peer", func() error {
		return c.Servers[0].Get("/v1/status/peers").Is(http.StatusOK, peers...)
	})
	return c
}

// Agents returns the servers and then the clients.
func (c *Cluster) Agents() []*Agent { return slices.Concat(c.Servers, c.Clients) }

// JoinAddrs returns each server's JoinAddr.
func (c *Cluster) JoinAddrs() []string {
	var addresses []string
	for _, server := range c.Servers {
		addresses = append(addresses, server.JoinAddr())
	}
	return addresses
}

// Leader waits for a running server that names itself as the leader. Pass the
// servers that are paused, so that they are not asked.
func (c *Cluster) Leader(except ...*Agent) *Agent {
	c.t.Helper()
	var leader *Agent
	Eventually(c.t, "a leader", func() error {
		for _, server := range c.running(except) {
			if named, _ := server.LeaderAddr(); named == server.RaftAddr() {
				leader = server
				return nil
			}
		}
		return fmt.Errorf("none of %d running servers leads", len(c.running(except)))
	})
	return leader
}

// Followers returns the running servers other than the leader.
func (c *Cluster) Followers() []*Agent {
	c.t.Helper()
	return c.running([]*Agent{c.Leader()})
}

func (c *Cluster) running(except []*Agent) []*Agent {
	return slices.DeleteFunc(slices.Clone(c.Servers), func(a *Agent) bool { return !a.Running() || slices.Contains(except, a) })
}
