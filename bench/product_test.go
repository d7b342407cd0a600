//go:build bench

package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

// product is a program that speaks Consul's API.
type product string

const (
	legate product = "Legate"
	consul product = "Consul"
)

const rootToken = "0a1b2c3d-0000-4000-8000-00000000beef"

// binary returns the product's program, as the harness takes it.
func (p product) binary(t *testing.T) string {
	if p == consul {
		return harness.Tool(t, "consul")
	}
	return ""
}

// config is the same for both, but for lifting the limits that only Consul has.
func (p product) config(t *testing.T, acls bool) harness.Config {
	c := harness.Config{Binary: p.binary(t), HCL: `
		log_level = "error"
		enable_debug = true
		encrypt = "pUqJrVyVRj5jsiYEkM/tFQYfWyJIv4s3XkvDwy7Cu5s="
		connect { enabled = true, ca_config { csr_max_per_second = 0 } }
		performance { raft_multiplier = 1 }
		dns_config { use_cache = true }
		limits { http_max_conns_per_client = 100000, rpc_max_conns_per_client = 100000 }
	`}
	if p == consul {
		c.HCL += "ports { serf_wan = -1 }\n"
	}
	if acls {
		c.Token = rootToken
		c.HCL += fmt.Sprintf(`acl { enabled = true, default_policy = "deny", tokens { master = %[1]q, agent = %[1]q } }`, rootToken)
	}
	return c
}

// start returns a cluster of durable servers and clients, once each of them takes a write.
func (p product) start(t *testing.T, servers, clients int, acls bool) *harness.Cluster {
	t.Cleanup(conns.closeIdle)
	cluster := harness.StartCluster(t, servers, clients, p.config(t, acls))
	for _, a := range cluster.Agents() {
		harness.Eventually(t, "a first write", func() error { return a.Put("/v1/kv/ready", "").Is(200) })
		harness.Eventually(t, "the CA", func() error { return a.Get("/v1/agent/connect/ca/roots").Is(200, "BEGIN CERTIFICATE") })
	}
	return cluster
}

// seed registers perService instances of each of services services, spread over nodes, each with a passing check.
func seed(t *testing.T, a *harness.Agent, nodes, services, perService int) {
	operations := make([]string, nodes)
	for n := range operations {
		operations[n] = fmt.Sprintf(`{"Node":{"Verb":"set","Node":{"Node":"node-%d","Address":%q}}}`, n, nodeAddress(n))
	}
	transact(t, a, operations)
	seedInstances(t, a, nodes, services, perService)
}

func nodeAddress(n int) string { return fmt.Sprintf("127.1.%d.%d", n/250, n%250+1) }

// seedInstances is seed for nodes that exist.
func seedInstances(t *testing.T, a *harness.Agent, nodes, services, perService int) {
	var operations []string
	for i := range services * perService {
		operations = append(operations,
			fmt.Sprintf(`{"Service":{"Verb":"set","Node":"node-%d","Service":{"ID":"i-%d","Service":"svc-%d","Port":8080,"Tags":["primary"]}}}`, i%nodes, i, i/perService),
			fmt.Sprintf(`{"Check":{"Verb":"set","Check":{"Node":"node-%d","CheckID":"c-%d","Name":"up","ServiceID":"i-%[2]d","Status":"passing"}}}`, i%nodes, i))
	}
	transact(t, a, operations)
}

func transact(t *testing.T, a *harness.Agent, operations []string) {
	const most = 64 // Consul's limit, and even, so that an instance and its check go together
	batches := slices.Collect(slices.Chunk(operations, most))
	spread(t, 4, len(batches), func(i int) error {
		_, err := call(a, "PUT", "/v1/txn", a.Token, "["+strings.Join(batches[i], ",")+"]")
		return err
	})
}

// newToken returns the secret of a token with rules.
func newToken(t *testing.T, a *harness.Agent, name, rules string) string {
	t.Helper()
	a.Put("/v1/acl/policy", fmt.Sprintf(`{"Name":%q,"Rules":%q}`, name, rules)).Want(200)
	return harness.Decode[struct{ SecretID string }](a.Put("/v1/acl/token", fmt.Sprintf(`{"Policies":[{"Name":%q}]}`, name))).SecretID
}

const discoveryRules = `node_prefix "" { policy = "read" } service_prefix "svc-" { policy = "read" }`
