package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

const snapshotACLs = `acl {
  enabled        = true
  default_policy = "deny"
  tokens { initial_management = "root" }
}
`

func snapshotSave(t *testing.T, a *harness.Agent) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "backup.snap")
	operatorWantText(t, a.CLI("snapshot", "save", file).OK(), "Saved and verified snapshot to index")
	return file
}

// snapshotFill makes one object of every kind, each with name in its own.
func snapshotFill(t *testing.T, a *harness.Agent, name string) {
	put := func(path, body string) harness.Response {
		t.Helper()
		return a.Put("/v1/"+strings.ReplaceAll(path, "NAME", name), strings.ReplaceAll(body, "NAME", name)).Want(http.StatusOK)
	}
	put("catalog/register", `{"Node":"node-NAME","Address":"10.0.0.1","NodeMeta":{"saved":"yes"},
		"Service":{"Service":"svc-NAME","Port":80,"Tags":["NAME"],"Meta":{"m":"NAME"}},
		"Check":{"CheckID":"check","Name":"check","ServiceID":"svc-NAME","Status":"warning"}}`)
	put("catalog/register", `{"Node":"node-NAME","SkipNodeUpdate":true,"Service":{"Kind":"connect-proxy","Service":"proxy-NAME","Port":81,
		"Proxy":{"DestinationServiceName":"svc-NAME","Config":{"n":1.5},"Upstreams":[{"DestinationName":"db","LocalBindPort":9}]}}}`)
	session := harness.Decode[api.SessionEntry](put("session/create", `{"Node":"node-NAME","NodeChecks":["check"],"TTL":"1h"}`))
	put("kv/NAME/plain?flags=18446744073709551615", "\x00\xffNAME")
	put("kv/NAME/passing?ttl=1h", "NAME")
	put("kv/NAME/locked?acquire="+session.ID, "NAME")
	put("event/fire/NAME", "payload")
	a.Do(http.MethodPost, "/v1/query", fmt.Sprintf(`{"Name":%q,"Service":{"Service":"svc-%s"}}`, name, name)).Want(http.StatusOK)
	put("config", `{"Kind":"service-defaults","Name":"svc-NAME","Protocol":"http"}`)
	put("config", `{"Kind":"service-resolver","Name":"svc-NAME","ConnectTimeout":"3s"}`)
	put("config", `{"Kind":"terminating-gateway","Name":"gateway-NAME","Services":[{"Name":"outside-NAME"}]}`)
	put("config", `{"Kind":"service-intentions","Name":"svc-NAME","Sources":[{"Name":"web","Action":"allow"}]}`)
	put("acl/policy", `{"Name":"NAME","Rules":"key \"NAME\" { policy = \"read\" }"}`)
	put("acl/role", `{"Name":"NAME","Policies":[{"Name":"NAME"}]}`)
	put("acl/token", `{"Description":"NAME","Roles":[{"Name":"NAME"}],"ExpirationTTL":"1h"}`)
	put("acl/auth-method", fmt.Sprintf(`{"Name":"NAME","Type":"jwt","Config":{"JWTValidationPubKeys":[%q]}}`, snapshotJWTKey))
	put("acl/binding-rule", `{"AuthMethod":"NAME","BindType":"service","BindName":"NAME"}`)
	put("operator/autopilot/configuration", `{"MinQuorum":3}`)
}

// snapshotJWTKey is a public key whose private half was never kept.
const snapshotJWTKey = `-----BEGIN PUBLIC KEY-----
MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE/u1h4PYXxRSGCLa9JTvzUkM5cyql
tu5YtsdC6423JH07l43c22R3AKvjov/LIEbvjyCIEdaVVOr+d/E9g8oILA==
-----END PUBLIC KEY-----
`

func TestEveryKindOfObjectSurvivesARestoreToAFreshServer(t *testing.T) {
	t.Parallel()
	old := harness.Server(t, harness.Config{Token: "root", HCL: snapshotACLs})
	snapshotFill(t, old, "one")
	snapshotFill(t, old, "two")
	file := snapshotSave(t, old)

	fresh := harness.Server(t, harness.Config{Token: "root", HCL: snapshotACLs})
	fresh.Put("/v1/kv/only-here", "v").Want(http.StatusOK)
	operatorWantText(t, fresh.CLI("snapshot", "restore", file).OK(), "Restored snapshot")
	compare := func() {
		t.Helper()
		for _, list := range []string{
			"catalog/nodes?node-meta=saved:yes", "catalog/services", "catalog/node/node-one", "health/service/svc-two", "health/connect/svc-one",
			"health/state/warning", "catalog/gateway-services/gateway-one", "kv/?recurse", "session/list", "event/list", "query",
			"config/service-defaults", "config/service-resolver", "config/terminating-gateway", "config/service-intentions", "connect/intentions",
			"acl/tokens", "acl/policies", "acl/roles", "acl/auth-methods", "acl/auth-method/one", "acl/binding-rules",
			"connect/ca/roots", "connect/ca/configuration", "operator/autopilot/configuration",
		} {
			want, got := old.Get("/v1/"+list).Want(http.StatusOK), fresh.Get("/v1/"+list).Want(http.StatusOK)
			if got.Body != want.Body || len(want.Body) < len("[{}]") {
				t.Errorf("%s was\n%s\nand is now\n%s", list, want.Body, got.Body)
			}
		}
	}
	compare()
	fresh.Kill()
	fresh.Start().WaitLeader()
	compare()

	// The fresh server is in its own catalog again, and signs with the restored CA.
	fresh.Put("/v1/session/create", "").Want(http.StatusOK)
	roots := harness.Decode[api.CARootList](old.Get("/v1/connect/ca/roots"))
	fresh.Get("/v1/agent/connect/ca/leaf/web").Want(http.StatusOK, roots.TrustDomain)
}

func TestARestoreThroughAClientWakesWatchersWithAHigherIndex(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 1, harness.Config{})
	client := cluster.Clients[0]
	noise := make([]byte, 500<<10) // so that the file is larger than any other request may be
	for i := range 4 {
		_, _ = rand.Read(noise)
		client.Put(fmt.Sprint("/v1/kv/noise/", i), string(noise)).Want(http.StatusOK)
	}
	client.Put("/v1/kv/k", "saved").Want(http.StatusOK)
	file := snapshotSave(t, client)
	client.Put("/v1/kv/k", "later").Want(http.StatusOK)
	client.Put("/v1/agent/service/register", `{"Name":"newer"}`).Want(http.StatusOK)
	index := client.Get("/v1/kv/k").Index()

	woken := make(chan harness.Response, len(cluster.Agents()))
	for _, agent := range cluster.Agents() {
		go func() {
			response, _ := agent.Try(t.Context(), http.MethodGet, fmt.Sprintf("/v1/kv/k?raw&wait=25s&index=%d", index), "")
			woken <- response
		}()
	}
	client.CLI("snapshot", "restore", file).OK()
	for range cluster.Agents() {
		if response := <-woken; response.Body != "saved" || response.Index() <= index {
			t.Errorf("a watcher got %d %q, want the saved value at an index above %d", response.Status, response.Body, index)
		}
	}
	harness.Eventually(t, "the client to sync again", func() error { return client.Get("/v1/catalog/services").Is(http.StatusOK, "newer") })

	cluster.Leader().Kill()
	harness.Eventually(t, "the next leader", func() error { return client.Get("/v1/kv/k?raw&consistent").Is(http.StatusOK, "saved") })
}

func TestADamagedSnapshotIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	agent := harness.Dev(t, harness.Config{})
	agent.Put("/v1/kv/app/db/k", "saved").Want(http.StatusOK)
	file := snapshotSave(t, agent)
	agent.Put("/v1/kv/app/db/k", "later").Want(http.StatusOK)
	operatorWantText(t, harness.CLI(t, "snapshot", "inspect", "-kvdetails", file).OK(), "ID ", "Index ", "Term ", "Version      1", "app/db ")
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is not private: %v, %v", info, err)
	}

	whole, err := os.ReadFile(file)
	harness.Check(t, err)
	changed := []byte(string(whole))
	changed[len(changed)/2] ^= 1
	for words, content := range map[string]string{
		"cut short":             string(whole[:len(whole)-1]),
		"checksum":              string(changed),
		"empty":                 "",
		"not a Legate snapshot": strings.Repeat("text\n", 1<<20),
		"Consul's":              "\x1f\x8b\x08\x00",
		"format 2":              strings.Replace(string(whole), "legate-snapshot 1", "legate-snapshot 2", 1),
	} {
		damaged := harness.WriteFile(t, "damaged.snap", content)
		agent.CLI("snapshot", "restore", damaged).Fails(1, "400", words)
		harness.CLI(t, "snapshot", "inspect", damaged).Fails(1, words)
	}
	agent.Get("/v1/kv/app/db/k?raw").Want(http.StatusOK, "later")

	// A save that fails leaves the last good file.
	agent.Kill()
	agent.CLI("snapshot", "save", file).Fails(1, "Error saving snapshot")
	harness.CLI(t, "snapshot", "inspect", file).OK()
}

func TestSnapshotsAreSavedOnASchedule(t *testing.T) {
	t.Parallel()
	server := harness.Server(t, harness.Config{HCL: "snapshot {\n interval = \"1s\"\n retain = 1\n}"})
	server.Put("/v1/kv/scheduled", "v").Want(http.StatusOK)
	seen := map[string]bool{}
	harness.Eventually(t, "a third snapshot, alone", func() error {
		files, _ := filepath.Glob(filepath.Join(server.DataDir, "backups", "*.snap"))
		for _, file := range files {
			seen[file] = true
		}
		if len(seen) < 3 || len(files) != 1 {
			return fmt.Errorf("seen %d, and now there are %v", len(seen), files)
		}
		return nil
	})
	server.Stop()
	files, _ := filepath.Glob(filepath.Join(server.DataDir, "backups", "*.snap"))
	operatorWantText(t, harness.CLI(t, "snapshot", "inspect", "-kvdetails", files[0]).OK(), "scheduled")
}

func TestARestorePastItsLimitIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{HCL: `limits { restore_max_size = 100000 }`})
	a.Put("/v1/kv/k", strings.Repeat("a", 200_000)).Want(http.StatusOK)
	file := snapshotSave(t, a)
	a.Put("/v1/kv/k", "later").Want(http.StatusOK)
	a.CLI("snapshot", "restore", file).Fails(1, "413 (the snapshot is too large: it unpacks past the limit of 100000 bytes; raise limits.restore_max_size")
	a.Get("/v1/kv/k?raw").Want(http.StatusOK, "later")
}

func TestASnapshotIsNamedForItsAgentAndDecodes(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{Token: "root", HCL: snapshotACLs})
	snapshotFill(t, a, "one")
	directory := t.TempDir()
	a.CLI("snapshot", "save", "-append-filename=zone", filepath.Join(directory, "b.snap")).Fails(1, `not "zone"`)
	a.CLI("snapshot", "save", "-append-filename", "dc,node,status", filepath.Join(directory, "b.snap")).OK()
	decoded := a.CLI("snapshot", "decode", filepath.Join(directory, "b-dc1-"+a.Name+"-leader.snap")).OK()
	for _, want := range []string{
		`{"Type":"SnapshotHeader","Data":{"ID":`, `{"Type":"KVS","Key":"one/plain","Data":{`, `"Flags":18446744073709551615`,
		`"Data":{"Kind":"service-defaults"`, `{"Type":"ACLToken"`, `{"Type":"services"`,
	} {
		operatorWantText(t, decoded, want)
	}
}
