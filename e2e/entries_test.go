package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

// authorizeBody asks about a connection from a service of the agent's own cluster.
func authorizeBody(agent *harness.Agent, source, target string) string {
	domain := harness.Decode[api.CARootList](agent.Get("/v1/agent/connect/ca/roots")).TrustDomain
	return fmt.Sprintf(`{"Target": %q, "ClientCertURI": "spiffe://%s/ns/default/dc/dc1/svc/%s"}`, target, domain, source)
}

// wakesWith watches path, runs change, and requires that the watch wakes with
// text. It may wake before that too, as when a check's result comes in.
func wakesWith(t *testing.T, agent *harness.Agent, path string, change func(), text string) {
	t.Helper()
	const wait = 20 * time.Second
	index, began := agent.Get(path+"&stale").Index(), time.Now()
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() {
		for seen := ""; !strings.Contains(seen, text); {
			answer, err := agent.Try(t.Context(), http.MethodGet, fmt.Sprintf("%s&index=%d&wait=%v", path, index, wait), "")
			next, _ := strconv.ParseUint(answer.Header.Get("X-Consul-Index"), 10, 64)
			if err != nil || next <= index || time.Since(began) >= wait {
				t.Errorf("%s did not wake with %s: index %d after %d, error %v, body %s", path, text, next, index, err, answer.Body)
				return
			}
			index, seen = next, answer.Body
		}
	})
	change()
}

func TestIntentionCommands(t *testing.T) {
	t.Parallel()
	agent := harness.Dev(t, harness.Config{})
	expect := func(want string, args ...string) {
		t.Helper()
		if got := agent.CLI(append([]string{"intention"}, args...)...).OK(); !strings.Contains(got, want) {
			t.Fatalf("intention %v printed %q, want %q", args, got, want)
		}
	}
	agent.CLI("intention", "list").Fails(2, "There are no intentions.")
	expect("Created: * => db (deny)", "create", "-deny", "*", "db")
	agent.CLI("intention", "check", "web", "db").Fails(1, "Denied")
	expect("Created: web => db (allow)", "create", "-meta", "team=a", "default/web", "db")
	expect("Allowed", "check", "web", "db")
	expect("Meta[team]:   a", "get", "web", "db")
	expect("web => db (allow)\n* => db (deny)", "match", "db")
	agent.CLI("intention", "create", "-deny", "web", "db").Fails(1, "duplicate intention found")
	expect("web => db (deny)", "create", "-deny", "-replace", "web", "db")
	expect("web     deny    db           9", "list")
	expect("Created: a => b (deny)", "create", "-file", harness.WriteFile(t, "i.json", `{"SourceName": "a", "DestinationName": "b", "Action": "deny"}`))
	expect("Intention deleted.", "delete", harness.Decode[api.Intention](agent.Get("/v1/connect/intentions/exact?source=a&destination=b")).ID)
	expect("Intention deleted.", "delete", "web", "db")
	agent.CLI("intention", "delete", "web", "db").Fails(1, "not found")
	agent.CLI("intention", "check", "prod/web", "db").Fails(2, "only the default namespace")
}

func TestIntentionRoutesAndEntriesAreOneStore(t *testing.T) {
	t.Parallel()
	agent := harness.Dev(t, harness.Config{HCL: `default_intention_policy = "deny"`})
	const base, entry = "/v1/connect/intentions", "/v1/config/service-intentions/db"
	for body, field := range map[string]string{
		`{"DestinationName": "db", "Action": "allow"}`:                                     "SourceName",
		`{"SourceName": "web", "DestinationName": "d*", "Action": "allow"}`:                "DestinationName",
		`{"SourceName": "web", "DestinationName": "db", "Action": "permit"}`:               "Action",
		`{"SourceName": "web", "DestinationName": "db", "Acton": "deny"}`:                  "Acton",
		`{"SourceName": "web", "SourceNS": "x", "DestinationName": "db", "Action":"deny"}`: "SourceNS",
	} {
		agent.Do(http.MethodPost, base, body).Want(http.StatusBadRequest, field)
	}
	agent.Get(entry).Want(http.StatusNotFound).Index()
	agent.Do(http.MethodPost, "/v1/agent/connect/authorize", authorizeBody(agent, "web", "db")).Want(http.StatusOK, `"Authorized":false`)

	// Writers of one destination all edit one entry, and none may undo another.
	const writers = 20
	var writing sync.WaitGroup
	for i := range writers {
		writing.Go(func() {
			if _, err := agent.API().Connect().IntentionUpsert(&api.Intention{SourceName: fmt.Sprint("s", i), DestinationName: "db", Action: "allow"}, nil); err != nil {
				t.Error(err)
			}
		})
	}
	writing.Wait()
	if got := len(harness.Decode[api.ServiceIntentionsConfigEntry](agent.Get(entry)).Sources); got != writers {
		t.Fatalf("the entry has %d sources, want %d", got, writers)
	}
	if got := harness.Decode[[]api.Intention](agent.Get(base + "?filter=SourceName==s7")); len(got) != 1 {
		t.Fatalf("the filter kept %v", got)
	}
	agent.Put("/v1/config", `{"kind": "service-intentions", "name": "db", "sources": [{"name": "web", "action": "allow"}]}`).Want(http.StatusOK, "true")
	agent.Get(base+"/exact?source=s7&destination=db").Want(http.StatusNotFound, "Intention not found")
	agent.Do(http.MethodPost, "/v1/agent/connect/authorize", authorizeBody(agent, "web", "db")).Want(http.StatusOK, `"Authorized":true`)
	agent.Do(http.MethodDelete, base+"/exact?source=web&destination=db", "").Want(http.StatusOK)
	agent.Get(entry).Want(http.StatusNotFound)
}

func TestConfigCommandsReadFilesAsEditorsSaveThem(t *testing.T) {
	t.Parallel()
	agent := harness.Dev(t, harness.Config{})
	var notepad []byte
	for _, unit := range utf16.Encode([]rune("\ufeffkind = \"service-defaults\"\r\nname = \"web\"\r\nprotocol = \"http\"\r\n")) {
		notepad = append(notepad, byte(unit), byte(unit>>8))
	}
	defaults := harness.WriteFile(t, "defaults.hcl", string(notepad))
	router := harness.WriteFile(t, "router.json", `{"Kind": "service-router", "Name": "web", "Routes": [{"Destination": {"RequestTimeout": "3s"}}]}`)

	agent.CLI("config", "write", harness.WriteFile(t, "slip.hcl", "Kind = \"mesh\"\nTSL {}")).Fails(1, "slip.hcl", "line 2", `did you mean "TLS"`)
	agent.CLI("config", "write", router).Fails(1, "400", `service-router "web" is refused`, "does not permit advanced routing")
	agent.CLI("config", "write", "-cas", defaults).OK()
	agent.CLI("config", "write", "-cas", defaults).Fails(1, "Config entry not updated: service-defaults/web")
	agent.CLI("config", "write", router).OK()
	if got := agent.CLI("config", "read", "-kind", "service-router", "-name", "web").OK(); !strings.Contains(got, `"RequestTimeout": "3s"`) {
		t.Errorf("config read printed %s", got)
	}
	if got := agent.CLI("config", "list", "-kind", "service-defaults", "-filter", "Protocol == http").OK(); got != "web" {
		t.Errorf("config list printed %q", got)
	}
	agent.CLI("config", "delete", "-filename", defaults).Fails(1, "cannot be deleted")
	agent.CLI("config", "delete", "-kind", "service-router", "-name", "web").OK()
	agent.CLI("config", "delete", "-filename", defaults).OK()
	agent.CLI("config", "read", "-kind", "service-defaults", "-name", "web").Fails(1, "Config entry not found")
}

func TestBootstrapEntriesAreStoredOnceInAnyOrder(t *testing.T) {
	t.Parallel()
	agent := harness.Server(t, harness.Config{HCL: `config_entries { bootstrap = [
		{ kind = "service-router" name = "web" },
		{ kind = "service-router" name = "db" },
		{ kind = "service-defaults" name = "web" protocol = "http" },
	] }`})
	agent.Get("/v1/discovery-chain/web").Want(http.StatusOK, `"StartNode":"router:web.default.default"`)
	agent.WaitLog("does not permit advanced routing")
	agent.Put("/v1/config", `{"Kind": "service-defaults", "Name": "web", "Protocol": "grpc"}`).Want(http.StatusOK)
	agent.CLI("intention", "create", "-deny", "web", "db").OK()

	agent.Kill()
	agent.Start().WaitLeader()
	agent.Get("/v1/discovery-chain/web").Want(http.StatusOK, `"Protocol":"grpc"`)
	agent.Get("/v1/connect/intentions/check?source=web&destination=db").Want(http.StatusOK, `"Allowed":false`)

	agent.WriteHCL(`config_entries { bootstrap { kind = "service-defaults" name = "added" } }`)
	agent.CLI("reload").OK()
	harness.Eventually(t, "the reload's entry", func() error { return agent.Get("/v1/config/service-defaults/added").Is(http.StatusOK) })
}

func TestAClientFollowsEntriesAndDecidesWithoutItsServer(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1, 1, harness.Config{})
	server, client := cluster.Servers[0], cluster.Clients[0]
	write := func(entry string) func() {
		return func() { server.Put("/v1/config", entry).Want(http.StatusOK, "true") }
	}
	wakesWith(t, client, "/v1/connect/intentions/match?by=destination&name=db",
		write(`{"Kind": "service-intentions", "Name": "*", "Sources": [{"Name": "intruder", "Action": "deny"}]}`), "intruder")
	write(`{"Kind": "service-resolver", "Name": "web", "Redirect": {"Service": "next"}}`)()
	wakesWith(t, client, "/v1/discovery-chain/web?", write(`{"Kind": "service-resolver", "Name": "next", "ConnectTimeout": "7s"}`), `"7s"`)
	client.Do(http.MethodPost, "/v1/discovery-chain/web", `{"OverrideConnectTimeout": "2s"}`).Want(http.StatusOK, `"2s"`)
	client.Do(http.MethodPost, "/v1/discovery-chain/web", `{"OverrideConnectTimeout": "3s"}`).Want(http.StatusOK, `"3s"`)

	client.Put("/v1/agent/service/register", `{"Name": "web", "Port": 80, "Connect": {"SidecarService": {}}}`).Want(http.StatusOK)
	wakesWith(t, client, "/v1/health/connect/web?merge-central-config", write(`{"Kind": "proxy-defaults", "Config": {"protocol": "http"}}`), `"protocol":"http"`)
	harness.Eventually(t, "the proxy's own view to hold the defaults", func() error {
		return client.Get("/v1/agent/service/web-sidecar-proxy").Is(http.StatusOK, `"protocol":"http"`)
	})
	if listed := client.Get("/v1/agent/services").Want(http.StatusOK).Body; strings.Contains(listed, "protocol") {
		t.Errorf("the list does not show what was registered: %s", listed)
	}

	denied, allowed := authorizeBody(client, "intruder", "db"), authorizeBody(client, "web", "db")
	decide := func() error {
		if err := client.Do(http.MethodPost, "/v1/agent/connect/authorize", denied).Is(http.StatusOK, `"Authorized":false`); err != nil {
			return err
		}
		return client.Do(http.MethodPost, "/v1/agent/connect/authorize", allowed).Is(http.StatusOK, `"Authorized":true`)
	}
	harness.Check(t, decide())
	server.Kill()
	harness.Throughout(t, time.Second, "the client to go on deciding", decide)
}

func TestAuthorizeFailsAtOnceWithTheMeshOff(t *testing.T) {
	t.Parallel()
	agent := harness.Dev(t, harness.Config{HCL: `connect { enabled = false }`})
	agent.Do(http.MethodPost, "/v1/agent/connect/authorize", `{"Target": "db", "ClientCertURI": "spiffe://a.consul/ns/default/dc/dc1/svc/web"}`).
		Want(http.StatusInternalServerError, "connect.enabled")
	agent.Get("/v1/discovery-chain/db").Want(http.StatusInternalServerError, "connect.enabled")
}
