package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// The files of formatDir. Their keys and tokens guard nothing.
const (
	formatDir       = "testdata/format1/"
	formatServerDir = formatDir + "server.tar.gz"
	formatClientDir = formatDir + "client.tar.gz"
	formatSnapshot  = formatDir + "backup.snap"
	formatToken     = formatDir + "join-token.txt"
	formatRows      = formatDir + "rows.jsonl" // what they held, as `snapshot decode` showed it
)

const (
	// A token's address cannot change, and a test's port does. So nodes use the server as their HTTP proxy.
	formatAddress = "http://legate.localhost"
	formatReader  = "5d0c7a1e-3b7f-4a52-9c1d-6e8f2a4b0c97" // a token that reads keys, by a role
)

func formatServer(t *testing.T) *harness.Agent {
	return harness.New(t, harness.Config{
		Name: "agent-server", Token: memberRoot, Args: []string{"-server", "-bootstrap-expect=1"},
		HCL: memberACLs + "connect { enabled = true }\n",
	})
}

func formatNode(t *testing.T, server *harness.Agent, name string, args ...string) *harness.Agent {
	return harness.New(t, harness.Config{
		Name: name, Token: memberRoot, Args: args, Env: []string{"HTTP_PROXY=http://" + server.HTTPAddr()},
		HCL: `acl { enable_token_persistence = true }`,
	})
}

func formatOpenServer(t *testing.T) *harness.Agent {
	server := formatServer(t)
	formatUnpack(t, formatServerDir, server.DataDir)
	return server.Start().WaitLeader()
}

func TestWhatFormat1StoredOpensWhole(t *testing.T) {
	if os.Getenv("PROMISES_RECORD_FIXTURES") != "" {
		formatRecord(t)
	}
	t.Parallel()

	t.Run("a server's and a client's data directory", func(t *testing.T) {
		server := formatOpenServer(t)
		formatHolds(t, formatSave(t, server), formatOfAgents)
		formatWorks(t, server)

		// It has no join token and no default token but those that it stored.
		client := formatNode(t, server, "agent-client")
		formatUnpack(t, formatClientDir, client.DataDir)
		membersWaitReady(t, client.Start())
		client.Get("/v1/agent/service/local").Want(http.StatusOK, `"kept"`)
		client.Get("/v1/agent/checks").Want(http.StatusOK, `"service:local"`, `"_node_maintenance"`)
		client.Get("/v1/kv/log/plain?raw", "X-Consul-Token: ").Want(http.StatusOK, "value")
	})

	t.Run("a snapshot", func(t *testing.T) {
		formatHolds(t, formatSnapshot, func(formatRow) bool { return false })
		server := formatServer(t).Start().WaitLeader()
		server.CLI("snapshot", "restore", formatSnapshot).OK()
		formatHolds(t, formatSave(t, server), func(row formatRow) bool {
			return formatOfAgents(row) || row.Type == "cluster-ca" || row.Type == "join-tokens" // the running cluster's
		})
		formatWorks(t, server)
	})

	t.Run("a join token", func(t *testing.T) {
		token, err := os.ReadFile(formatToken)
		harness.Check(t, err)
		if shown := harness.CLI(t, "join-token", "inspect", strings.TrimSpace(string(token))).OK(); !strings.Contains(shown, formatAddress) {
			t.Errorf("inspect shows:\n%s", shown)
		}
		server := formatOpenServer(t)
		node := formatNode(t, server, "agent-late", "-join-token=@"+formatToken).Start()
		membersWaitReady(t, node)
		node.Get("/v1/kv/log/plain?raw").Want(http.StatusOK, "value")
	})
}

// formatWorks uses what the rows cannot show: indexes that are built at a load, and secrets.
func formatWorks(t *testing.T, server *harness.Agent) {
	t.Helper()
	for _, part := range formatParts {
		server.Get("/v1/kv/"+part+"/plain?raw", "X-Consul-Token: "+formatReader).Want(http.StatusOK, "value")
		server.Get("/v1/health/connect/"+part+"?passing").Want(http.StatusOK, part+"-proxy")
		server.Get("/v1/query/"+part+"/execute").Want(http.StatusOK, `"192.0.2.1"`)
		server.Get("/v1/connect/intentions/check?source=web&destination="+part).Want(http.StatusOK, `"Allowed":true`)
		server.Get("/v1/session/node/"+part).Want(http.StatusOK, `"holder"`)
	}
	server.Put("/v1/kv/new", "", "X-Consul-Token: "+formatReader).Want(http.StatusForbidden)

	leaf := harness.Decode[api.LeafCert](server.Get("/v1/agent/connect/ca/leaf/web"))
	pair, err := tls.X509KeyPair([]byte(leaf.CertPEM), []byte(leaf.PrivateKeyPEM))
	harness.Check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(server.Get("/v1/connect/ca/roots?pem=true").Want(http.StatusOK).Body))
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots})
	harness.Check(t, err)
}

type formatRow struct {
	Type, Key string
	Data      any
}

// formatOfAgents picks the rows that running agents rewrite: their own, with new addresses, and the marks of changes.
func formatOfAgents(row formatRow) bool {
	return strings.Contains(row.Key, "agent-") || slices.Contains([]string{"SnapshotHeader", "members", "marks"}, row.Type)
}

func formatSave(t *testing.T, server *harness.Agent) string {
	path := filepath.Join(t.TempDir(), "now.snap")
	server.CLI("snapshot", "save", path).OK()
	return path
}

func formatParse(t *testing.T, lines string) (rows []formatRow) {
	for line := range strings.Lines(lines) {
		var row formatRow
		harness.Check(t, json.Unmarshal([]byte(line), &row))
		rows = append(rows, row)
	}
	return rows
}

// formatHolds requires that a snapshot has each recorded row, with each of its fields.
func formatHolds(t *testing.T, snapshot string, except func(formatRow) bool) {
	t.Helper()
	recorded, err := os.ReadFile(formatRows)
	harness.Check(t, err)
	wanted := slices.DeleteFunc(formatParse(t, string(recorded)), except)
	if len(wanted) == 0 {
		t.Fatal("no rows are recorded")
	}
	rows := formatParse(t, harness.CLI(t, "snapshot", "decode", snapshot).OK())
	for _, want := range wanted {
		at := slices.IndexFunc(rows, func(row formatRow) bool { return row.Type == want.Type && row.Key == want.Key })
		if at < 0 {
			t.Errorf("%s %q is gone", want.Type, want.Key)
		} else if err := formatIncludes(rows[at].Data, want.Data); err != nil {
			t.Errorf("%s %q: %v", want.Type, want.Key, err)
		}
	}
}

// formatIncludes compares decoded JSON. A later version may add fields.
func formatIncludes(got, want any) error {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, value := range want {
			if err := formatIncludes(fields[name], value); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	case []any:
		items, _ := got.([]any)
		if len(items) != len(want) {
			return fmt.Errorf("%v, want %v", got, want)
		}
		for i := range want {
			if err := formatIncludes(items[i], want[i]); err != nil {
				return err
			}
		}
	default:
		if got != want {
			return fmt.Errorf("%v, want %v", got, want)
		}
	}
	return nil
}
