package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// aclCluster starts servers and one client under default deny. The client
// joins with a join token and has no ACL token at all.
func aclCluster(t *testing.T, servers int, clientHCL string) (cluster *harness.Cluster, client *harness.Agent) {
	t.Helper()
	cluster = harness.StartCluster(t, servers, 0, aclConfig("enable_debug = true"))
	leader := cluster.Leader()
	joinToken := leader.CLI("join-token", "create", "-address", "http://"+leader.HTTPAddr()).OK()
	client = cluster.NewClient()
	client.Join, client.Args, client.HCL = nil, []string{"-join-token", joinToken}, aclDeny+"enable_debug = true\n"+clientHCL
	cluster.Start()
	return cluster, client
}

func aclServiceToken(t testing.TB, a *harness.Agent, service, more string) *api.ACLToken {
	t.Helper()
	return harness.Decode[*api.ACLToken](a.Put("/v1/acl/token", `{"ServiceIdentities":[{"ServiceName":"`+service+`"}]`+more+`}`))
}

// TestACLInACluster shares one cluster among its parts, which run in turn.
func TestACLInACluster(t *testing.T) {
	t.Parallel()
	cluster, client := aclCluster(t, 3, "")
	t.Run("a new token works everywhere at once", func(t *testing.T) { aclNewTokensWork(t, cluster) })
	t.Run("a deleted token is refused everywhere", func(t *testing.T) {
		token := aclServiceToken(t, client, "web", "")
		aclRefusedEverywhere(t, cluster, token, func() time.Time {
			client.Do("DELETE", "/v1/acl/token/"+token.AccessorID, "").Want(200)
			return time.Now()
		})
	})
	t.Run("an expired token is refused everywhere", func(t *testing.T) {
		token := aclServiceToken(t, client, "web", `,"ExpirationTTL":"5s"`)
		aclRefusedEverywhere(t, cluster, token, func() time.Time { return *token.ExpirationTime })
	})
	t.Run("a service outlives its token only until it is deregistered", func(t *testing.T) { aclOrphanLeaves(t, cluster.Leader(), client) })
	t.Run("tokens that share a watch see only their own results", func(t *testing.T) { aclSharedWatches(t, cluster) })
	t.Run("unknown tokens leave nothing", func(t *testing.T) { aclFlood(t, cluster) })
}

func aclNewTokensWork(t *testing.T, cluster *harness.Cluster) {
	leader := cluster.Leader()
	load, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for i := range 4 {
		writers.Go(func() {
			for n := 0; load.Err() == nil; n++ {
				_, _ = leader.Try(load, "PUT", fmt.Sprintf("/v1/kv/load/%d", i), fmt.Sprint(n))
			}
		})
	}
	paths := []string{"/v1/acl/token/self?stale", "/v1/health/service/web?stale", "/v1/health/service/web?cached", "/v1/agent/services"}
	for round := range 5 * len(paths) {
		for _, agent := range cluster.Agents() {
			agent.Get(paths[round%len(paths)], aclHeader(aclServiceToken(t, leader, "web", ""))).Want(200)
		}
	}
}

// aclRefusedEverywhere warms every agent's caches and parks queries with token.
// end ends the token, and returns when it did or will.
func aclRefusedEverywhere(t *testing.T, cluster *harness.Cluster, token *api.ACLToken, end func() time.Time) {
	const promise = time.Second
	paths := []string{"/v1/health/service/web?cached", "/v1/agent/connect/ca/leaf/web?", "/v1/catalog/services?stale"}
	var parked sync.WaitGroup
	defer parked.Wait()
	refusedAt := make(chan time.Time, len(paths)*len(cluster.Agents()))
	for _, agent := range cluster.Agents() {
		for _, path := range paths {
			index := agent.Get(path, aclHeader(token)).Want(200).Index()
			parked.Go(func() {
				response, err := agent.Try(t.Context(), "GET", fmt.Sprintf("%s&index=%d&wait=20s", path, index), "", aclHeader(token))
				if err != nil || response.Status != 403 {
					t.Errorf("%s, parked on %s: %d %.100s %v", agent.Name, path, response.Status, response.Body, err)
				}
				refusedAt <- time.Now()
			})
		}
	}
	harness.Throughout(t, 300*time.Millisecond, "the queries stay parked", func() error {
		if len(refusedAt) > 0 {
			return fmt.Errorf("%d have returned", len(refusedAt))
		}
		return nil
	})
	ended := end()
	parked.Wait()
	close(refusedAt)
	for at := range refusedAt {
		if late := at.Sub(ended); late > promise {
			t.Errorf("a parked query was refused %s after the token's end", late)
		}
	}
	for _, agent := range cluster.Agents() {
		for _, path := range paths {
			agent.Get(path, aclHeader(token)).Want(403, "ACL not found")
		}
	}
}

func aclListed(a *harness.Agent, service string, want int) func() error {
	return func() error {
		if got := len(harness.Decode[[]api.CatalogService](a.Get("/v1/catalog/service/" + service))); got != want {
			return fmt.Errorf("the catalog has %d of %s, not %d", got, service, want)
		}
		return nil
	}
}

func aclOrphanLeaves(t *testing.T, leader, client *harness.Agent) {
	token := aclServiceToken(t, leader, "orphan", "")
	client.Put("/v1/agent/service/register", `{"Name":"orphan","Port":1,"Connect":{"SidecarService":{}}}`, aclNone).Want(403)
	client.Put("/v1/agent/service/register", `{"Name":"orphan","Port":1,"Connect":{"SidecarService":{}}}`, aclHeader(token)).Want(200)
	harness.Check(t, aclListed(leader, "orphan", 1)())
	leader.Do("DELETE", "/v1/acl/token/"+token.AccessorID, "").Want(200)
	client.Put("/v1/agent/service/deregister/orphan", "").Want(200)
	harness.Within(t, 2*time.Second, "the service has gone", aclListed(leader, "orphan", 0))
	harness.Within(t, 2*time.Second, "its sidecar has gone", aclListed(leader, "orphan-sidecar-proxy", 0))
}

// aclSharedWatches gives tokens random rights over the nodes of one service,
// and checks each answer against what that token alone may see.
func aclSharedWatches(t *testing.T, cluster *harness.Cluster) {
	const seed, nodes, tokens, rounds = 5, 6, 8, 8
	random, leader := rand.New(rand.NewPCG(seed, seed)), cluster.Leader()
	register := func(node, port int) {
		leader.Put("/v1/catalog/register", fmt.Sprintf(`{"Node":"shared-%d","Address":"127.0.0.1","Service":{"Service":"shared","Port":%d}}`, node, port)).Want(200)
	}
	for node := range nodes {
		register(node, 1)
	}
	visible := make(map[*api.ACLToken][]string)
	for i := range tokens {
		// Every token sees the node whose change wakes them all.
		names, rules := []string{}, `service "shared" { policy = "read" }`
		for node := range nodes {
			if node == 0 || random.IntN(2) == 0 {
				names = append(names, fmt.Sprintf("shared-%d", node))
				rules += fmt.Sprintf("\nnode \"shared-%d\" { policy = \"read\" }", node)
			}
		}
		visible[aclToken(t, leader, fmt.Sprintf("shared-%d", i), rules)] = names
	}

	var watchers sync.WaitGroup
	for _, agent := range cluster.Agents() {
		for token, want := range visible {
			options := &api.QueryOptions{UseCache: random.IntN(2) == 0}
			watchers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
				defer cancel()
				health := agent.APIAs(token.SecretID).Health()
				for port := 0; port < 1+rounds; {
					entries, meta, err := health.Service("shared", "", false, options.WithContext(ctx))
					var got []string
					for _, entry := range entries {
						got, port = append(got, entry.Node.Node), max(port, entry.Service.Port)
					}
					if slices.Sort(got); err != nil || !slices.Equal(got, want) {
						t.Errorf("on %s a token saw %v, and may see %v (%v)", agent.Name, got, want, err)
						return
					}
					options.WaitIndex = meta.LastIndex
				}
			})
		}
	}
	for round := range rounds {
		register(1+random.IntN(nodes-1), 1+round)
		register(0, 2+round)
		for _, agent := range cluster.Agents() {
			agent.Get("/v1/health/service/shared?cached").Want(200) // an unfiltered answer that must reach none of them
		}
	}
	watchers.Wait()
}

func aclFlood(t *testing.T, cluster *harness.Cluster) {
	for _, agent := range cluster.Agents() {
		followed := aclMetric(t, agent, "acl_tokens_followed")
		logged := len(agent.Log())
		for i := range 200 {
			agent.Get("/v1/health/service/web?cached", fmt.Sprintf("X-Consul-Token: guess-%d", i)).Want(403, "ACL not found")
		}
		harness.Eventually(t, "no more tokens are followed", func() error {
			if now := aclMetric(t, agent, "acl_tokens_followed"); now > followed {
				return fmt.Errorf("%v, from %v", now, followed)
			}
			return nil
		})
		if added := agent.Log()[logged:]; strings.Count(added, "\n") > 5 || strings.Contains(added, "guess-") {
			t.Errorf("%s logged:\n%s", agent.Name, added)
		}
	}
}

// aclMetric returns a metric, which must be there, by its Prometheus name less "consul_".
func aclMetric(t testing.TB, a *harness.Agent, name string) (value float64) {
	t.Helper()
	_, after, _ := strings.Cut(a.Get("/v1/agent/metrics?format=prometheus").Want(200).Body, "\nconsul_"+name+" ")
	if _, err := fmt.Sscan(after, &value); err != nil {
		t.Fatalf("%s has no metric %s: %v", a.Name, name, err)
	}
	return value
}

func TestACLWithoutALink(t *testing.T) {
	t.Parallel()
	cluster, client := aclCluster(t, 1, `acl { tokens { agent_recovery = "rescue" } }`)
	const path = "/v1/health/service/consul?cached"
	known, unused := aclServiceToken(t, client, "web", ""), aclServiceToken(t, client, "web", "")
	brief := aclServiceToken(t, client, "web", `,"ExpirationTTL":"5s"`)
	client.Get(path, aclHeader(known)).Want(200, "server-1")
	client.Get(path, aclHeader(brief)).Want(200, "server-1")

	cluster.Servers[0].Kill()
	client.Get(path, aclHeader(unused)).Want(500, "No known Consul servers")
	harness.Eventually(t, "a token expires by the client's clock", func() error { return client.Get(path, aclHeader(brief)).Is(403) })
	client.Get(path, aclHeader(known)).Want(200, "server-1")
	client.Get("/v1/agent/self", "X-Consul-Token: rescue").Want(200)

	cluster.Start()
	cluster.Leader().Do("DELETE", "/v1/acl/token/"+known.AccessorID, "").Want(200)
	harness.Eventually(t, "a deletion arrives over the new link", func() error { return client.Get(path, aclHeader(known)).Is(403) })
	client.Get(path, aclHeader(unused)).Want(200)
}

func TestACLDownPolicyDeny(t *testing.T) {
	t.Parallel()
	key := harness.CLI(t, "keygen").OK()
	cluster := harness.StartCluster(t, 1, 1, aclConfig(fmt.Sprintf("encrypt = %q\nacl { down_policy = \"deny\" }", key)))
	client := cluster.Clients[0]
	client.Get("/v1/agent/self").Want(200)
	cluster.Servers[0].Kill()
	harness.Eventually(t, "a known token is refused", func() error { return client.Get("/v1/agent/self").Is(403, "down_policy") })
	cluster.Start()
	client.Get("/v1/agent/self").Want(200)
}
