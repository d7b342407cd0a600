package resource_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	xdstypev3 "github.com/cncf/xds/go/xds/type/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/scenario"
	"github.com/legate-mesh/legate/internal/xds/resource"
	"github.com/legate-mesh/legate/internal/xds/xdstest"
)

func TestAMistakeCostsOnlyItsOwnPart(t *testing.T) {
	const public, good = "public_listener:10.0.0.1:21000", "db:127.0.0.1:1"
	for _, row := range []struct {
		fields, upstream, problem string
		listeners                 []string
	}{
		{"", `"Datacenter": "dc2"`, "does not federate", []string{good, public}},
		{"", `"DestinationPeer": "far"`, "no cluster peering", []string{good, public}},
		{"", `"DestinationType": "prepared_query"`, "Query not found", []string{good, public}},
		{"", `"LocalBindAddress": "example.test"`, "needs an IP address", []string{good, public}},
		{"", `"Config": {"protocol": "smtp"}`, "smtp", []string{good, public}},
		{"", `"Config": {"envoy_listener_json": "{"}`, "envoy_listener_json", []string{good, public}},
		{"", `"Config": {"limits": "many"}`, "Limits", []string{good, "other:127.0.0.1:2", public}},
		{`"EnvoyExtensions": [{"Name": "builtin/ext-authz", "Required": true}],`, `"Config": {}`, "ext-authz", []string{good, "other:127.0.0.1:2"}},
	} {
		m := newMesh(t)
		m.addCaller(fmt.Sprintf(`{%s "Upstreams": [{"DestinationName": "other", "LocalBindPort": 2, %s}, {"DestinationName": "db", "LocalBindPort": 1}]}`, row.fields, row.upstream))
		set, problems := m.build("web")
		if got := slices.Sorted(maps.Keys(set[resource.Listeners])); !slices.Equal(got, row.listeners) || !strings.Contains(fmt.Sprint(problems), row.problem) {
			t.Errorf("%s%s gives the listeners %v, and the problems: %v", row.fields, row.upstream, got, problems)
		}
	}
}

func TestUpstreamsOfOneServiceShareAClusterOnlyIfTheyAgree(t *testing.T) {
	m := newMesh(t)
	m.addCaller(`{"Upstreams": [{"DestinationName": "db", "LocalBindPort": 1}, {"DestinationName": "db", "LocalBindPort": 2},
		{"DestinationName": "db", "LocalBindPort": 3, "Config": {"limits": {"max_connections": 1}}}]}`)
	set, _ := m.build("web")
	const name = "db.default.dc1.internal." + trustDomain
	for port, want := range map[string]string{"1": name, "2": name, "3": name + "~2"} {
		if got := xdstest.ClustersOf(m.open(set[resource.Listeners]["db:127.0.0.1:"+port])); !slices.Equal(got, []string{want}) || set[resource.Endpoints][want].Body == nil {
			t.Errorf("port %s leads to %v, want %s with endpoints", port, got, want)
		}
	}
}

func TestAUsersOwnPublicListenerIsGuardedAndMayUseAnyExtension(t *testing.T) {
	const lua = "type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua"
	m := newMesh(t)
	m.defaultDeny = true
	m.addCaller(`{"Config": {"envoy_public_listener_json": ` + strconv.Quote(`{
		"@type": "type.googleapis.com/envoy.config.listener.v3.Listener", "name": "mine",
		"filter_chains": [{"filters": [{"name": "http", "typed_config": {
			"@type": "type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
			"stat_prefix": "mine", "route_config": {}, "http_filters": [{"name": "lua", "typed_config": {"@type": "`+lua+`", "stat_prefix": "x"}}]}}]}],
		"default_filter_chain": {}}`) + `}}`)
	set, problems := m.build("web")
	m.check(problems)
	listener := m.open(set[resource.Listeners]["mine"])
	rules := xdstest.Find[*rbacv3.RBAC](listener)
	if sockets := xdstest.Find[*tlsv3.DownstreamTlsContext](listener); len(sockets) != 2 || len(rules) != 2 || len(rules[0].GetPolicies()) > 0 {
		t.Errorf("its two filter chains have %d TLS contexts, and the rules %v", len(sockets), rules)
	}
	if wrapped := xdstest.Find[*xdstypev3.TypedStruct](listener); len(wrapped) != 1 || wrapped[0].GetTypeUrl() != lua || len(wrapped[0].GetValue().GetFields()) != 1 {
		t.Errorf("the Lua filter became %v", wrapped)
	}
}

func TestRingSizesThatEnvoyWouldRefuse(t *testing.T) {
	for given, want := range map[string][2]uint64{
		"MaximumRingSize = 512": {512, 512}, "MinimumRingSize = 99000000": {8 << 20, 8 << 20}, "MaximumRingSize = 4096": {1024, 4096},
	} {
		m := newMesh(t, `Kind = "service-resolver" Name = "api" LoadBalancer { Policy = "ring_hash" RingHashConfig { `+given+` } }`)
		m.addCaller(`{"Upstreams": [{"DestinationName": "api", "LocalBindPort": 1}]}`)
		set, _ := m.build("web")
		ring := xdstest.Find[*clusterv3.Cluster_RingHashLbConfig](m.open(set[resource.Clusters]["api.default.dc1.internal."+trustDomain]))[0]
		if got := [2]uint64{ring.GetMinimumRingSize().GetValue(), ring.GetMaximumRingSize().GetValue()}; got != want {
			t.Errorf("%s gives the sizes %v, want %v", given, got, want)
		}
	}
}

func TestHeaderChangesThatEnvoyWouldRefuse(t *testing.T) {
	m := newMesh(t, `Kind = "service-defaults" Name = "api" Protocol = "http"`, `Kind = "service-router" Name = "api"
		Routes = [{ Destination { RequestHeaders { Set { Host = "example.test", a = "100%", b = "%C3%A9", c = "%DOWNSTREAM_REMOTE_ADDRESS% %REQ(x)% 5%%" } } } }]`)
	m.add(scenario.Instance{ID: "api"}, model.Proxy{}, "")
	m.addCaller(`{"Upstreams": [{"DestinationName": "api", "LocalBindPort": 1}]}`)
	set, _ := m.build("web")
	table := m.open(set[resource.Routes]["api"])
	got := map[string]string{"host": xdstest.Find[*routev3.RouteAction](table)[0].GetHostRewriteLiteral()}
	for _, header := range xdstest.Find[*corev3.HeaderValue](table) {
		got[header.GetKey()] = header.GetValue()
	}
	if want := map[string]string{"host": "example.test", "a": "100%%", "b": "%%C3%%A9", "c": "%DOWNSTREAM_REMOTE_ADDRESS% %REQ(x)% 5%%"}; !maps.Equal(got, want) {
		t.Errorf("the headers are %v, want %v", got, want)
	}
}
