package entry

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"

	"github.com/hashicorp/consul/api"
)

func prepareServiceDefaults(e *api.ServiceConfigEntry) error {
	return cmp.Or(
		serviceName("Name", e.Name),
		prepareProtocol(&e.Protocol),
		checkProxyModes(e.Mode, e.MutualTLSMode, e.MeshGateway, e.TransparentProxy),
		in("Expose", prepareExpose(&e.Expose)),
		optional("UpstreamConfig", e.UpstreamConfig, prepareUpstreamConfigs),
		optional("Destination", e.Destination, checkDestination),
		notNegative("MaxInboundConnections", e.MaxInboundConnections),
		notNegative("LocalConnectTimeoutMs", e.LocalConnectTimeoutMs),
		notNegative("LocalRequestTimeoutMs", e.LocalRequestTimeoutMs),
		oneOf("BalanceInboundConnections", e.BalanceInboundConnections, "exact_balance"),
		optional("RateLimits", e.RateLimits, checkInstanceLimits),
		each("EnvoyExtensions", e.EnvoyExtensions, checkExtension),
	)
}

func prepareProxyDefaults(e *api.ProxyConfigEntry) error {
	e.Name = cmp.Or(e.Name, api.ProxyConfigGlobal)
	return cmp.Or(
		refuse(e.Name != api.ProxyConfigGlobal, fmt.Sprintf(`Name %.80q is wrong: only "global" is supported`, e.Name)),
		in("Config", checkConfigProtocol(e)),
		checkProxyModes(e.Mode, e.MutualTLSMode, e.MeshGateway, e.TransparentProxy),
		in("Expose", prepareExpose(&e.Expose)),
		optional("AccessLogs", e.AccessLogs, checkAccessLogs),
		each("EnvoyExtensions", e.EnvoyExtensions, checkExtension),
		optional("FailoverPolicy", e.FailoverPolicy, checkFailoverPolicy),
		optional("PrioritizeByLocality", e.PrioritizeByLocality, checkLocality),
	)
}

func checkConfigProtocol(e *api.ProxyConfigEntry) error {
	for key, value := range e.Config {
		if !strings.EqualFold(key, "protocol") {
			continue
		}
		protocol, isText := value.(string)
		if err := cmp.Or(refuse(!isText, "Protocol must be a string"), prepareProtocol(&protocol)); err != nil {
			return err
		}
	}
	return nil
}

// CheckMeshGateway accepts the modes of reaching another datacenter.
func CheckMeshGateway(field string, gateway api.MeshGatewayConfig) error {
	return oneOf(field+".Mode", gateway.Mode, api.MeshGatewayModeNone, api.MeshGatewayModeLocal, api.MeshGatewayModeRemote)
}

func checkProxyModes(mode api.ProxyMode, tls api.MutualTLSMode, gateway api.MeshGatewayConfig, transparent *api.TransparentProxyConfig) error {
	return cmp.Or(
		oneOf("Mode", mode, api.ProxyModeDirect, api.ProxyModeTransparent),
		oneOf("MutualTLSMode", tls, api.MutualTLSModeStrict, api.MutualTLSModePermissive),
		CheckMeshGateway("MeshGateway", gateway),
		port("TransparentProxy.OutboundListenerPort", valueOf(transparent).OutboundListenerPort, 0),
	)
}

func prepareExpose(expose *api.ExposeConfig) error {
	return each("Paths", expose.Paths, func(p *api.ExposePath) error {
		p.Protocol = strings.ToLower(p.Protocol)
		return cmp.Or(
			required("Path", p.Path),
			checkRooted("Path", p.Path),
			port("ListenerPort", p.ListenerPort, 0),
			port("LocalPathPort", p.LocalPathPort, 0),
			oneOf("Protocol", p.Protocol, "http", "http2"),
		)
	})
}

func prepareUpstreamConfigs(c *api.UpstreamConfiguration) error {
	listed := seen[[2]string]{}
	return cmp.Or(
		optional("Defaults", c.Defaults, func(u *api.UpstreamConfig) error {
			return cmp.Or(refuse(u.Name != "" || u.Peer != "", "Name and Peer must be empty: name an upstream in Overrides"), prepareUpstreamConfig(u))
		}),
		eachPointer("Overrides", c.Overrides, func(u *api.UpstreamConfig) error {
			return cmp.Or(
				required("Name", u.Name),
				serviceName("Name", u.Name),
				refuse(listed.again([2]string{u.Name, u.Peer}), "Name is that of an earlier override"),
				prepareUpstreamConfig(u),
			)
		}),
	)
}

func prepareUpstreamConfig(u *api.UpstreamConfig) error {
	return cmp.Or(
		prepareProtocol(&u.Protocol),
		notNegative("ConnectTimeoutMs", u.ConnectTimeoutMs),
		optional("Limits", u.Limits, checkUpstreamLimits),
		optional("PassiveHealthCheck", u.PassiveHealthCheck, checkPassiveHealth),
		CheckMeshGateway("MeshGateway", u.MeshGateway),
		oneOf("BalanceOutboundConnections", u.BalanceOutboundConnections, "exact_balance"),
	)
}

func checkUpstreamLimits(l *api.UpstreamLimits) error {
	return cmp.Or(
		notNegative("MaxConnections", valueOf(l.MaxConnections)),
		notNegative("MaxPendingRequests", valueOf(l.MaxPendingRequests)),
		notNegative("MaxConcurrentRequests", valueOf(l.MaxConcurrentRequests)),
		optional("PassiveHealthCheck", l.PassiveHealthCheck, checkPassiveHealth),
	)
}

func checkPassiveHealth(c *api.PassiveHealthCheck) error {
	percentage := func(field string, value *uint32) error {
		return refuse(valueOf(value) > 100, field+" must be a percentage, from 0 to 100")
	}
	return cmp.Or(
		notNegative("Interval", c.Interval),
		notNegative("BaseEjectionTime", valueOf(c.BaseEjectionTime)),
		percentage("EnforcingConsecutive5xx", c.EnforcingConsecutive5xx),
		percentage("EnforcingConsecutiveGatewayFailure", c.EnforcingConsecutiveGatewayFailure),
		percentage("MaxEjectionPercent", c.MaxEjectionPercent),
	)
}

func checkDestination(d *api.DestinationConfig) error {
	listed := seen[string]{}
	for i, address := range d.Addresses {
		if _, err := netip.ParseAddr(address); err != nil && !isHostName(address) || listed.again(address) {
			return fmt.Errorf("Addresses[%d] %.200q must be an IP address or a host name, listed once", i, address)
		}
	}
	return cmp.Or(refuse(len(d.Addresses) == 0, "Addresses must hold at least one address"), port("Port", d.Port, 1))
}

func checkInstanceLimits(limits *api.RateLimits) error {
	rates := func(perSecond, burst int) error {
		return cmp.Or(notNegative("RequestsPerSecond", perSecond), notNegative("RequestsMaxBurst", burst))
	}
	level := limits.InstanceLevel
	return in("InstanceLevel", cmp.Or(
		rates(level.RequestsPerSecond, level.RequestsMaxBurst),
		each("Routes", level.Routes, func(r *api.InstanceLevelRouteRateLimits) error {
			return cmp.Or(checkPathMatch(r.PathExact, r.PathPrefix, r.PathRegex), rates(r.RequestsPerSecond, r.RequestsMaxBurst))
		}),
	))
}

func checkExtension(extension *api.EnvoyExtension) error { return required("Name", extension.Name) }

func checkAccessLogs(logs *api.AccessLogsConfig) error {
	return cmp.Or(
		oneOf("Type", logs.Type, api.StdOutLogSinkType, api.StdErrLogSinkType, api.FileLogSinkType),
		refuse((logs.Type == api.FileLogSinkType) != (logs.Path != ""), `Path must be set with Type "file", and only then`),
		refuse(logs.JSONFormat != "" && logs.TextFormat != "", "JSONFormat and TextFormat exclude each other: keep one"),
		refuse(logs.JSONFormat != "" && !json.Valid([]byte(logs.JSONFormat)), "JSONFormat is not valid JSON"),
	)
}

func prepareMesh(e *api.MeshConfigEntry) error {
	direction := func(c *api.MeshDirectionalTLSConfig) error {
		return checkTLSVersions(c.TLSMinVersion, c.TLSMaxVersion, c.CipherSuites)
	}
	normalization := valueOf(valueOf(valueOf(e.HTTP).Incoming).RequestNormalization)
	return cmp.Or(
		optional("TLS.Incoming", valueOf(e.TLS).Incoming, direction),
		optional("TLS.Outgoing", valueOf(e.TLS).Outgoing, direction),
		in("HTTP.Incoming.RequestNormalization", cmp.Or(
			oneOf("PathWithEscapedSlashesAction", normalization.PathWithEscapedSlashesAction,
				"IMPLEMENTATION_SPECIFIC_DEFAULT", "KEEP_UNCHANGED", "REJECT_REQUEST", "UNESCAPE_AND_REDIRECT", "UNESCAPE_AND_FORWARD"),
			oneOf("HeadersWithUnderscoresAction", normalization.HeadersWithUnderscoresAction, "ALLOW", "REJECT_REQUEST", "DROP_HEADER"),
		)),
	)
}
