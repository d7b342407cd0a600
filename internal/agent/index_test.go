package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// inProcess is a -dev agent with ACLs on, whose route table a test can see.
type inProcess struct {
	*wiring
	t testing.TB
}

func startInProcess(t testing.TB) inProcess {
	t.Helper()
	cfg, err := config.Load(config.Sources{Dev: true, HCL: []string{`
		ports { http = -1, dns = -1, grpc = -1 }
		acl { enabled = true, default_policy = "deny", tokens { initial_management = "root", agent = "root" } }`}})
	if err != nil {
		t.Fatal(err)
	}
	cfg.Network.Cluster = netip.MustParseAddrPort("127.0.0.1:0")
	logs, err := telemetry.OpenLogs(io.Discard, cfg.LogOptions())
	if err != nil {
		t.Fatal(err)
	}
	w, err := wire(t.Context(), Options{Config: cfg, Logger: logs.Logger(), Logs: logs})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		if err := w.agent.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		running.Wait()
		_ = logs.Close()
	})
	return inProcess{w, t}
}

func (a inProcess) do(token, method, path, body string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(context.WithoutCancel(a.t.Context()), method, path, strings.NewReader(body))
	request.Header.Set("X-Consul-Token", token)
	recorder := httptest.NewRecorder()
	a.handler.ServeHTTP(recorder, request)
	return recorder
}

// The objects that the test reads by ID.
const (
	nodeID    = "11111111-1111-4111-8111-111111111111"
	accessor  = "22222222-2222-4222-8222-222222222222"
	limited   = "33333333-3333-4333-8333-333333333333" // that token's secret
	unknownID = "44444444-4444-4444-8444-444444444444"
)

// samples gives, for each route that blocks by index and takes more than its path, what to add to that.
// $NAME stands for the ID of the latest such object.
var samples = map[string][]string{
	"/v1/kv/":                        {"a", "a/b", "a?recurse", "a/?keys", "?keys&separator=/", "b?raw"},
	"/v1/catalog/nodes":              {"", "?node-meta=m:a"},
	"/v1/catalog/services":           {"", "?node-meta=m:a", "?filter=ServicePort==1"},
	"/v1/catalog/service/":           {"a", "a?tag=b", "a-proxy?merge-central-config"},
	"/v1/catalog/connect/":           {"a"},
	"/v1/catalog/node/":              {"a", nodeID},
	"/v1/catalog/node-services/":     {"b", "a?merge-central-config"},
	"/v1/catalog/gateway-services/":  {"ingress", "terminating"},
	"/v1/health/service/":            {"a", "b?passing", "a?node-meta=m:b"},
	"/v1/health/connect/":            {"a", "b"},
	"/v1/health/ingress/":            {"a", "b"},
	"/v1/health/node/":               {"a"},
	"/v1/health/checks/":             {"a", "b?node-meta=m:a"},
	"/v1/health/state/":              {"any", "critical?node-meta=m:a"},
	"/v1/session/info/":              {"$session"},
	"/v1/session/node/":              {"a"},
	"/v1/config/":                    {"service-defaults", "service-defaults/a", "service-intentions", "service-intentions/b", "proxy-defaults/global"},
	"/v1/discovery-chain/":           {"a", "b"},
	"/v1/connect/intentions/":        {"$intention"},
	"/v1/connect/intentions/exact":   {"?source=a&destination=b"},
	"/v1/connect/intentions/check":   {"?source=a&destination=b"},
	"/v1/connect/intentions/match":   {"?by=destination&name=a", "?by=source&name=a", "?by=destination&name=a&name=b"},
	"/v1/internal/ui/service-detail": {"?name=a"},
	"/v1/internal/ui/node-detail":    {"?name=a"},
	"/v1/query/":                     {"$query", "a/explain"},
	"/v1/acl/token/":                 {accessor, accessor + "?expanded=true"},
	"/v1/acl/policy/":                {"$policy"},
	"/v1/acl/policy/name/":           {"limited", "a"},
	"/v1/acl/role/":                  {"$role"},
	"/v1/acl/role/name/":             {"a"},
	"/v1/acl/auth-method/":           {"a"},
	"/v1/acl/binding-rule/":          {"$rule"},
}

// writer makes random changes to every kind of object. Many of them are refused, which changes nothing.
type writer struct {
	inProcess
	random   *rand.Rand
	ids      map[string]string
	snapshot string
	worked   map[int]bool
}

func (w *writer) pick(choices ...string) string { return choices[w.random.IntN(len(choices))] }

// fill replaces each $a with a name, $n with a small number, $status with a check's, and $NAME with an ID.
func (w *writer) fill(text string) string {
	for _, name := range []string{"session", "intention", "query", "policy", "role", "rule"} {
		id, ok := w.ids[name]
		if !ok {
			id = unknownID
		}
		text = strings.ReplaceAll(text, "$"+name, id)
	}
	for strings.Contains(text, "$") {
		before := text
		text = strings.Replace(text, "$status", w.pick("passing", "passing", "warning", "critical"), 1)
		text = strings.Replace(text, "$a", w.pick("a", "b"), 1)
		text = strings.Replace(text, "$n", w.pick("1", "2", "3"), 1)
		if text == before {
			w.t.Fatalf("unknown variable in %s", text)
		}
	}
	return text
}

var writes = []struct{ method, path, body, makes string }{
	{"PUT", "/v1/kv/$a", "$n", ""},
	{"PUT", "/v1/kv/a/$a?flags=$n", "$n", ""},
	{"PUT", "/v1/kv/$a?acquire=$session", "", ""},
	{"DELETE", "/v1/kv/$a", "", ""},
	{"DELETE", "/v1/kv/a/?recurse", "", ""},
	{"PUT", "/v1/txn", `[{"KV":{"Verb":"set","Key":"a/$a"}},{"Node":{"Verb":"set","Node":{"Node":"$a","Address":"127.0.0.$n"}}}]`, ""},
	{"PUT", "/v1/catalog/register", `{"Node":"$a","ID":"` + nodeID + `","Address":"127.0.0.$n","NodeMeta":{"m":"$a"}}`, ""},
	{"PUT", "/v1/catalog/register", `{"Node":"$a","Address":"127.0.0.1","NodeMeta":{"m":"$a"},"Service":{"ID":"$n","Service":"$a","Port":$n,"Tags":["$a"]}}`, ""},
	{"PUT", "/v1/catalog/register", `{"Node":"$a","SkipNodeUpdate":true,"Service":{"ID":"$n","Service":"$a","Connect":{"Native":true}}}`, ""},
	{"PUT", "/v1/catalog/register", `{"Node":"$a","SkipNodeUpdate":true,"Service":{"ID":"$n","Service":"a-proxy","Port":1,"Kind":"connect-proxy","Proxy":{"DestinationServiceName":"$a"}}}`, ""},
	{"PUT", "/v1/catalog/register", `{"Node":"$a","SkipNodeUpdate":true,"Service":{"ID":"$n","Service":"ingress","Port":$n,"Kind":"ingress-gateway"}}`, ""},
	{"PUT", "/v1/catalog/register", `{"Node":"$a","SkipNodeUpdate":true,"Service":{"ID":"$n","Service":"terminating","Port":$n,"Kind":"terminating-gateway"}}`, ""},
	{"PUT", "/v1/catalog/register", `{"Node":"$a","SkipNodeUpdate":true,"Check":{"CheckID":"$a","Status":"$status"}}`, ""},
	{"PUT", "/v1/catalog/register", `{"Node":"$a","SkipNodeUpdate":true,"Check":{"CheckID":"$a","ServiceID":"$n","Status":"$status"}}`, ""},
	{"PUT", "/v1/catalog/deregister", `{"Node":"$a","ServiceID":"$n"}`, ""},
	{"PUT", "/v1/catalog/deregister", `{"Node":"$a","CheckID":"$a"}`, ""},
	{"PUT", "/v1/catalog/deregister", `{"Node":"$a"}`, ""},
	{"PUT", "/v1/session/create", `{"Node":"$a","Checks":[],"LockDelay":"0s"}`, "session"},
	{"PUT", "/v1/session/destroy/$session", "", ""},
	{"PUT", "/v1/config", `{"Kind":"service-defaults","Name":"$a","Protocol":"http","Meta":{"n":"$n"}}`, ""},
	{"PUT", "/v1/config", `{"Kind":"proxy-defaults","Name":"global","Config":{"protocol":"http","n":$n}}`, ""},
	{"PUT", "/v1/config", `{"Kind":"service-resolver","Name":"$a","ConnectTimeout":"$ns"}`, ""},
	{"PUT", "/v1/config", `{"Kind":"service-resolver","Name":"a","Redirect":{"Service":"b"}}`, ""},
	{"PUT", "/v1/config", `{"Kind":"ingress-gateway","Name":"ingress","Listeners":[{"Port":$n,"Protocol":"http","Services":[{"Name":"$a"}]}]}`, ""},
	{"PUT", "/v1/config", `{"Kind":"ingress-gateway","Name":"ingress","Listeners":[{"Port":$n,"Protocol":"http","Services":[{"Name":"*"}]}]}`, ""},
	{"PUT", "/v1/config", `{"Kind":"terminating-gateway","Name":"terminating","Services":[{"Name":"$a"}]}`, ""},
	{"PUT", "/v1/config", `{"Kind":"terminating-gateway","Name":"terminating","Services":[{"Name":"*"}]}`, ""},
	{"DELETE", "/v1/config/service-defaults/$a", "", ""},
	{"DELETE", "/v1/config/service-resolver/$a", "", ""},
	{"DELETE", "/v1/config/service-intentions/$a", "", ""},
	{"DELETE", "/v1/config/terminating-gateway/terminating", "", ""},
	{"POST", "/v1/connect/intentions", `{"SourceName":"$a","DestinationName":"$a","Action":"allow"}`, "intention"},
	{"PUT", "/v1/connect/intentions/exact?source=$a&destination=*", `{"Action":"allow","Description":"$n"}`, ""},
	{"DELETE", "/v1/connect/intentions/$intention", "", ""},
	{"POST", "/v1/query", `{"Name":"$a","Service":{"Service":"$a"}}`, "query"},
	{"DELETE", "/v1/query/$query", "", ""},
	{"PUT", "/v1/acl/policy", `{"Name":"$a","Rules":"key \"$a\" { policy = \"read\" }"}`, "policy"},
	{"DELETE", "/v1/acl/policy/$policy", "", ""},
	{"PUT", "/v1/acl/role", `{"Name":"$a","ServiceIdentities":[{"ServiceName":"$a"}]}`, "role"},
	{"DELETE", "/v1/acl/role/$role", "", ""},
	{"PUT", "/v1/acl/token/" + accessor, `{"Policies":[{"Name":"limited"},{"ID":"$policy"}]}`, ""},
	{"PUT", "/v1/acl/token/" + accessor, `{"Policies":[{"Name":"limited"}],"Roles":[{"ID":"$role"}]}`, ""},
	{"PUT", "/v1/acl/auth-method", `{"Name":"$a","Type":"jwt","Config":{"JWTValidationPubKeys":["` + publicKey + `"]}}`, ""},
	{"DELETE", "/v1/acl/auth-method/$a", "", ""},
	{"PUT", "/v1/acl/binding-rule", `{"AuthMethod":"$a","BindType":"service","BindName":"$a"}`, "rule"},
	{"PUT", "/v1/operator/autopilot/configuration", `{"MaxTrailingLogs":$n00,"LastContactThreshold":"200ms","ServerStabilizationTime":"10s"}`, ""},
	{"PUT", "/v1/connect/ca/configuration", `{"Provider":"consul","Config":{"Rotate":true,"LeafCertTTL":"$n0h"}}`, ""},
}

const publicKey = `-----BEGIN PUBLIC KEY-----\nMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAESxuHLE62RH3LYIigrSZ0yCgPmVq9\n/8Ji3cwQh4bWjL8wwDmmKOxQBOgXLIqrxgz8j+UhQWqmLXWreXNMIGIhMg==\n-----END PUBLIC KEY-----`

// change makes one change, and describes it.
func (w *writer) change() string {
	switch roll := w.random.IntN(100); {
	case roll == 0 || w.snapshot == "":
		w.snapshot = w.do("root", "GET", "/v1/snapshot", "").Body.String()
		return "a snapshot"
	case roll == 1:
		if response := w.do("root", "PUT", "/v1/snapshot", w.snapshot); response.Code != http.StatusOK {
			w.t.Fatalf("restore: %s", response.Body)
		}
		return "a restore"
	}
	i := w.random.IntN(len(writes))
	write := writes[i]
	path, body := w.fill(write.path), w.fill(write.body)
	response := w.do("root", write.method, path, body)
	w.worked[i] = w.worked[i] || response.Code == http.StatusOK
	var made struct{ ID string }
	if write.makes != "" && json.Unmarshal(response.Body.Bytes(), &made) == nil {
		w.ids[write.makes] = made.ID
	}
	return fmt.Sprint(write.method, " ", path, " ", body)
}

// blockingPaths returns a request for each route that blocks by index.
func (a inProcess) blockingPaths() (paths []string) {
	for _, route := range a.routes {
		if route.Read == nil || route.Method != http.MethodGet {
			continue
		}
		rests, sampled := samples[route.Path]
		if !sampled && strings.HasSuffix(route.Path, "/") {
			a.t.Errorf("add a sample request for %s", route.Path)
		}
		if !sampled {
			rests = []string{""}
		}
		for _, rest := range rests {
			paths = append(paths, route.Path+rest)
		}
	}
	// A leaf blocks by an index of its own.
	return append(paths, "/v1/agent/connect/ca/leaf/a")
}

func TestAChangedAnswerHasAHigherIndexAndNoIndexFalls(t *testing.T) {
	const seed, changes = 20261225, 500
	w := &writer{inProcess: startInProcess(t), random: rand.New(rand.NewPCG(seed, 0)), ids: map[string]string{}, worked: map[int]bool{}}
	for _, setup := range [][2]string{
		{"/v1/acl/policy", `{"Name":"limited","Rules":"node \"a\" { policy = \"read\" } service_prefix \"a\" { policy = \"read\" } key_prefix \"a/\" { policy = \"read\" }"}`},
		{"/v1/acl/token", `{"AccessorID":"` + accessor + `","SecretID":"` + limited + `","Policies":[{"Name":"limited"}]}`},
	} {
		if response := w.do("root", "PUT", setup[0], setup[1]); response.Code != http.StatusOK {
			t.Fatalf("%s: %s", setup[0], response.Body)
		}
	}
	type answer struct {
		index uint64
		body  string
	}
	last, indexed, paths := map[string]answer{}, map[string]bool{}, w.blockingPaths()
	for step := range changes {
		change := w.change()
		for _, sample := range paths {
			for _, token := range []string{"root", limited} {
				path := w.fill(sample)
				// A parameter of its own keeps the request from being given a stored answer.
				unshared := fmt.Sprintf("%s%sstep=%d", path, map[bool]string{false: "?", true: "&"}[strings.Contains(path, "?")], step)
				response := w.do(token, "GET", unshared, "")
				now := answer{body: response.Body.String()}
				if _, err := fmt.Sscan(response.Header().Get("X-Consul-Index"), &now.index); err != nil {
					continue // denied
				}
				indexed[sample] = true
				if before, seen := last[token+path]; seen && (now.index < before.index || now.index == before.index && now.body != before.body) {
					t.Fatalf("step %d, %s: %s as %s went from index %d to %d\nbefore: %s\n after: %s", step, change, path, token, before.index, now.index, before.body, now.body)
				}
				last[token+path] = now
			}
		}
	}
	if idle := slices.DeleteFunc(paths, func(path string) bool { return indexed[path] }); len(idle) > 0 {
		t.Errorf("these never gave an index: %v", idle)
	}
	for i, write := range writes {
		if !w.worked[i] {
			t.Errorf("this write never worked: %v", write)
		}
	}
}
