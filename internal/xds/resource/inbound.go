package resource

import (
	"cmp"
	"fmt"
	"slices"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	httprbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	limitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/connection_limit/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	networkrbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/rbac/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/envoyconf"
	"github.com/legate-mesh/legate/internal/model"
)

const (
	publicListener = "public_listener"
	localApp       = "local_app"
	loopback       = "127.0.0.1"
)

// addInbound adds the way from the mesh to the local service.
func (b *builder) addInbound() error {
	if err := checkExtensions(b.Proxy.Proxy.EnvoyExtensions); err != nil {
		return err
	}
	if err := b.addLocalApp(); err != nil {
		return fmt.Errorf("envoy_local_cluster_json: %w", err)
	}
	port := cmp.Or(b.settings.BindPort, uint32(b.Proxy.DefaultPort()))
	var listener *listenerv3.Listener
	switch text := b.settings.EnvoyPublicListenerJSON; {
	case text != "":
		listener = new(listenerv3.Listener)
		if err := parseNamed(text, listener); err != nil {
			return fmt.Errorf("envoy_public_listener_json: %w", err)
		}
	case port != 0:
		listener = b.newListener(publicListener, envoyconf.TCP(b.publicHost(), port), corev3.TrafficDirection_INBOUND, b.inboundFilter())
		listener.ConnectionBalanceConfig = connectionBalance(b.settings.BalanceInboundConnections)
	default:
		return nil
	}
	for _, filters := range append(slices.Clone(listener.GetFilterChains()), listener.GetDefaultFilterChain()) {
		if filters != nil {
			b.guard(filters)
		}
	}
	b.add(newResource(listener.GetName(), listener, ""))
	return nil
}

// publicHost is every address if the proxy has none, or has only a name.
func (b *builder) publicHost() string {
	if ip, ok := envoyconf.BindHost(cmp.Or(b.settings.BindAddress, b.Proxy.Address)); ok {
		return ip
	}
	return "0.0.0.0"
}

func (b *builder) localCluster(name string, address *corev3.Address, protocol string) *clusterv3.Cluster {
	cluster := envoyconf.FixedCluster(name, address, cmp.Or(milliseconds(b.settings.LocalConnectTimeoutMs), chain.DefaultConnectTimeout))
	if isHTTP2(protocol) {
		envoyconf.SpeakHTTP2(cluster, &corev3.Http2ProtocolOptions{AllowConnect: true})
	}
	return cluster
}

func (b *builder) localAddress(port int) *corev3.Address {
	return envoyconf.TCP(cmp.Or(b.Proxy.Proxy.LocalServiceAddress, loopback), uint32(port))
}

func (b *builder) addLocalApp() error {
	address := b.localAddress(b.Proxy.Proxy.LocalServicePort)
	if path := b.Proxy.Proxy.LocalServiceSocketPath; path != "" {
		address = envoyconf.Unix(path, 0)
	}
	cluster := b.localCluster(localApp, address, b.settings.Protocol)
	if most := b.settings.MaxInboundConnections; most > 0 {
		cluster.CircuitBreakers = &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{MaxConnections: wrapperspb.UInt32(most)}}}
	}
	if text := b.settings.EnvoyLocalClusterJSON; text != "" {
		if err := parseNamed(text, cluster); err != nil {
			return err
		}
	}
	b.add(newResource(cluster.GetName(), cluster, ""))
	return nil
}

func (b *builder) inboundFilter() *listenerv3.Filter {
	idle := givenMilliseconds(b.settings.LocalIdleTimeoutMs)
	if !chain.IsHTTP(b.settings.Protocol) {
		proxy := b.newTCPProxy(publicListener, localApp)
		proxy.IdleTimeout = idle
		return envoyconf.Filter("tcp_proxy", proxy)
	}
	route := envoyconf.RouteTo(localApp, envoyconf.PathPrefix("/"))
	// Zero is no limit. Envoy's own 15 s would cut short a caller whose route allows more.
	route.GetRoute().Timeout, route.GetRoute().IdleTimeout = durationpb.New(milliseconds(b.settings.LocalRequestTimeoutMs)), idle
	return envoyconf.ManagerFilter(b.newManager(publicListener, route))
}

// guard puts mutual TLS and the intentions in front of a filter chain, also of a user's own.
func (b *builder) guard(filters *listenerv3.FilterChain) {
	filters.TransportSocket = b.inboundTLS()
	filters.TransportSocketConnectTimeout = durationpb.New(cmp.Or(milliseconds(b.settings.HandshakeTimeoutMs), model.HandshakeTimeout))
	if most := b.settings.MaxInboundConnections; most > 0 {
		limit := &limitv3.ConnectionLimit{StatPrefix: "inbound_connection_limit", MaxConnections: wrapperspb.UInt64(uint64(most))}
		filters.Filters = slices.Insert(filters.Filters, 0, envoyconf.Filter("connection_limit", limit))
	}
	for i, filter := range filters.GetFilters() {
		if manager := new(hcmv3.HttpConnectionManager); filter.GetTypedConfig().UnmarshalTo(manager) == nil {
			b.guardRequests(manager)
			filters.Filters[i] = envoyconf.ManagerFilter(manager)
			return
		}
	}
	rbac := &networkrbacv3.RBAC{StatPrefix: "connect_authz", Rules: b.rules(false)}
	filters.Filters = slices.Insert(filters.Filters, 0, envoyconf.Filter("rbac", rbac))
}

func (b *builder) guardRequests(manager *hcmv3.HttpConnectionManager) {
	normalizePaths(manager)
	// What the caller sent in x-forwarded-client-cert is replaced, so it cannot be forged.
	manager.ForwardClientCertDetails = hcmv3.HttpConnectionManager_SANITIZE_SET
	manager.SetCurrentClientCertDetails = &hcmv3.HttpConnectionManager_SetCurrentClientCertDetails{Uri: true}
	dropIdentityLookalikes(manager)
	manager.HttpFilters = slices.Insert(manager.HttpFilters, 0, envoyconf.HTTPFilter("rbac", &httprbacv3.RBAC{Rules: b.rules(true)}))
	// An upgrade that lists filters of its own gets none of the others.
	for _, upgrade := range manager.GetUpgradeConfigs() {
		if len(upgrade.GetFilters()) > 0 {
			upgrade.Filters = slices.Insert(upgrade.Filters, 0, manager.HttpFilters[0])
		}
	}
}
