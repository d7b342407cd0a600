package e2e

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/pki"
)

// formatParts name two copies of formatWrites: one that a compaction holds, and one that only the log does.
var formatParts = []string{"compacted", "log"}

// formatWrites fill the tables. PART is the copy's name, LAST the ID in the latest answer that had one.
var formatWrites = []string{
	`PUT catalog/register {"Node":"PART","Address":"192.0.2.1","NodeMeta":{"rack":"7"},"TaggedAddresses":{"wan":"192.0.2.2"},
		"Service":{"Service":"PART","Port":80,"Tags":["a","b"],"Meta":{"v":"1"},"Weights":{"Passing":3,"Warning":2},"EnableTagOverride":true},
		"Checks":[{"CheckID":"up","Name":"up","ServiceID":"PART","Status":"passing","Output":"fine","Notes":"n","Definition":{"TCP":"192.0.2.1:80","Interval":"10s"}}]}`,
	`PUT catalog/register {"Node":"PART","SkipNodeUpdate":true,"Service":{"Service":"PART-proxy","Kind":"connect-proxy","Port":81,
		"Proxy":{"DestinationServiceName":"PART","LocalServicePort":80,"Config":{"nested":{"n":1.5}},"Upstreams":[{"DestinationName":"db","LocalBindPort":82}]}}}`,
	`PUT catalog/register {"Node":"gone","Address":"192.0.2.3"}`,
	`PUT catalog/deregister {"Node":"gone"}`,
	`PUT kv/PART/plain?flags=42 value`,
	`PUT kv/PART/expiring?ttl=800000h later`,
	"PUT kv/PART/bytes \x00\xff\xfe",
	`PUT txn [{"KV":{"Verb":"set","Key":"PART/txn","Value":"eA=="}},{"KV":{"Verb":"set","Key":"PART/gone"}}]`,
	`DELETE kv/PART/gone`,
	`PUT session/create {"Node":"PART","NodeChecks":[],"LockDelay":"0s"}`,
	`PUT session/destroy/LAST`,
	`PUT session/create {"Name":"holder","Node":"PART","NodeChecks":[],"ServiceChecks":[{"ID":"up"}],"Behavior":"delete"}`,
	`PUT kv/PART/lock?acquire=LAST held`,
	`PUT event/fire/PART payload`,
	`POST query {"Name":"gone","Service":{"Service":"PART"}}`,
	`DELETE query/LAST`,
	`POST query {"Name":"PART","Service":{"Service":"PART","OnlyPassing":true,"Tags":["a"]},"DNS":{"TTL":"5s"}}`,
	`PUT config {"Kind":"service-defaults","Name":"PART","Protocol":"http"}`,
	`PUT config {"Kind":"service-resolver","Name":"PART","ConnectTimeout":"3s","Subsets":{"v1":{"Filter":"Service.Meta.v == 1"}}}`,
	`PUT config {"Kind":"service-splitter","Name":"PART","Splits":[{"Weight":90.5},{"Weight":9.5,"ServiceSubset":"v1"}]}`,
	`PUT config {"Kind":"service-router","Name":"PART","Routes":[{"Match":{"HTTP":{"PathPrefix":"/v1"}},"Destination":{"ServiceSubset":"v1"}}]}`,
	`PUT config {"Kind":"terminating-gateway","Name":"PART-out","Services":[{"Name":"billing"}]}`,
	`PUT config {"Kind":"service-defaults","Name":"gone"}`,
	`DELETE config/service-defaults/gone`,
	`PUT connect/intentions/exact?source=web&destination=PART {"Action":"allow","Description":"d"}`,
	`PUT connect/intentions/exact?source=gone&destination=PART {"Action":"deny"}`,
	`DELETE connect/intentions/exact?source=gone&destination=PART`,
	`PUT internal/service-virtual-ip {"Service":"PART","ManualVIPs":["192.0.2.9"]}`,
	`PUT operator/autopilot/configuration {"MaxTrailingLogs":777}`,
	`PUT acl/policy {"Name":"gone"}`,
	`DELETE acl/policy/LAST`,
	`PUT acl/policy {"Name":"PART","Rules":"key_prefix \"\" { policy = \"read\" }"}`,
	`PUT acl/role {"Name":"gone"}`,
	`DELETE acl/role/LAST`,
	`PUT acl/role {"Name":"PART","Policies":[{"Name":"PART"}],"NodeIdentities":[{"NodeName":"PART","Datacenter":"dc1"}]}`,
	`PUT acl/token {"Description":"gone"}`,
	`DELETE acl/token/LAST`,
	`PUT acl/token {"ServiceIdentities":[{"ServiceName":"PART"}]}`,
	`PUT acl/token/LAST {"Description":"changed","ServiceIdentities":[{"ServiceName":"PART"}]}`,
	`PUT acl/auth-method {"Name":"PART","Type":"jwt","MaxTokenTTL":"1h","Config":{"JWTSupportedAlgs":["EdDSA"],"JWTValidationPubKeys":[PUBLIC]}}`,
	`PUT acl/binding-rule {"AuthMethod":"PART","BindType":"role","BindName":"PART"}`,
	`PUT join-token {"TTL":"876000h"}`,
	`DELETE join-token/LAST`,
}

func formatFill(t *testing.T, server *harness.Agent, part string) {
	public, _, err := ed25519.GenerateKey(nil)
	harness.Check(t, err)
	der, err := x509.MarshalPKIXPublicKey(public)
	harness.Check(t, err)
	key := fmt.Sprintf("%q", pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))

	var last string
	for _, write := range formatWrites {
		words := strings.SplitN(strings.NewReplacer("PART", part, "LAST", last, "PUBLIC", key).Replace(write)+" ", " ", 3)
		answer := server.Do(words[0], "/v1/"+words[1], strings.TrimSuffix(words[2], " ")).Want(http.StatusOK)
		if strings.HasPrefix(answer.Body, "{") {
			made := harness.Decode[struct{ ID, AccessorID string }](answer)
			last = made.ID + made.AccessorID
		}
	}
}

// Like all else in the files, a token must outlast the tests.
func formatJoinToken(server *harness.Agent) string {
	return joinToken(server, "-address", formatAddress, "-ttl=876000h")
}

// formatRootHCL gives the mesh a root that is valid whatever the clock of a later test says.
func formatRootHCL(t *testing.T) string {
	key, err := pki.NewKey(pki.KeySpec{})
	harness.Check(t, err)
	root, err := pki.NewRoot(key, proxyDomain, time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), 876000*time.Hour)
	harness.Check(t, err)
	return ownRoot{root, t}.hcl()
}

// formatRecord writes the files of formatDir with the present version.
func formatRecord(t *testing.T) {
	harness.Check(t, os.RemoveAll(formatDir))
	harness.Check(t, os.MkdirAll(formatDir, 0o755))
	server := formatServer(t)
	usual := server.HCL
	server.HCL += formatRootHCL(t)
	server.Start().WaitLeader()
	formatFill(t, server, formatParts[0])
	server.HCL = usual + "raft_snapshot_threshold = 1\nraft_trailing_logs = 1"
	server.Restart().WaitLeader()
	harness.Eventually(t, "a compaction", func() error {
		if done, _ := filepath.Glob(filepath.Join(server.DataDir, "raft/snapshots/*[^p]")); len(done) == 0 {
			return errors.New("there is none, or only a .tmp")
		}
		return nil
	})
	server.HCL = usual
	server.Restart().WaitLeader()
	formatFill(t, server, formatParts[1])
	server.Put("/v1/acl/token", `{"SecretID":"`+formatReader+`","Roles":[{"Name":"log"}]}`).Want(http.StatusOK)

	client := formatNode(t, server, "agent-client", "-join-token", formatJoinToken(server)).Start()
	membersWaitReady(t, client)
	client.Put("/v1/agent/service/register", `{"Name":"local","Tags":["kept"],"Check":{"TTL":"1h"}}`).Want(http.StatusOK)
	client.Put("/v1/agent/maintenance?enable=true", "").Want(http.StatusOK)
	client.Put("/v1/agent/token/default", `{"Token":"`+formatReader+`"}`).Want(http.StatusOK)
	harness.Eventually(t, "the client's sync", func() error {
		return server.Get("/v1/health/node/agent-client").Is(http.StatusOK, "_node_maintenance", "service:local")
	})
	client.Kill() // a stop would leave the cluster
	token := formatJoinToken(server)

	harness.Check(t, os.WriteFile(formatToken, []byte(token+"\n"), 0o644))
	server.CLI("snapshot", "save", formatSnapshot).OK()
	harness.Check(t, os.WriteFile(formatRows, []byte(harness.CLI(t, "snapshot", "decode", formatSnapshot).OK()+"\n"), 0o644))
	server.Stop()
	formatPack(t, server.DataDir, formatServerDir)
	formatPack(t, client.DataDir, formatClientDir)
}
