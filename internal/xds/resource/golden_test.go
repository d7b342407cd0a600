package resource_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/scenario"
	"github.com/legate-mesh/legate/internal/xds/resource"
	"github.com/legate-mesh/legate/internal/xds/xdstest"
)

var update = flag.Bool("update", false, "write the golden files again")

func TestScenariosMatchTheirGoldenFiles(t *testing.T) {
	for _, s := range scenario.All() {
		t.Run(s.Name, func(t *testing.T) {
			m := newMesh(t, s.Entries...)
			m.defaultDeny = s.DefaultDeny
			m.add(s.Instances[0], model.Proxy{Expose: s.Expose, Config: s.ProxyConfig}, "")
			for _, instance := range s.Instances[1:] {
				m.add(instance, model.Proxy{}, "")
			}
			upstream := api.Upstream{DestinationName: scenario.Callee, LocalBindPort: 9191, Config: s.UpstreamConfig}
			m.add(scenario.Instance{ID: scenario.Caller, Service: scenario.Caller}, model.Proxy{Upstreams: []api.Upstream{upstream}}, "")

			// The caller's inbound side is alike in all of them, and the callee's shows it.
			m.compare(s.Name, map[string][]json.RawMessage{
				"caller": m.render(scenario.Caller, "local_app", "public_listener"), "callee": m.render(s.Instances[0].ID),
			})
		})
	}
}

func TestEverySettingMatchesItsGoldenFile(t *testing.T) {
	m := newMesh(t)
	m.add(scenario.Instance{ID: "db", Service: "db"}, model.Proxy{}, "db.example.test")
	m.addCaller(`{
		"LocalServiceSocketPath": "/run/web.sock", "AccessLogs": {"Enabled": true, "Type": "stderr", "TextFormat": "%START_TIME%"},
		"Config": {"protocol": "HTTP", "bind_address": "0.0.0.0", "bind_port": "22000", "local_connect_timeout_ms": 250, "local_request_timeout_ms": 4000,
			"local_idle_timeout_ms": 9000, "handshake_timeout_ms": 2000, "max_inbound_connections": 7, "max_request_headers_kb": 96,
			"balance_inbound_connections": "exact_balance"},
		"Expose": {"Paths": [{"Path": "/health", "ListenerPort": 21500, "LocalPathPort": 8081, "Protocol": "http2", "ParsedFromCheck": true}]},
		"Upstreams": [{"DestinationName": "db", "LocalBindSocketPath": "/run/db.sock", "LocalBindSocketMode": "0600", "Config": {
			"connect_timeout_ms": 300, "limits": [{"max_connections": 3}], "passive_health_check": {"interval": "2s", "max_failures": 4}}}]
	}`)
	m.compare("settings", map[string][]json.RawMessage{"caller": m.render("web")})
}

// render returns a proxy's resources, but for those whose names start with a prefix to skip.
func (m *mesh) render(proxyID string, skip ...string) (rendered []json.RawMessage) {
	set, problems := m.build(proxyID)
	m.check(problems)
	for _, kind := range resource.Types {
		for _, name := range slices.Sorted(maps.Keys(set[kind])) {
			r := set[kind][name]
			for _, cluster := range xdstest.ClustersOf(m.open(r)) {
				if set[resource.Clusters][cluster].Body == nil {
					m.t.Errorf("%s leads to the cluster %q, which is missing", name, cluster)
				}
			}
			if !slices.ContainsFunc(skip, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
				data, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(r.Body)
				m.check(err)
				rendered = append(rendered, data)
			}
		}
	}
	return rendered
}

func (m *mesh) compare(name string, proxies map[string][]json.RawMessage) {
	got, err := json.MarshalIndent(proxies, "", " ")
	m.check(err)
	got = append(got, '\n')
	path := filepath.Join("testdata", name+".json")
	if *update {
		m.check(os.WriteFile(path, got, 0o644))
	}
	if want, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		m.t.Errorf("the resources differ from %s (%v): run this test with -update, and read the diff", path, err)
	}
}
