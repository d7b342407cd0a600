package envoy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/file/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/legate-mesh/legate/internal/envoyconf"
	"github.com/legate-mesh/legate/internal/freeform"
)

const agentCluster = "local_agent"

// Bootstrap is all that goes into Envoy's first configuration.
type Bootstrap struct {
	ProxyID    string
	Service    string // that the proxy stands for
	Datacenter string
	Token      string
	Config     map[string]any // the proxy's Proxy.Config

	Transport   Transport
	Credentials Credentials

	AdminBind, AdminAccessLog string
	ReadyBind                 string // of a listener for /ready, if any
	Prometheus                Prometheus
	// Getenv looks up the variables that the addresses of metrics sinks name.
	Getenv func(string) string
}

// settings is what the bootstrap reads of Proxy.Config.
type settings struct {
	EnvoyStatsdURL, EnvoyDogstatsdURL string
	EnvoyStatsTags                    []string
	EnvoyStatsFlushInterval           time.Duration

	EnvoyPrometheusBindAddr, EnvoyStatsBindAddr, EnvoyReadyBindAddr string

	EnvoyExtraStaticClustersJSON, EnvoyExtraStaticListenersJSON, EnvoyExtraStatsSinksJSON string
	EnvoyStatsConfigJSON, EnvoyTracingJSON, EnvoyBootstrapJSONTpl                         string
}

// file is the bootstrap as it is printed. Its parts are JSON already, since
// users' own may name extensions that this binary does not link.
type file struct {
	Admin struct {
		Address   json.RawMessage `json:"address"`
		AccessLog []extension     `json:"access_log,omitempty"`
	} `json:"admin"`
	Node            json.RawMessage `json:"node"`
	LayeredRuntime  json.RawMessage `json:"layered_runtime"`
	StaticResources struct {
		Clusters  []json.RawMessage `json:"clusters"`
		Listeners []json.RawMessage `json:"listeners,omitempty"`
	} `json:"static_resources"`
	StatsSinks         []json.RawMessage `json:"stats_sinks,omitempty"`
	StatsConfig        json.RawMessage   `json:"stats_config"`
	StatsFlushInterval json.RawMessage   `json:"stats_flush_interval,omitempty"`
	Tracing            json.RawMessage   `json:"tracing,omitempty"`
	DynamicResources   struct {
		Listeners json.RawMessage `json:"lds_config"`
		Clusters  json.RawMessage `json:"cds_config"`
		ADS       json.RawMessage `json:"ads_config"`
	} `json:"dynamic_resources"`
}

type extension struct {
	Name        string          `json:"name"`
	TypedConfig json.RawMessage `json:"typed_config"`
}

// raisedLimits lets in the regular expressions of intentions, which are over Envoy's default size.
const raisedLimits = `{"layers": [{"name": "base", "static_layer": {"re2.max_program_size.error_level": 1048576}}]}`

// writer builds a file, and gathers its errors.
type writer struct {
	Bootstrap
	settings
	file file
	err  error
}

// JSON returns the bootstrap. It holds the token, and any client key.
func (b Bootstrap) JSON() ([]byte, error) {
	w := &writer{Bootstrap: b}
	var err error
	w.settings, err = freeform.Decode[settings](b.Config)
	w.check("Proxy.Config", err)
	if w.EnvoyBootstrapJSONTpl != "" {
		w.check("envoy_bootstrap_json_tpl", errors.New("Legate has no templates: print the bootstrap with -no-central-config -bootstrap, and change that"))
	}
	f := &w.file
	admin := w.bindAddress("-admin-bind", b.AdminBind)
	f.Admin.Address = w.encode(admin)
	if path := b.AdminAccessLog; path != "" && path != os.DevNull {
		f.Admin.AccessLog = []extension{{"envoy.access_loggers.file", w.encode(envoyconf.Pack(&filev3.FileAccessLog{Path: path}))}}
	}
	f.Node = w.encode(&corev3.Node{Id: b.ProxyID, Cluster: cmp.Or(b.Service, b.ProxyID)})
	f.LayeredRuntime = json.RawMessage(raisedLimits)
	f.StaticResources.Clusters = append(f.StaticResources.Clusters, w.encode(b.agentCluster()))
	w.addDiscovery()
	w.addStatistics()
	w.addAdminListeners(admin)
	f.StaticResources.Clusters = append(f.StaticResources.Clusters, w.customList("envoy_extra_static_clusters_json", w.EnvoyExtraStaticClustersJSON)...)
	f.StaticResources.Listeners = append(f.StaticResources.Listeners, w.customList("envoy_extra_static_listeners_json", w.EnvoyExtraStaticListenersJSON)...)
	f.Tracing = w.custom("envoy_tracing_json", w.EnvoyTracingJSON)
	if w.err != nil {
		return nil, w.err
	}
	return json.MarshalIndent(f, "", "  ")
}

func (w *writer) addDiscovery() {
	// With no timeout, Envoy is not ready until it has its configuration.
	source := w.encode(&corev3.ConfigSource{
		ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}},
		ResourceApiVersion:    corev3.ApiVersion_V3, InitialFetchTimeout: durationpb.New(0),
	})
	agent := &corev3.GrpcService{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: agentCluster}}}
	if w.Token != "" {
		agent.InitialMetadata = []*corev3.HeaderValue{{Key: "x-consul-token", Value: w.Token}}
	}
	dynamic := &w.file.DynamicResources
	dynamic.Listeners, dynamic.Clusters = source, source
	dynamic.ADS = w.encode(&corev3.ApiConfigSource{
		ApiType: corev3.ApiConfigSource_DELTA_GRPC, TransportApiVersion: corev3.ApiVersion_V3,
		GrpcServices: []*corev3.GrpcService{agent}, SetNodeOnFirstMessageOnly: true,
	})
}

func (b Bootstrap) agentCluster() *clusterv3.Cluster {
	address := envoyconf.TCP(b.Transport.Host, uint32(b.Transport.Port))
	if b.Transport.Socket != "" {
		address = envoyconf.Unix(b.Transport.Socket, 0)
	}
	cluster := envoyconf.FixedCluster(agentCluster, address, 5*time.Second)
	// Pings find an agent that went without a word, which would leave Envoy with old intentions.
	envoyconf.SpeakHTTP2(cluster, &corev3.Http2ProtocolOptions{
		ConnectionKeepalive: &corev3.KeepaliveSettings{Interval: durationpb.New(30 * time.Second), Timeout: durationpb.New(20 * time.Second)},
	})
	if b.Transport.TLS {
		cluster.TransportSocket = envoyconf.TLSSocket(b.Credentials.context())
	}
	return cluster
}

func (c Credentials) context() *tlsv3.UpstreamTlsContext {
	common := &tlsv3.CommonTlsContext{
		AlpnProtocols: []string{"h2"},
		// As a client Envoy stops at 1.2, which an agent may refuse.
		TlsParams: &tlsv3.TlsParameters{TlsMinimumProtocolVersion: tlsv3.TlsParameters_TLSv1_2, TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3},
	}
	var names []*tlsv3.SubjectAltNameMatcher
	for _, name := range c.Names {
		if ip := net.ParseIP(name); ip != nil {
			names = append(names, envoyconf.AltName(tlsv3.SubjectAltNameMatcher_IP_ADDRESS, ip.String()))
		} else {
			names = append(names, envoyconf.AltName(tlsv3.SubjectAltNameMatcher_DNS, name))
		}
	}
	if c.CA != "" {
		common.ValidationContextType = envoyconf.Trust(c.CA, names...)
	}
	if c.Certificate != "" {
		common.TlsCertificates = envoyconf.Certificate(c.Certificate, c.Key)
	}
	return &tlsv3.UpstreamTlsContext{CommonTlsContext: common, Sni: c.ServerName}
}

func (w *writer) check(subject string, err error) {
	if err != nil && w.err == nil {
		w.err = fmt.Errorf("%s: %w", subject, err)
	}
}

func (w *writer) encode(message proto.Message) json.RawMessage {
	data, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)
	w.check("writing the bootstrap", err)
	return data
}

// custom returns the JSON object that a user wrote under a key, or nil.
func (w *writer) custom(key, text string) json.RawMessage {
	list := w.customList(key, text)
	if len(list) > 1 {
		w.check(key, errors.New("expected one JSON object"))
	}
	if len(list) == 0 {
		return nil
	}
	return list[0]
}

// customList returns the JSON objects that a user wrote, separated by commas.
func (w *writer) customList(key, text string) (list []json.RawMessage) {
	w.check(key, json.Unmarshal([]byte("["+strings.TrimSuffix(strings.TrimSpace(text), ",")+"]"), &list))
	return list
}

func (w *writer) bindAddress(subject, text string) *corev3.Address {
	host, port, err := splitAddress(text)
	ip, ok := envoyconf.BindHost(cmp.Or(host, "0.0.0.0"))
	if err == nil && !ok {
		err = errors.New("the host must be an IP address")
	}
	w.check(fmt.Sprintf("%s %q", subject, text), err)
	return envoyconf.TCP(ip, uint32(port))
}
