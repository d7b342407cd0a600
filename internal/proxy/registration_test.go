package proxy

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/balance"
)

func configOfJSON(t *testing.T, fields string) (Config, error) {
	t.Helper()
	registered := api.AgentService{Kind: api.ServiceKindConnectProxy, ID: "p"}
	if err := json.Unmarshal([]byte("{"+fields+"}"), &registered); err != nil {
		t.Fatal(err)
	}
	return ConfigOf(&registered)
}

func TestConfigOf(t *testing.T) {
	for fields, want := range map[string]Config{
		`"Port":21000,"Proxy":{"DestinationServiceName":"web","LocalServicePort":80}`: {
			Service: "web", Inbound: Inbound{Listen: ":21000", Advertised: true, Local: TCP("127.0.0.1:80")},
		},
		`"Port":21000,"Address":"fd00::1","Proxy":{"LocalServiceSocketPath":"/run/web"}`: {
			Inbound: Inbound{Listen: "[fd00::1]:21000", Advertised: true, Local: Endpoint{"unix", "/run/web"}},
		},
		`"Port":1,"Address":"10.0.0.1","Proxy":{"LocalServicePort":80,"Config":{"bind_address":"0.0.0.0","bind_port":"2",
			"local_service_address":"app:81","protocol":"grpc","local_connect_timeout_ms":1500000,"handshake_timeout_ms":20,"other":[1]}}`: {
			Inbound: Inbound{Listen: "0.0.0.0:2", Local: TCP("app:81"), Protocol: "grpc", LocalTimeout: 25 * time.Minute, HandshakeTimeout: 20 * time.Millisecond},
		},
		`"Proxy":{"Upstreams":[
			{"DestinationName":"db","LocalBindPort":1,"Datacenter":"dc1","Config":{"connect_timeout_ms":500}},
			{"DestinationName":"*"},
			{"DestinationName":"near","DestinationType":"prepared_query","LocalBindSocketPath":"/run/near","LocalBindSocketMode":"0640"}]}`: {
			Inbound: Inbound{Advertised: true},
			Upstreams: []Upstream{
				{Listen: TCP("127.0.0.1:1"), Target: connect.Target{Name: "db", Datacenter: "dc1"}, Timeout: 500 * time.Millisecond},
				{Listen: Endpoint{"unix", "/run/near"}, SocketMode: 0o640, Target: connect.Target{Name: "near", Query: true}},
			},
		},
		`"Address":"10.0.0.1","Proxy":{"LocalServicePort":80,"AccessLogs":{"Enabled":true},"Config":{"envoy_prometheus_bind_addr":":9102"},
			"Expose":{"Paths":[{"Path":"/up","ListenerPort":2,"Protocol":"HTTP2"}]},
			"Upstreams":[{"LocalBindPort":1,"Config":{"passive_health_check":[{"max_failures":2,"base_ejection_time":"1m","max_ejection_percent":0}]}}]}`: {
			Inbound: Inbound{Advertised: true, Local: TCP("127.0.0.1:80")},
			Exposed: []ExposedPath{{Listen: "10.0.0.1:2", Advertised: true, Path: "/up", Local: TCP("127.0.0.1:80"), Protocol: "http2"}},
			Reports: Reports{MetricsAddress: ":9102", AccessLog: "stdout"},
			Upstreams: []Upstream{{Listen: TCP("127.0.0.1:1"), Ejection: balance.Ejection{
				ServerErrors: balance.Streak{Length: 2, Chance: 100}, BaseTime: time.Minute, Interval: 10 * time.Second,
			}}},
		},
	} {
		if got, err := configOfJSON(t, fields); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v, %v\nwant %+v", fields, got, err, want)
		}
	}
}

func TestConfigOfNamesWhatIsWrong(t *testing.T) {
	for fields, want := range map[string]string{
		`"Kind":""`: "not registered as a connect-proxy",
		`"Proxy":{"Config":{"bind_port":"http"}}`:                                         "bind_port",
		`"Proxy":{"Config":{"bind_address":{"a":1}}}`:                                     "bind_address",
		`"Proxy":{"Upstreams":[{"LocalBindPort":1,"Config":{"connect_timeout_ms":-1}}]}`:  "connect_timeout_ms",
		`"Proxy":{"Upstreams":[{"LocalBindSocketPath":"/s","LocalBindSocketMode":"rw"}]}`: "LocalBindSocketMode",
		`"Proxy":{"Upstreams":[{"LocalBindPort":1,"DestinationPeer":"east"}]}`:            "peering",
	} {
		if _, err := configOfJSON(t, fields); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want an error with %q", fields, err, want)
		}
	}
}
