package resource_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"github.com/hashicorp/consul/api"
	"google.golang.org/protobuf/proto"

	"github.com/legate-mesh/legate/internal/intention"
	"github.com/legate-mesh/legate/internal/leaf"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops/sidecar"
	"github.com/legate-mesh/legate/internal/pki"
	"github.com/legate-mesh/legate/internal/xds/resource"
	"github.com/legate-mesh/legate/internal/xds/xdstest"
)

// publicListener returns that of the service "api".
func publicListener(t *testing.T, protocol string, defaultAllow bool, intentions []*api.Intention) proto.Message {
	t.Helper()
	set, problems := resource.Build(&sidecar.Snapshot{
		Proxy: &model.Service{Kind: api.ServiceKindConnectProxy, Port: 1, Proxy: model.Proxy{DestinationServiceName: "api", Config: map[string]any{"protocol": protocol}}},
		Roots: model.CARoots{TrustDomain: trustDomain}, Leaf: new(leaf.Leaf), Intentions: intentions, DefaultAllow: defaultAllow,
	})
	listener, err := set[resource.Listeners]["public_listener:0.0.0.0:1"].Body.UnmarshalNew()
	if err == nil {
		err = xdstest.Validate(listener)
	}
	if err != nil || len(problems) > 0 {
		t.Fatal(err, problems)
	}
	return listener
}

func identity(service string) string {
	return pki.ServiceID{TrustDomain: trustDomain, Datacenter: "dc1", Service: service}.String()
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// callers has names that a careless regular expression or URI would confuse.
var callers = []string{"web", "web2", "Web", "a.b", "axb", "a b", "a+(b", "é"}

func randomAction(r *rand.Rand) api.IntentionAction {
	return pick(r, api.IntentionActionAllow, api.IntentionActionDeny)
}

func randomIntentions(r *rand.Rand) (intentions []*api.Intention) {
	for _, destination := range []string{"api", "*"} {
		for _, source := range append([]string{"*"}, callers...) {
			if r.IntN(3) > 0 {
				continue
			}
			i := &api.Intention{SourceName: source, DestinationName: destination, SourcePeer: pick(r, "", "", "", "far"), Precedence: intention.Precedence(source, destination)}
			for range pick(r, 0, 0, 1, 2, 7) {
				i.Permissions = append(i.Permissions, randomPermission(r))
			}
			if len(i.Permissions) == 0 {
				i.Action = randomAction(r)
			}
			intentions = append(intentions, i)
		}
	}
	return intentions
}

func randomPermission(r *rand.Rand) *api.IntentionPermission {
	type header = api.IntentionHTTPHeaderPermission
	match := pick(r, api.IntentionHTTPPermission{}, api.IntentionHTTPPermission{PathExact: "/a"}, api.IntentionHTTPPermission{PathPrefix: pick(r, "/", "/a")},
		api.IntentionHTTPPermission{PathRegex: pick(r, "/a|/a/b", "/[ab]+", "a")})
	match.Methods = pick(r, nil, nil, []string{"GET"}, []string{"PUT", "POST"})
	for range r.IntN(3) {
		fold := r.IntN(2) == 0
		h := pick(r, header{Present: true}, header{Exact: "ab", IgnoreCase: fold}, header{Prefix: "a", IgnoreCase: fold},
			header{Suffix: "B", IgnoreCase: fold}, header{Contains: "b,", IgnoreCase: fold}, header{Regex: pick(r, "a*", "a.")})
		h.Name, h.Invert = pick(r, "x-one", "X-Two", "Host", ":authority", ":method", ":path"), r.IntN(3) == 0
		match.Header = append(match.Header, h)
	}
	return &api.IntentionPermission{Action: randomAction(r), HTTP: &match, JWT: pick(r, nil, nil, nil, nil, &api.IntentionJWTRequirement{})}
}

// randomRequest returns one request as each side sees it.
func randomRequest(r *rand.Rand) (intention.Request, xdstest.Call) {
	request := intention.Request{Method: pick(r, "GET", "PUT", "POST"), Host: pick(r, "ab", "api"), Path: pick(r, "/", "/a", "/ab", "/a/b", "/b"), Header: http.Header{}}
	call := xdstest.Call{Path: request.Path, Header: map[string]string{":method": request.Method, ":authority": request.Host, ":path": request.Path}}
	for _, name := range []string{"x-one", "x-two"} {
		if values := pick(r, nil, []string{""}, []string{"ab"}, []string{"AB"}, []string{"ab", "aB"}); values != nil {
			request.Header[http.CanonicalHeaderKey(name)], call.Header[name] = values, strings.Join(values, ",")
		}
	}
	return request, call
}

func TestRBACDecidesAsTheIntentionsDo(t *testing.T) {
	outcomes := map[bool]int{}
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		intentions, defaultAllow, protocol := randomIntentions(r), r.IntN(2) == 0, pick(r, "tcp", "http", "grpc")
		rules := xdstest.Find[*rbacv3.RBAC](publicListener(t, protocol, defaultAllow, intentions))[0]
		set := intention.NewSet(intentions)
		for range 25 {
			source := pick(r, append([]string{"stranger"}, callers...)...)
			request, call := randomRequest(r)
			want := set.Find(source, "api").AllowsRequest(request, defaultAllow)
			if protocol == "tcp" {
				want, call = set.Find(source, "api").AllowsConnection(defaultAllow), xdstest.Call{}
			}
			if call.Principal = identity(source); xdstest.Allows(rules, call) != want {
				t.Fatalf("seed %d: over %s, the intentions say %v to %+v, and these rules do not: %v", seed, protocol, want, call, rules)
			}
			outcomes[want]++
		}
	}
	if min(outcomes[true], outcomes[false]) < 2000 {
		t.Errorf("the cases are lopsided: %v", outcomes)
	}
}

func TestRBACAllowsNoPathOfWhichAReadingIsDenied(t *testing.T) {
	allowed := 0
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 1))
		i := &api.Intention{SourceName: "web", DestinationName: "api"}
		for range 1 + r.IntN(3) {
			path := pick(r, "/", "/a", "/a/", "/a/b", "/ab")
			match := pick(r, api.IntentionHTTPPermission{PathExact: path}, api.IntentionHTTPPermission{PathPrefix: path}, api.IntentionHTTPPermission{PathRegex: path + "[^/]*"})
			i.Permissions = append(i.Permissions, &api.IntentionPermission{Action: randomAction(r), HTTP: &match})
		}
		intentions, defaultAllow := []*api.Intention{i}, r.IntN(2) == 0
		rules := xdstest.Find[*rbacv3.RBAC](publicListener(t, "http", defaultAllow, intentions))[0]
		for range 40 {
			path := "/"
			for range r.IntN(7) {
				path += pick(r, "a", "b", "a/b/", "/", ".", "..", "%2F", "%5C", ";")
			}
			path = intention.NormalizePath(path)
			if !xdstest.Allows(rules, xdstest.Call{Principal: identity("web"), Path: path}) {
				continue
			}
			if !intention.NewSet(intentions).Find("web", "api").AllowsEveryReading(intention.Request{Path: path}, defaultAllow) {
				t.Fatalf("seed %d: these rules allow %s: %v", seed, path, rules)
			}
			if strings.ContainsAny(path, "%;") {
				allowed++
			}
		}
	}
	if allowed < 50 {
		t.Errorf("only %d harmless paths with an escaped slash or parameters are allowed", allowed)
	}
}

func TestOnlyThisMeshsServicesGetInByDefault(t *testing.T) {
	rules := xdstest.Find[*rbacv3.RBAC](publicListener(t, "tcp", true, nil))[0]
	for id, want := range map[string]bool{
		identity("web"): true, "spiffe://testxconsul/ns/default/dc/dc1/svc/web": false,
		"spiffe://" + trustDomain + "/agent/client/dc/dc1/id/node": false, "localhost": false,
	} {
		if xdstest.Allows(rules, xdstest.Call{Principal: id}) != want {
			t.Errorf("%s is allowed: %v", id, !want)
		}
	}
}

// Envoy does the normalizing, so all that can be shown here is that it is told to.
func TestRulesSeeTheNormalizedPathAndTheTrueCaller(t *testing.T) {
	manager := xdstest.Find[*hcmv3.HttpConnectionManager](publicListener(t, "http", true, nil))[0]
	if !manager.GetNormalizePath().GetValue() || !manager.GetMergeSlashes() || manager.GetForwardClientCertDetails() != hcmv3.HttpConnectionManager_SANITIZE_SET {
		t.Errorf("the manager is %v", manager)
	}
	if removed := manager.GetRouteConfig().GetRequestHeadersToRemove(); !slices.Contains(removed, "x_forwarded_client_cert") {
		t.Errorf("only %v are removed", removed)
	}
}

func TestALongListOfPermissionsStaysShallow(t *testing.T) {
	i := &api.Intention{SourceName: "web", DestinationName: "api"}
	for n := range 500 {
		action := []api.IntentionAction{api.IntentionActionAllow, api.IntentionActionDeny}[n%2]
		i.Permissions = append(i.Permissions, &api.IntentionPermission{Action: action, HTTP: &api.IntentionHTTPPermission{PathExact: fmt.Sprint("/", n)}})
	}
	data, err := proto.Marshal(xdstest.Find[*rbacv3.RBAC](publicListener(t, "http", false, []*api.Intention{i}))[0])
	if err == nil {
		err = proto.UnmarshalOptions{RecursionLimit: 90}.Unmarshal(data, new(rbacv3.RBAC)) // C++ stops at 100
	}
	if err != nil || len(data) > 100<<10 {
		t.Errorf("the rules take %d bytes: %v", len(data), err)
	}
}
