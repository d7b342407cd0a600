package chain

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
)

// DefaultsOf returns the service whose service-defaults WithDefaults merges
// into s and, sorted, the upstreams whose protocols it looks up.
func DefaultsOf(s *model.Service) (own string, upstreams []string) {
	for _, u := range s.Proxy.Upstreams {
		upstreams = append(upstreams, u.DestinationName)
	}
	slices.Sort(upstreams)
	return cmp.Or(s.Proxy.DestinationServiceName, s.Service), slices.Compact(upstreams)
}

// WithDefaults returns a proxy or a gateway with proxy-defaults and
// service-defaults merged under what it registered. It returns s itself if
// they add nothing, and never changes it.
func WithDefaults(entries Entries, s *model.Service) *model.Service {
	if s.Kind == api.ServiceKindTypical {
		return s
	}
	name := cmp.Or(s.Proxy.DestinationServiceName, s.Service)
	global, own := proxyDefaults(entries), serviceDefaults(entries, name)
	p := s.Proxy
	p.Config = layered(global.Config, settingsOf(inboundSettings{
		declaredProtocol(entries, name), own.MaxInboundConnections, own.LocalConnectTimeoutMs,
		own.LocalRequestTimeoutMs, own.BalanceInboundConnections, own.MaxRequestHeadersKB,
	}), p.Config)
	p.Mode = cmp.Or(p.Mode, own.Mode, global.Mode)
	p.TransparentProxy = firstSet(p.TransparentProxy, own.TransparentProxy, global.TransparentProxy)
	p.AccessLogs = firstSet(p.AccessLogs, global.AccessLogs)
	p.MeshGateway = cmp.Or(p.MeshGateway, own.MeshGateway, global.MeshGateway)
	p.EnvoyExtensions = extensions(global, own, p.EnvoyExtensions)
	for _, expose := range []api.ExposeConfig{own.Expose, global.Expose} {
		p.Expose.Checks = p.Expose.Checks || expose.Checks
		if len(p.Expose.Paths) == 0 && len(expose.Paths) > 0 {
			p.Expose.Paths = expose.Paths
		}
	}
	p.Upstreams = slices.Clone(p.Upstreams)
	for i := range p.Upstreams {
		mergeUpstream(entries, &p.Upstreams[i], own.UpstreamConfig, s.Proxy.MeshGateway, cmp.Or(own.MeshGateway, global.MeshGateway))
	}
	if reflect.DeepEqual(p, s.Proxy) {
		return s
	}
	merged := *s
	merged.Proxy = p
	return &merged
}

// mergeUpstream puts under u's own settings the caller's override for it, the
// caller's defaults for all upstreams, and the destination's protocol.
func mergeUpstream(entries Entries, u *model.Upstream, central *api.UpstreamConfiguration, proxyGateway, centralGateway api.MeshGatewayConfig) {
	if u.DestinationType == api.UpstreamDestTypePreparedQuery {
		return
	}
	var general, specific api.UpstreamConfig
	if central != nil {
		general = *cmp.Or(central.Defaults, &general)
		for _, override := range central.Overrides {
			if override.Name == u.DestinationName && override.Peer == u.DestinationPeer {
				specific = *override
			}
		}
	}
	if u.DestinationPeer == "" {
		general.Protocol = cmp.Or(general.Protocol, declaredProtocol(entries, u.DestinationName))
	}
	u.Config = layered(upstreamSettingsOf(general), upstreamSettingsOf(specific), u.Config)
	if gateway := cmp.Or(specific.MeshGateway, general.MeshGateway, centralGateway); gateway.Mode != "" {
		u.MeshGateway = cmp.Or(u.MeshGateway, proxyGateway, gateway)
	}
}

// firstSet skips the empty blocks that clients send for what they do not set.
func firstSet[T comparable](choices ...*T) *T {
	var zero T
	for _, choice := range choices {
		if choice != nil && *choice != zero {
			return choice
		}
	}
	return choices[0]
}

func extensions(global *api.ProxyConfigEntry, own *api.ServiceConfigEntry, registered []api.EnvoyExtension) []api.EnvoyExtension {
	if len(global.EnvoyExtensions)+len(own.EnvoyExtensions) == 0 {
		return registered
	}
	return slices.Concat(global.EnvoyExtensions, own.EnvoyExtensions, registered)
}

// settings is a proxy's or an upstream's free-form Config.
type settings = map[string]any

// layered returns top with the keys that it lacks taken from middle, or else from bottom.
func layered(bottom, middle, top settings) settings {
	if len(bottom)+len(middle) == 0 {
		return top
	}
	all := settings{}
	maps.Copy(all, bottom)
	maps.Copy(all, middle)
	maps.Copy(all, top)
	return all
}

// The typed fields of entries, under the keys that proxies know them by.
type (
	inboundSettings struct {
		Protocol            string  `json:"protocol,omitempty"`
		MaxConnections      int     `json:"max_inbound_connections,omitempty"`
		ConnectTimeoutMs    int     `json:"local_connect_timeout_ms,omitempty"`
		RequestTimeoutMs    int     `json:"local_request_timeout_ms,omitempty"`
		Balance             string  `json:"balance_inbound_connections,omitempty"`
		MaxRequestHeadersKB *uint32 `json:"max_request_headers_kb,omitempty"`
	}
	upstreamSettings struct {
		Protocol           string                  `json:"protocol,omitempty"`
		ConnectTimeoutMs   int                     `json:"connect_timeout_ms,omitempty"`
		Limits             *api.UpstreamLimits     `json:"limits,omitempty"`
		PassiveHealthCheck *api.PassiveHealthCheck `json:"passive_health_check,omitempty"`
		Balance            string                  `json:"balance_outbound_connections,omitempty"`
		ListenerJSON       string                  `json:"envoy_listener_json,omitempty"`
		ClusterJSON        string                  `json:"envoy_cluster_json,omitempty"`
	}
)

func upstreamSettingsOf(u api.UpstreamConfig) settings {
	return settingsOf(upstreamSettings{
		u.Protocol, u.ConnectTimeoutMs, u.Limits, u.PassiveHealthCheck, u.BalanceOutboundConnections, u.EnvoyListenerJSON, u.EnvoyClusterJSON,
	})
}

// settingsOf goes through JSON, so that the values have the Go types of those that were registered.
func settingsOf[T inboundSettings | upstreamSettings](typed T) (loose settings) {
	if data, err := json.Marshal(typed); err != nil || json.Unmarshal(data, &loose) != nil {
		return nil
	}
	return loose
}
