package agent

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/model"
)

// marker is in the name of everything that the test stores.
const marker = "guarded"

// openRoutes are the routes that need no permission, each with the reason.
var openRoutes = map[string]string{
	"PUT /v1/acl/bootstrap":                   "works once, before there is a token",
	"POST /v1/acl/login":                      "brings a credential of its own",
	"POST /v1/acl/logout":                     "ends the caller's own token",
	"GET /v1/acl/token/self":                  "shows the caller's own token",
	"GET /v1/acl/replication":                 "always the same answer",
	"GET /v1/connect/ca/roots":                "public certificates",
	"GET /v1/agent/connect/ca/roots":          "public certificates",
	"GET /v1/catalog/datacenters":             "open in Consul",
	"GET /v1/status/leader":                   "open in Consul",
	"GET /v1/status/peers":                    "open in Consul",
	"GET /v1/agent/version":                   "open in Consul",
	"GET /v1/agent/ready":                     "for probes",
	"HEAD /v1/agent/ready":                    "for probes",
	"GET /v1/agent/connect/default-intention": "like the default ACL policy, which every answer carries",
	"GET /v1/link":                            "the link's handshake proves the node",
}

// accessSample is a well-formed request for a route. By default a prefix is followed
// by the marker, and a write's body is an empty object.
type accessSample struct{ rest, body string }

var accessSamples = map[string]accessSample{
	"PUT /v1/agent/service/register":      {body: `{"Name":"guarded"}`},
	"PUT /v1/agent/check/register":        {body: `{"Name":"guarded","TTL":"1m"}`},
	"PUT /v1/agent/check/update/":         {"guarded", `{"Status":"passing"}`},
	"PUT /v1/agent/maintenance":           {rest: "?enable=true"},
	"PUT /v1/agent/service/maintenance/":  {rest: "guarded?enable=true"},
	"PUT /v1/agent/join/":                 {rest: "127.0.0.1:1"},
	"POST /v1/agent/connect/authorize":    {body: `{"Target":"guarded","ClientCertURI":"spiffe://a.consul/ns/default/dc/dc1/svc/web"}`},
	"GET /v1/forward":                     {rest: "?service=guarded&port=80"},
	"GET /v1/relay":                       {rest: "?source=web&node=$node&instance=guarded"},
	"PUT /v1/catalog/register":            {body: `{"Node":"guarded","Address":"127.0.0.1"}`},
	"PUT /v1/catalog/deregister":          {body: `{"Node":"guarded"}`},
	"GET /v1/catalog/node/":               {rest: "$node"},
	"GET /v1/catalog/node-services/":      {rest: "$node"},
	"GET /v1/health/node/":                {rest: "$node"},
	"GET /v1/session/node/":               {rest: "$node"},
	"PUT /v1/connect/ca/configuration":    {body: `{"Provider":"consul"}`},
	"GET /v1/health/state/":               {rest: "any"},
	"PUT /v1/txn":                         {body: `[{"KV":{"Verb":"get","Key":"guarded"}}]`},
	"PUT /v1/config":                      {body: `{"Kind":"service-defaults","Name":"guarded"}`},
	"GET /v1/config/":                     {rest: "service-defaults"},
	"DELETE /v1/config/":                  {rest: "service-defaults/guarded"},
	"PUT /v1/internal/service-virtual-ip": {body: `{"Service":"guarded"}`},
	"POST /v1/connect/intentions":         {body: `{"SourceName":"a","DestinationName":"guarded","Action":"allow"}`},
	"GET /v1/connect/intentions/":         {rest: "$intention"},
	"PUT /v1/connect/intentions/":         {"$intention", `{"SourceName":"a","DestinationName":"guarded","Action":"allow"}`},
	"DELETE /v1/connect/intentions/":      {rest: "$intention"},
	"GET /v1/connect/intentions/exact":    {rest: "?source=web&destination=guarded"},
	"PUT /v1/connect/intentions/exact":    {"?source=web&destination=guarded", `{"Action":"allow"}`},
	"DELETE /v1/connect/intentions/exact": {rest: "?source=web&destination=guarded"},
	"GET /v1/connect/intentions/match":    {rest: "?by=destination&name=guarded"},
	"GET /v1/connect/intentions/check":    {rest: "?source=web&destination=guarded"},
	"GET /v1/internal/ui/service-detail":  {rest: "?name=guarded"},
	"GET /v1/internal/ui/node-detail":     {rest: "?name=$node"},
	"POST /v1/query":                      {body: `{"Service":{"Service":"guarded"}}`},
	"GET /v1/internal/explain":            {rest: "?source=web&destination=guarded"},
	"GET /v1/query/":                      {rest: "$query"},
	"PUT /v1/query/":                      {"$query", `{"Name":"guarded","Service":{"Service":"guarded"}}`},
	"DELETE /v1/query/":                   {rest: "$query"},
	"GET /v1/session/info/":               {rest: "$session"},
	"PUT /v1/session/renew/":              {rest: "$session"},
	"PUT /v1/session/destroy/":            {rest: "$session"},
	"DELETE /v1/operator/raft/peer":       {rest: "?id=guarded"},
	"PUT /v1/acl/lease":                   {body: `{"Service":"guarded","Key":"0c1f6a52-9d1b-4f0e-8a53-2f5d7b6c4e19"}`},
	"PUT /v1/acl/lease/":                  {rest: model.AnonymousAccessor},
	"DELETE /v1/acl/lease/":               {rest: model.AnonymousAccessor},
	"PUT /v1/agent/lease":                 {body: `{"Name":"guarded"}`},
	"DELETE /v1/acl/token/":               {rest: "$session"},
}

// securedAgent is an agent under default deny that holds one of everything.
type securedAgent struct {
	inProcess
	ids []string // pairs for a Replacer: "$session" and the like, and the object's ID
}

func startSecuredAgent(t testing.TB) *securedAgent {
	a := &securedAgent{inProcess: startInProcess(t)}
	a.ids = []string{"$node", a.Config.NodeName}
	a.seed("", "PUT /v1/kv/guarded", marker)
	a.seed("", "PUT /v1/agent/service/register", `{"Name":"guarded","Connect":{"Native":true},"Check":{"CheckID":"guarded","TTL":"1h","Status":"passing"}}`)
	a.seed("", "PUT /v1/agent/service/register", `{"Name":"guarded-ingress","Kind":"ingress-gateway"}`)
	a.seed("", "PUT /v1/config", `{"Kind":"service-defaults","Name":"guarded"}`)
	a.seed("", "PUT /v1/config", `{"Kind":"ingress-gateway","Name":"guarded-ingress","Listeners":[{"Port":80,"Protocol":"tcp","Services":[{"Name":"guarded"}]}]}`)
	a.seed("", "PUT /v1/event/fire/guarded", "")
	a.seed("$intention", "POST /v1/connect/intentions", `{"SourceName":"web","DestinationName":"guarded","Action":"deny"}`)
	a.seed("$query", "POST /v1/query", `{"Name":"guarded","Service":{"Service":"guarded"}}`)
	a.seed("$session", "PUT /v1/session/create", `{"Name":"guarded"}`)
	return a
}

func (a *securedAgent) call(token, method, path, body string) (int, string) {
	response := a.do(token, method, strings.NewReplacer(a.ids...).Replace(path), body)
	return response.Code, response.Body.String()
}

// seed writes one object. If name is set, it stands for the object's ID from then on.
func (a *securedAgent) seed(name, route, body string) {
	method, path, _ := strings.Cut(route, " ")
	status, answer := a.call("root", method, path, body)
	var made struct{ ID string }
	if status != http.StatusOK || name != "" && json.Unmarshal([]byte(answer), &made) != nil {
		a.t.Fatalf("%s: %d %s", route, status, answer)
	}
	if name != "" {
		a.ids = append(a.ids, name, made.ID)
	}
}

// TestEveryRouteKeepsItsDecisionAboutAccess walks the route table. A new route
// fails it until it refuses or filters a token with no rights, or is listed as open.
func TestEveryRouteKeepsItsDecisionAboutAccess(t *testing.T) {
	a := startSecuredAgent(t)
	const powerless = "7b0e1a9c-5d2f-4c63-8e41-0a6f3b2d9c57"
	a.seed("", "PUT /v1/acl/token", `{"SecretID":"`+powerless+`"}`)

	for _, route := range a.routes {
		name := route.Method + " " + route.Path
		request := accessSamples[name]
		if strings.HasSuffix(route.Path, "/") {
			request.rest = cmp.Or(request.rest, marker)
		}
		if route.Method != http.MethodGet {
			request.body = cmp.Or(request.body, "{}")
		}
		call := func(token string) (int, string) {
			return a.call(token, route.Method, route.Path+request.rest, request.body)
		}
		leaks := func(answer string) bool {
			return strings.Contains(answer, marker) || strings.Contains(answer, a.Config.NodeName)
		}

		if openRoutes[name] != "" {
			if route.Access != httpapi.Public && route.Access != httpapi.AnyToken {
				t.Errorf("%s is listed as open, and is not", name)
			}
			continue
		}
		status, answer := call(powerless)
		switch route.Access {
		case httpapi.Checked, httpapi.NodeKey:
			// A transaction reports each operation's failure in a 409.
			if status != http.StatusForbidden && status != http.StatusConflict || !strings.Contains(answer, "Permission denied") {
				t.Errorf("%s lets a token with no rights in, or needs a sample: %d %.200s", name, status, answer)
			}
		case httpapi.Filtered:
			if status == http.StatusOK && leaks(answer) {
				t.Errorf("%s shows a token with no rights %.200s", name, answer)
			}
			if status, answer := call("root"); status != http.StatusOK || !leaks(answer) {
				t.Errorf("%s has nothing to filter, so it needs a seed or a sample: %d %.200s", name, status, answer)
			}
		default:
			// What Legate leaves out answers everybody alike, with nothing.
			if _, toRoot := call("root"); toRoot != answer || status == http.StatusOK && answer != "[]" {
				t.Errorf("%s needs no permission: check one, or give the reason in openRoutes", name)
			}
			continue
		}
		if status, answer := call("no such token"); status != http.StatusForbidden {
			t.Errorf("%s takes an unknown token: %d %.200s", name, status, answer)
		}
	}
}
