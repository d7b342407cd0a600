package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/e2e/harness"
)

const registerServicePath = "/v1/agent/service/register"

// nodeEntries lists what the catalog has on a node: service IDs, then "check=status".
func nodeEntries(via *harness.Agent, node string) (string, error) {
	listed, _, err := via.API().Catalog().NodeServiceList(node, nil)
	if err != nil || listed == nil {
		return "", err
	}
	checks, _, err := via.API().Health().Node(node, nil)
	var words []string
	for _, s := range listed.Services {
		words = append(words, s.ID)
	}
	for _, c := range checks {
		words = append(words, c.CheckID+"="+c.Status)
	}
	return strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "consul" || strings.HasPrefix(w, "serfHealth=") }), " "), err
}

func nodeHas(via *harness.Agent, node, want string) func() error {
	return func() error {
		got, err := nodeEntries(via, node)
		if err == nil && got != want {
			err = fmt.Errorf("the catalog has %q on %s, want %q", got, node, want)
		}
		return err
	}
}

func TestAgentServiceRoutes(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	has := func(t *testing.T, want string) {
		t.Helper()
		harness.Check(t, nodeHas(a, a.Name, want)())
	}

	t.Run("an ID is its exact bytes", func(t *testing.T) {
		const id = "http://h.test/x/../y"
		a.Put(registerServicePath, `{"id":"`+id+`","name":"Web","check":{"ttl":"1h"},"Checks":null}`).Want(200)
		has(t, id+" service:"+id+"=critical")
		a.Get("/v1/agent/health/service/id/"+id).Want(503, `"AggregatedStatus":"critical"`)
		a.Put("/v1/agent/check/warn/service:"+id+"?note=slow", "").Want(200)
		has(t, id+" service:"+id+"=warning")
		a.Get("/v1/agent/health/service/name/web?format=text").Want(429, "warning")
		a.Put("/v1/agent/check/update/service:"+id, `{"Status":"passing","Output":"fine"}`).Want(200)
		a.Put(registerServicePath, `{"id":"`+id+`","name":"Web","check":{"ttl":"1h"}}`).Want(200)
		a.Get("/v1/agent/health/service/name/web").Want(200, `"Output":"fine"`)
		a.Put("/v1/agent/service/maintenance/"+id+"?enable=true", "").Want(200)
		a.Get("/v1/agent/health/service/id/"+id, "Accept: text/plain").Want(503, "maintenance")
		a.Put("/v1/agent/service/deregister/"+id, "").Want(200)
		has(t, "")
		a.Get("/v1/agent/health/service/name/web").Want(404, "[]")
	})

	t.Run("a sidecar reads back as it was written", func(t *testing.T) {
		upstreams := []api.Upstream{{DestinationType: "service", DestinationName: "db", LocalBindPort: 9191}}
		harness.Check(t, a.API().Agent().ServiceRegister(&api.AgentServiceRegistration{
			Name: "web", Port: 80, Tags: []string{"b", "a"},
			Connect: &api.AgentServiceConnect{SidecarService: &api.AgentServiceRegistration{Proxy: &api.AgentServiceConnectProxyConfig{Upstreams: upstreams}}},
		}))
		want := map[string]*api.AgentService{"web-sidecar-proxy": {
			Kind: "connect-proxy", ID: "web-sidecar-proxy", Service: "web-sidecar-proxy", Port: a.SidecarMin, Datacenter: "dc1",
			Tags: []string{"b", "a"}, Meta: map[string]string{}, Weights: api.AgentWeights{Passing: 1, Warning: 1},
			Proxy: &api.AgentServiceConnectProxyConfig{
				DestinationServiceName: "web", DestinationServiceID: "web", LocalServiceAddress: "127.0.0.1", LocalServicePort: 80, Upstreams: upstreams,
			},
		}}
		got, err := a.API().Agent().ServicesWithFilter(`Proxy.DestinationServiceName == "web"`)
		if harness.Check(t, err); !reflect.DeepEqual(got, want) {
			shown, _ := json.Marshal(got)
			t.Errorf("read back %s", shown)
		}
	})

	t.Run("a hash blocks until the proxy or its defaults change", func(t *testing.T) {
		const path = "/v1/agent/service/web-sidecar-proxy"
		for _, c := range []struct {
			change func()
			status int
			text   string
		}{
			{func() { a.Put("/v1/config", `{"Kind":"service-defaults","Name":"web","Protocol":"http"}`).Want(200) }, 200, `"protocol":"http"`},
			{func() {
				a.Put(registerServicePath, `{"Name":"web","Port":81,"Connect":{"SidecarService":{}}}`).Want(200)
			}, 200, `"LocalServicePort":81`},
			{func() { a.Put("/v1/agent/service/deregister/web", "").Want(200) }, 404, "unknown service ID"},
		} {
			watch := path + "?hash=" + a.Get(path).Want(200).Header.Get("X-Consul-ContentHash")
			woke := make(chan error, 1)
			go func() {
				response, err := a.Try(t.Context(), "GET", watch+"&wait=5m", "")
				if err == nil {
					err = response.Is(c.status, c.text)
				}
				woke <- err
			}()
			began := time.Now()
			if a.Get(watch + "&wait=100ms").Want(200); time.Since(began) < 100*time.Millisecond {
				t.Error("a read with the present hash did not wait")
			}
			c.change()
			harness.Check(t, <-woke)
		}
	})

	t.Run("bad input names the field and changes nothing", func(t *testing.T) {
		for body, text := range map[string]string{
			`{"Port":80}`:                                                    "Name",
			`{"Name":"a","Port":"x"}`:                                        "Port",
			`{"Name":"a","Prot":1}`:                                          "Prot",
			`{"Name":"a","Meta":{"consul-x":"1"}}`:                           "Meta",
			`{"Name":"a","Check":{"TTL":"soon"}}`:                            "invalid duration",
			`{"Name":"a","Check":{"HTTP":"http://localhost"}}`:               "Interval",
			`{"Name":"a","Checks":[{"TTL":"1s"},{"TTL":"1s","TCP":"a:1"}]}`:  "TCP and TTL",
			`{"Name":"a","Check":{"Args":["true"],"Interval":"1s"}}`:         "enable_script_checks",
			`{"Name":"a","Connect":{"SidecarService":{"ID":"x"}}}`:           "SidecarService.ID",
			`{"Name":"a","Connect":{"SidecarService":{"Check":{"TTL":-1}}}}`: "TTL",
			`{"Name":"consul"}`:                                              "reserved",
			`{"Name":"a"`:                                                    "Request decode failed",
		} {
			a.Put(registerServicePath, body).Want(400, text)
		}
		a.Put("/v1/agent/check/register", `{"Name":"serfHealth","TTL":"1s"}`).Want(400, "reserved")
		a.Put("/v1/agent/maintenance?enable=maybe", "").Want(400, "enable")
		a.Put("/v1/agent/check/pass/none", "").Want(404, "Unknown check ID")
		a.Get("/v1/agent/service/deregister/a").Want(405)
		a.Get("/v1/agent/services").Want(200, "{}")
		has(t, "")
	})

	t.Run("the commands", func(t *testing.T) {
		file := harness.WriteFile(t, "db.hcl", "\uFEFFservice {\r\n name = \"db\"\r\n weights { passing = 3 }\r\n check { ttl = \"1h\" }\r\n}\r\n")
		say := func(want string, args ...string) {
			t.Helper()
			if got := a.CLI(args...).OK(); got != want {
				t.Errorf("%v printed %q, want %q", args, got, want)
			}
		}
		say("Registered service: db", "services", "register", file)
		say("Registered service: api", "services", "register", "-name=api", "-id=api1", "-tag=x", "-meta=k=v", "-tagged-address=wan=[::1]:81")
		a.Get("/v1/agent/services").Want(200, `"Passing":3,"Warning":1`, `"Meta":{"k":"v"}`, `"wan":{"Address":"::1","Port":81}`)
		say(`Service maintenance is now enabled for "api1"`, "maint", "-enable", "-service=api1", "-reason=new disk")
		say("Service:\n  ID:     api1\n  Reason: new disk", "maint")
		say("Deregistered service: db", "services", "deregister", file)
		has(t, "api1 _service_maintenance:api1=critical")
		a.CLI("services", "register", harness.WriteFile(t, "bad.hcl", "service {\n name = \"x\"\n prot = 1\n}")).Fails(1, "bad.hcl:3", "prot")
		a.CLI("services", "deregister", "-id=db").Fails(1, "Unknown service ID")
	})
}

func TestChecksFromFilesRunAndSurviveAReload(t *testing.T) {
	t.Parallel()
	var status atomic.Int32
	status.Store(http.StatusOK)
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) }))
	defer target.Close()
	shared := fmt.Sprintf(`
		enable_local_script_checks = true
		check { id = "script", args = [%q, "version"], interval = "1h" }
		service {
			name = "web"
			check { id = "http", http = %q, interval = "200ms" }
			check { id = "tcp", tcp = %q, interval = "1h" }
			check { id = "ttl", ttl = "1h" }
		}
	`, harness.Binary(t), target.URL, target.Listener.Addr())
	a := harness.Dev(t, harness.Config{HCL: shared + `service { name = "old" }`})
	a.Put("/v1/agent/check/pass/ttl", "").Want(200)
	const healthy = " http=passing script=passing tcp=passing ttl=passing"
	harness.Eventually(t, "the checks to pass", nodeHas(a, a.Name, "old web"+healthy))

	index := a.Get("/v1/health/service/web").Index()
	a.WriteHCL(shared + `service { name = "new" }`)
	a.CLI("reload").OK()
	harness.Check(t, nodeHas(a, a.Name, "new web"+healthy)())
	if now := a.Get("/v1/health/service/web").Index(); now != index {
		t.Errorf("a reload that left web alone moved its index from %d to %d", index, now)
	}

	status.Store(http.StatusInternalServerError)
	harness.Eventually(t, "the HTTP check to fail", nodeHas(a, a.Name, "new web http=critical script=passing tcp=passing ttl=passing"))
}

func TestAcknowledgedRegistrationsSurviveACrash(t *testing.T) {
	t.Parallel()
	a := harness.Server(t, harness.Config{})
	var mu sync.Mutex
	var acknowledged []string
	for round := range 3 {
		var writers sync.WaitGroup
		for writer := range 4 {
			writers.Go(func() {
				agent := a.API().Agent()
				for i := 0; ; i++ {
					id := fmt.Sprintf("s-%d-%d-%d", round, writer, i)
					if agent.ServiceRegister(&api.AgentServiceRegistration{ID: id, Name: "s", Check: &api.AgentServiceCheck{TTL: "1h"}}) != nil ||
						agent.UpdateTTL("service:"+id, id, api.HealthPassing) != nil {
						return
					}
					mu.Lock()
					acknowledged = append(acknowledged, id)
					mu.Unlock()
				}
			})
		}
		harness.Eventually(t, "some registrations", func() error {
			mu.Lock()
			defer mu.Unlock()
			if len(acknowledged) < 30*(round+1) {
				return fmt.Errorf("only %d", len(acknowledged))
			}
			return nil
		})
		a.Kill()
		writers.Wait()
		a.Start().WaitLeader()
	}

	checks := harness.Decode[map[string]api.AgentCheck](a.Get("/v1/agent/checks"))
	for _, id := range acknowledged {
		if c := checks["service:"+id]; c.Status != api.HealthPassing || c.Output != id {
			t.Errorf("%s came back as %+v", id, c)
		}
	}
	words := slices.Sorted(maps.Keys(harness.Decode[map[string]api.AgentService](a.Get("/v1/agent/services"))))
	for _, id := range slices.Sorted(maps.Keys(checks)) {
		words = append(words, id+"="+checks[id].Status)
	}
	harness.Eventually(t, "the catalog to agree with the agent", nodeHas(a, a.Name, strings.Join(words, " ")))
}

func TestClientRepairsTheCatalog(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1, 1, harness.Config{})
	server, client := cluster.Servers[0], cluster.Clients[0]
	client.Put(registerServicePath, `{"Name":"old"}`).Want(200)
	harness.Check(t, nodeHas(server, client.Name, "old")())
	snapshot := server.Get("/v1/snapshot").Want(200).Body

	server.Kill()
	client.Put("/v1/agent/service/deregister/old", "").Want(200)
	client.Put(registerServicePath, `{"Name":"web","Check":{"CheckID":"ttl","TTL":"1h"}}`).Want(200)
	client.Put("/v1/agent/check/pass/ttl", "").Want(200)
	server.Start().WaitLeader()
	repaired := nodeHas(server, client.Name, "web ttl=passing")
	harness.Eventually(t, "the repair after an outage", repaired)

	server.Put("/v1/snapshot", snapshot).Want(200)
	harness.Within(t, 15*time.Second, "the repair after a restore", repaired)
	server.Put("/v1/catalog/deregister", fmt.Sprintf(`{"Node":%q,"ServiceID":"web"}`, client.Name)).Want(200)
	harness.Eventually(t, "the repair after a removal", repaired)

	server.Put(registerServicePath, `{"Name":"db","Check":{"CheckID":"db","TTL":"1h"}}`).Want(200)
	client.Put("/v1/agent/check/register", fmt.Sprintf(`{"Name":"alias","AliasNode":%q,"AliasService":"db"}`, server.Name)).Want(200)
	server.Put("/v1/agent/check/warn/db", "").Want(200)
	harness.Eventually(t, "the alias to follow another node", nodeHas(server, client.Name, "web alias=warning ttl=passing"))
}

func TestWorkloadTokenAdmitsItsServiceAndThenIsNotNeeded(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1, 1, harness.Config{Token: "root", HCL: `
		encrypt = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
		acl { enabled = true, default_policy = "deny", tokens { initial_management = "root" } }
	`})
	server, client := cluster.Servers[0], cluster.Clients[0] // the client has no token of its own
	var token *api.ACLToken
	harness.Eventually(t, "a token", func() (err error) {
		token, _, err = server.API().ACL().TokenCreate(&api.ACLToken{ServiceIdentities: []*api.ACLServiceIdentity{{ServiceName: "web"}}}, nil)
		return err
	})
	asWeb, anonymous := "X-Consul-Token: "+token.SecretID, "X-Consul-Token: "

	client.Put(registerServicePath, `{"Name":"db"}`, asWeb).Want(403, `'service:write' on "db"`)
	client.Put(registerServicePath, `{"Name":"web","Connect":{"SidecarService":{"Check":{"CheckID":"ttl","TTL":"1h"}}}}`, asWeb).Want(200)
	harness.Check(t, nodeHas(server, client.Name, "web web-sidecar-proxy ttl=critical")())
	client.Get("/v1/agent/services", anonymous).Want(200, "{}")
	client.Get("/v1/agent/checks", anonymous).Want(200, "{}")
	for _, path := range []string{"service/web", "health/service/id/web", "health/service/name/web"} {
		client.Get("/v1/agent/"+path, anonymous).Want(403, "service:read")
	}
	server.Put("/v1/catalog/deregister", fmt.Sprintf(`{"Node":%q,"ServiceID":"web"}`, client.Name)).Want(200)
	harness.Eventually(t, "the repair", nodeHas(server, client.Name, "web web-sidecar-proxy ttl=critical"))

	const sidecar = "/v1/agent/service/web-sidecar-proxy"
	watch := sidecar + "?wait=20s&hash=" + client.Get(sidecar, asWeb).Want(200).Header.Get("X-Consul-ContentHash")
	woke := make(chan error, 1)
	go func() {
		response, err := client.Try(t.Context(), "GET", watch, "", asWeb)
		if err == nil {
			err = response.Is(403, "ACL not found")
		}
		woke <- err
	}()
	client.Get(strings.Replace(watch, "20s", "100ms", 1), asWeb).Want(200)
	server.Do("DELETE", "/v1/acl/token/"+token.AccessorID, "").Want(200)
	harness.Check(t, <-woke)

	client.Put("/v1/agent/check/pass/ttl", "").Want(200)
	harness.Check(t, nodeHas(server, client.Name, "web web-sidecar-proxy ttl=passing")())
	client.Put("/v1/agent/service/deregister/web", "").Want(200)
	harness.Check(t, nodeHas(server, client.Name, "")())
	if log := server.Log() + client.Log(); strings.Contains(log, "ACL not found") || strings.Contains(log, token.SecretID) {
		t.Errorf("the logs speak of the dead token:\n%s", log)
	}
}
