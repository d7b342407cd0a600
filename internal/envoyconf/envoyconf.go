// Package envoyconf makes the small parts of Envoy's configuration that both
// the bootstrap and the resources of xDS are built from.
package envoyconf

import (
	"net/netip"
	"strings"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
)

// Pack encodes a message, always to the same bytes.
func Pack(message proto.Message) *anypb.Any {
	// The only error is text that is not UTF-8. The bytes are whole even then,
	// and Envoy refuses them with a reason that is logged.
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	return &anypb.Any{TypeUrl: "type.googleapis.com/" + string(proto.MessageName(message)), Value: data}
}

// TCP returns the address of a host and port.
func TCP(host string, port uint32) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: strings.Trim(host, "[]"), PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: port},
	}}}
}

// Unix returns the address of a Unix socket.
func Unix(path string, mode uint32) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_Pipe{Pipe: &corev3.Pipe{Path: path, Mode: mode}}}
}

// IsIP reports whether host needs no lookup.
func IsIP(host string) bool {
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil
}

// BindHost returns the IP address to listen on for host. Envoy looks up no name there.
func BindHost(host string) (ip string, ok bool) {
	if strings.EqualFold(host, "localhost") {
		return "127.0.0.1", true
	}
	return host, IsIP(host)
}

// Endpoint returns one member of a cluster.
func Endpoint(address *corev3.Address) *endpointv3.LbEndpoint {
	return &endpointv3.LbEndpoint{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: address}}}
}

// Assignment returns the members of a cluster.
func Assignment(cluster string, members ...*endpointv3.LbEndpoint) *endpointv3.ClusterLoadAssignment {
	return &endpointv3.ClusterLoadAssignment{ClusterName: cluster, Endpoints: []*endpointv3.LocalityLbEndpoints{{LbEndpoints: members}}}
}

// Resolve makes Envoy look up a cluster's members in DNS.
func Resolve(cluster *clusterv3.Cluster) {
	cluster.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STRICT_DNS}
	cluster.DnsLookupFamily = clusterv3.Cluster_V4_PREFERRED
}

// FixedCluster returns a cluster of one address.
func FixedCluster(name string, address *corev3.Address, connectTimeout time.Duration) *clusterv3.Cluster {
	cluster := &clusterv3.Cluster{
		Name: name, ConnectTimeout: durationpb.New(connectTimeout), LoadAssignment: Assignment(name, Endpoint(address)),
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC},
	}
	if socket := address.GetSocketAddress(); socket != nil && !IsIP(socket.GetAddress()) {
		Resolve(cluster)
	}
	return cluster
}

// SpeakHTTP2 makes a cluster's connections HTTP/2.
func SpeakHTTP2(cluster *clusterv3.Cluster, options *corev3.Http2ProtocolOptions) {
	choice := &httpv3.HttpProtocolOptions{UpstreamProtocolOptions: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_{
		ExplicitHttpConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig{
			ProtocolConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: options},
		},
	}}
	cluster.TypedExtensionProtocolOptions = map[string]*anypb.Any{string(proto.MessageName(choice)): Pack(choice)}
}

// Filter returns a network filter.
func Filter(name string, config proto.Message) *listenerv3.Filter {
	return &listenerv3.Filter{Name: "envoy.filters.network." + name, ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: Pack(config)}}
}

// HTTPFilter returns a filter of requests.
func HTTPFilter(name string, config proto.Message) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: "envoy.filters.http." + name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: Pack(config)}}
}

// Manager returns an HTTP connection manager that only routes.
func Manager(statPrefix string, routes ...*routev3.Route) *hcmv3.HttpConnectionManager {
	return &hcmv3.HttpConnectionManager{
		StatPrefix:     statPrefix,
		HttpFilters:    []*hcmv3.HttpFilter{HTTPFilter("router", &routerv3.Router{})},
		RouteSpecifier: &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: RouteTable(statPrefix, routes...)},
	}
}

// ManagerFilter returns a finished manager as a network filter.
func ManagerFilter(manager *hcmv3.HttpConnectionManager) *listenerv3.Filter {
	return Filter("http_connection_manager", manager)
}

// RouteTable returns routes that hold for every host.
func RouteTable(name string, routes ...*routev3.Route) *routev3.RouteConfiguration {
	return &routev3.RouteConfiguration{Name: name, VirtualHosts: []*routev3.VirtualHost{{Name: name, Domains: []string{"*"}, Routes: routes}}}
}

// PathPrefix matches the requests whose path starts so.
func PathPrefix(prefix string) *routev3.RouteMatch {
	return &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: prefix}}
}

// Path matches the requests for one path.
func Path(path string) *routev3.RouteMatch {
	return &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Path{Path: path}}
}

// RouteTo sends the requests that match to a cluster.
func RouteTo(cluster string, match *routev3.RouteMatch) *routev3.Route {
	return &routev3.Route{Match: match, Action: &routev3.Route_Route{Route: &routev3.RouteAction{
		ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: cluster},
	}}}
}
