package envoy

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	metricsv3 "github.com/envoyproxy/go-control-plane/envoy/config/metrics/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/legate-mesh/legate/internal/envoyconf"
)

// addStatistics says how Envoy tags its metrics, and where it pushes them.
func (w *writer) addStatistics() {
	f := &w.file
	if f.StatsConfig = w.custom("envoy_stats_config_json", w.EnvoyStatsConfigJSON); f.StatsConfig == nil {
		f.StatsConfig = w.encode(&metricsv3.StatsConfig{StatsTags: w.tags()})
	}
	if w.EnvoyStatsFlushInterval > 0 {
		f.StatsFlushInterval = w.encode(durationpb.New(w.EnvoyStatsFlushInterval))
	}
	if url := w.EnvoyStatsdURL; url != "" {
		w.addSink("statsd", &metricsv3.StatsdSink{StatsdSpecifier: &metricsv3.StatsdSink_Address{Address: w.sinkAddress("envoy_statsd_url", url)}})
	}
	if url := w.EnvoyDogstatsdURL; url != "" {
		w.addSink("dog_statsd", &metricsv3.DogStatsdSink{DogStatsdSpecifier: &metricsv3.DogStatsdSink_Address{Address: w.sinkAddress("envoy_dogstatsd_url", url)}})
	}
	f.StatsSinks = append(f.StatsSinks, w.customList("envoy_extra_stats_sinks_json", w.EnvoyExtraStatsSinksJSON)...)
}

func (w *writer) addSink(name string, config proto.Message) {
	sink := &metricsv3.StatsSink{Name: "envoy.stat_sinks." + name, ConfigType: &metricsv3.StatsSink_TypedConfig{TypedConfig: envoyconf.Pack(config)}}
	w.file.StatsSinks = append(w.file.StatsSinks, w.encode(sink))
}

// destinationCluster starts a statistic of an upstream's cluster, up to the name of its service.
const destinationCluster = `^cluster\.(?:[^.~]+~)?(?:[^.]+\.)?`

// tags returns the user's own, and under Consul's names those that tell who calls whom.
func (w *writer) tags() (tags []*metricsv3.TagSpecifier) {
	add := func(tag *metricsv3.TagSpecifier) {
		if !slices.ContainsFunc(tags, func(other *metricsv3.TagSpecifier) bool { return other.GetTagName() == tag.GetTagName() }) {
			tags = append(tags, tag)
		}
	}
	fixed := func(name, value string) {
		if name != "" && value != "" {
			add(&metricsv3.TagSpecifier{TagName: name, TagValue: &metricsv3.TagSpecifier_FixedValue{FixedValue: value}})
		}
	}
	for _, tag := range w.EnvoyStatsTags {
		name, value, _ := strings.Cut(tag, "=")
		fixed(name, cmp.Or(value, "1"))
	}
	fixed("local_cluster", cmp.Or(w.Service, w.ProxyID))
	fixed("consul.source.service", w.Service)
	fixed("consul.source.datacenter", w.Datacenter)
	// Envoy takes the first group out of a statistic's name, and the second for the tag's value.
	add(&metricsv3.TagSpecifier{TagName: "consul.destination.service", TagValue: &metricsv3.TagSpecifier_Regex{
		Regex: destinationCluster + `(([^.~]+)\.)default\.[^.]+\.(?:internal|query)\.`,
	}})
	add(&metricsv3.TagSpecifier{TagName: "consul.upstream.service", TagValue: &metricsv3.TagSpecifier_Regex{
		Regex: `^(?:tcp|http)\.upstream\.(([^.]+)\.)`,
	}})
	return tags
}

func (w *writer) sinkAddress(key, url string) *corev3.Address {
	url = os.Expand(url, w.Getenv)
	if path, ok := strings.CutPrefix(url, "unix://"); ok {
		return envoyconf.Unix(path, 0)
	}
	address, ok := strings.CutPrefix(url, "udp://")
	if !ok {
		w.check(key, errors.New("expected udp://IP:PORT or unix://PATH, or a $VARIABLE that holds one"))
	}
	return w.bindAddress(key, address)
}
