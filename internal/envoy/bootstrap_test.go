package envoy

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/legate-mesh/legate/internal/xds/xdstest"
)

func write(t *testing.T, config string) (*bootstrapv3.Bootstrap, error) {
	t.Helper()
	b := Bootstrap{
		ProxyID: `web"-proxy`, Service: "web", Token: "secret", AdminBind: "localhost:19000", AdminAccessLog: "/tmp/admin.log",
		Transport: Transport{Host: "agent.test", Port: 8502}, ReadyBind: "127.0.0.1:19001",
		Getenv: func(name string) string { return map[string]string{"HOST_IP": "10.0.0.9"}[name] },
	}
	if err := json.Unmarshal([]byte(config), &b.Config); err != nil {
		t.Fatal(err)
	}
	data, err := b.JSON()
	if err != nil {
		return nil, err
	}
	parsed := new(bootstrapv3.Bootstrap)
	if err = protojson.Unmarshal(data, parsed); err == nil {
		err = xdstest.Validate(parsed)
	}
	if camel := regexp.MustCompile(`"[a-z]+[A-Z]\w*":`).Find(data); err != nil || camel != nil {
		t.Fatalf("%v %s in %s", err, camel, data)
	}
	return parsed, nil
}

func TestEverySettingReachesAValidBootstrap(t *testing.T) {
	b, err := write(t, `{"envoy_prometheus_bind_addr": "0.0.0.0:9102", "envoy_stats_bind_addr": ":9103", "envoy_stats_flush_interval": "7s",
		"envoy_statsd_url": "udp://${HOST_IP}:8125", "envoy_dogstatsd_url": "unix:///dog.sock", "envoy_stats_tags": ["nomad.job=a=b", "local_cluster=mine"],
		"envoy_extra_static_clusters_json": "{\"name\": \"one\"}, {\"name\": \"two\"},\n", "envoy_tracing_json": "{\"http\": {\"name\": \"zipkin\"}}"}`)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, address := range xdstest.Find[*corev3.Address](b) {
		_, target := xdstest.Endpoint(address)
		got = append(got, target)
	}
	for _, cluster := range b.GetStaticResources().GetClusters() {
		got = append(got, fmt.Sprint(cluster.GetName(), " ", cluster.GetType()))
	}
	for _, tag := range b.GetStatsConfig().GetStatsTags() {
		got = append(got, tag.GetTagName()+"="+tag.GetFixedValue())
	}
	got = append(got, b.GetNode().GetId(), b.GetStatsFlushInterval().AsDuration().String())
	for _, want := range []string{
		"127.0.0.1:19000", "127.0.0.1:19001", "0.0.0.0:9102", "0.0.0.0:9103", "10.0.0.9:8125", "/dog.sock", "agent.test:8502",
		"local_agent STRICT_DNS", "self_admin STATIC", "one STATIC", "two STATIC", "nomad.job=a=b", "local_cluster=mine", `web"-proxy`, "7s",
	} {
		if !slices.Contains(got, want) {
			t.Errorf("%s is not among %q", want, got)
		}
	}
	if slices.Contains(got, "local_cluster=web") {
		t.Error("a tag is there twice, which Envoy refuses")
	}
}

func TestTagsNameTheCalledService(t *testing.T) {
	b, err := write(t, `{}`)
	if err != nil {
		t.Fatal(err)
	}
	for _, statistic := range []string{
		"cluster.db.default.dc1.internal.test.consul.upstream_rq", "cluster.v1.db.default.dc1.internal.test.consul.upstream_rq",
		"cluster.f8f8f8f8~db.default.dc1.query.test.consul.upstream_rq", "tcp.upstream.db.default.default.dc1.downstream_cx_total",
	} {
		var values []string
		for _, tag := range b.GetStatsConfig().GetStatsTags() {
			if groups := regexp.MustCompile(tag.GetRegex()).FindStringSubmatch(statistic); len(groups) > 2 {
				values = append(values, groups[2])
			}
		}
		if !slices.Equal(values, []string{"db"}) {
			t.Errorf("%s is tagged %q", statistic, values)
		}
	}
}

func TestAWrongSettingIsNamed(t *testing.T) {
	for key, value := range map[string]string{
		"envoy_prometheus_bind_addr": "9102", "envoy_stats_bind_addr": "example.test:1", "envoy_statsd_url": "$UNSET",
		"envoy_extra_static_listeners_json": "{", "envoy_tracing_json": "{}, {}", "envoy_bootstrap_json_tpl": "{}",
	} {
		if _, err := write(t, fmt.Sprintf(`{%q: %q}`, key, value)); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s = %q gives %v", key, value, err)
		}
	}
}
