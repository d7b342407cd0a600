package resource

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/envoyconf"
	"github.com/legate-mesh/legate/internal/freeform"
	"github.com/legate-mesh/legate/internal/ops/sidecar"
)

// upstream is one upstream while it is translated.
type upstream struct {
	sidecar.Upstream
	settings upstreamSettings
	clusters map[*chain.Node]string // the name of each resolver's
}

func (u *upstream) id() string {
	if u.IsQuery() {
		return "prepared_query:" + u.DestinationName
	}
	return u.DestinationName
}

func (u *upstream) address() (*corev3.Address, error) {
	if u.LocalBindSocketPath != "" {
		mode, err := strconv.ParseUint(cmp.Or(u.LocalBindSocketMode, "0"), 8, 9)
		if err != nil {
			return nil, fmt.Errorf("LocalBindSocketMode is %q: expected an octal mode such as 0600", u.LocalBindSocketMode)
		}
		return envoyconf.Unix(u.LocalBindSocketPath, uint32(mode)), nil
	}
	ip, ok := envoyconf.BindHost(cmp.Or(u.LocalBindAddress, loopback))
	if !ok {
		return nil, fmt.Errorf("LocalBindAddress is %q: Envoy needs an IP address", u.LocalBindAddress)
	}
	return envoyconf.TCP(ip, uint32(u.LocalBindPort)), nil
}

// addUpstream adds the way from a local port into the mesh.
func (b *builder) addUpstream(defined sidecar.Upstream) error {
	u := &upstream{Upstream: defined, clusters: map[*chain.Node]string{}}
	address, err := u.address()
	if err != nil {
		return err
	}
	u.settings, err = freeform.Decode[upstreamSettings](u.Config)
	b.note(fmt.Sprintf("the Config of upstream %q", u.DestinationName), err)
	for _, key := range slices.Sorted(maps.Keys(u.Chain.Nodes)) {
		if node := u.Chain.Nodes[key]; node.Type == chain.ResolverNode {
			if u.clusters[node], err = b.addCluster(u, node); err != nil {
				return err
			}
		}
	}

	// As in Consul, a user's own listener or cluster gives way to a discovery chain.
	if text := u.settings.EnvoyListenerJSON; text != "" && u.Chain.Default {
		listener := new(listenerv3.Listener)
		if err := parseNamed(text, listener); err != nil {
			return fmt.Errorf("envoy_listener_json: %w", err)
		}
		b.add(newResource(listener.GetName(), listener, ""))
		return nil
	}
	filter, routes := b.outboundFilter(u)
	listener := b.newListener(u.id(), address, corev3.TrafficDirection_OUTBOUND, filter)
	listener.ConnectionBalanceConfig = connectionBalance(u.settings.BalanceOutboundConnections)
	b.add(newResource(listener.GetName(), listener, routes))
	return nil
}

// outboundFilter also adds the routes of an HTTP upstream, and returns their name.
func (b *builder) outboundFilter(u *upstream) (filter *listenerv3.Filter, routes string) {
	statPrefix := "upstream." + statName(u.id()) + ".default.default." + b.Datacenter
	start := u.Chain.Nodes[u.Chain.StartNode]
	if !chain.IsHTTP(u.Chain.Protocol) {
		proxy := b.newTCPProxy(statPrefix, u.clusters[start])
		if balancer := start.LoadBalancer; balancer != nil && slices.ContainsFunc(balancer.HashPolicies, func(p api.HashPolicy) bool { return p.SourceIP }) {
			proxy.HashPolicy = []*typev3.HashPolicy{{PolicySpecifier: &typev3.HashPolicy_SourceIp_{SourceIp: &typev3.HashPolicy_SourceIp{}}}}
		}
		return envoyconf.Filter("tcp_proxy", proxy), ""
	}
	// Routes come apart from their listener, so that changing them drains no connection.
	table := u.routes(start)
	routes = b.addUnique(Routes, u.id(), func(name string) Resource { return newResource(name, envoyconf.RouteTable(name, table...), "") })
	manager := b.newManager(statPrefix)
	manager.RouteSpecifier = &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: routes, ConfigSource: overADS()}}
	return envoyconf.ManagerFilter(manager), routes
}
