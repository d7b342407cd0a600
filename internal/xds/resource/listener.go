package resource

import (
	"fmt"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/legate-mesh/legate/internal/envoyconf"
)

// newListener returns a listener of one filter chain, whose name ends with its address.
func (b *builder) newListener(prefix string, address *corev3.Address, direction corev3.TrafficDirection, filters ...*listenerv3.Filter) *listenerv3.Listener {
	name := prefix + ":" + address.GetPipe().GetPath()
	if socket := address.GetSocketAddress(); socket != nil {
		name = fmt.Sprintf("%s:%s:%d", prefix, socket.GetAddress(), socket.GetPortValue())
	}
	return &listenerv3.Listener{
		Name: name, Address: address, TrafficDirection: direction,
		FilterChains: []*listenerv3.FilterChain{{Filters: filters}}, AccessLog: b.listenerLogs(),
	}
}

func (b *builder) newTCPProxy(statPrefix, cluster string) *tcpproxyv3.TcpProxy {
	return &tcpproxyv3.TcpProxy{StatPrefix: statPrefix, ClusterSpecifier: &tcpproxyv3.TcpProxy_Cluster{Cluster: cluster}, AccessLog: b.accessLogs}
}

func (b *builder) newManager(statPrefix string, routes ...*routev3.Route) *hcmv3.HttpConnectionManager {
	manager := envoyconf.Manager(statPrefix, routes...)
	manager.AccessLog = b.accessLogs
	manager.UpgradeConfigs = []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}}
	manager.Http2ProtocolOptions = &corev3.Http2ProtocolOptions{AllowConnect: true} // WebSockets over HTTP/2
	manager.MaxRequestHeadersKb = optionalCount(b.settings.MaxRequestHeadersKB)
	// Traces that the application starts are carried on, and Envoy starts none.
	manager.Tracing = &hcmv3.HttpConnectionManager_Tracing{RandomSampling: &typev3.Percent{}}
	if text := b.settings.EnvoyListenerTracingJSON; text != "" {
		custom := new(hcmv3.HttpConnectionManager_Tracing)
		if err := parseCustom(text, custom); err != nil {
			b.note("envoy_listener_tracing_json", err)
		} else {
			manager.Tracing = custom
		}
	}
	return manager
}

// normalizePaths makes rules and the application see one spelling of a path, so
// that //admin or /%61dmin does not slip past a rule on /admin.
func normalizePaths(manager *hcmv3.HttpConnectionManager) {
	manager.NormalizePath, manager.MergeSlashes = wrapperspb.Bool(true), true
}

// statName keeps a name in one piece of Envoy's dotted statistics.
func statName(name string) string { return strings.ReplaceAll(name, ".", "_") }

// dropIdentityLookalikes removes x-forwarded-client-cert spelt with underscores,
// which Envoy passes on, and which CGI and its heirs read as the same header.
func dropIdentityLookalikes(manager *hcmv3.HttpConnectionManager) {
	if table := manager.GetRouteConfig(); table != nil {
		table.RequestHeadersToRemove = append(table.RequestHeadersToRemove,
			"x_forwarded_client_cert", "x_forwarded_client-cert", "x_forwarded-client_cert", "x_forwarded-client-cert",
			"x-forwarded_client_cert", "x-forwarded_client-cert", "x-forwarded-client_cert")
	}
}
