package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/balance"
	"github.com/legate-mesh/legate/internal/freeform"
)

const loopback = "127.0.0.1"

// The keys that this proxy reads in a registration's free-form Config, and in an upstream's.
type (
	proxySettings struct {
		Protocol            string `mapstructure:"protocol"`
		BindAddress         string `mapstructure:"bind_address"`
		BindPort            uint32 `mapstructure:"bind_port"`
		LocalServiceAddress string `mapstructure:"local_service_address"`
		ConnectTimeoutMs    uint32 `mapstructure:"local_connect_timeout_ms"`
		RequestTimeoutMs    uint32 `mapstructure:"local_request_timeout_ms"`
		IdleTimeoutMs       uint32 `mapstructure:"local_idle_timeout_ms"`
		HandshakeTimeoutMs  uint32 `mapstructure:"handshake_timeout_ms"`
		MetricsAddress      string `mapstructure:"envoy_prometheus_bind_addr"`
		AgentAddress        string `mapstructure:"exposed_checks_from"`
	}
	upstreamSettings struct {
		Protocol           string                  `mapstructure:"protocol"`
		ConnectTimeoutMs   uint32                  `mapstructure:"connect_timeout_ms"`
		PassiveHealthCheck *api.PassiveHealthCheck `mapstructure:"passive_health_check"`
	}
)

// ConfigOf reads a proxy's registration.
func ConfigOf(registered *api.AgentService) (Config, error) {
	defined := registered.Proxy
	if registered.Kind != api.ServiceKindConnectProxy || defined == nil {
		return Config{}, fmt.Errorf("%q is not registered as a connect-proxy: for its sidecar, use -sidecar-for", registered.ID)
	}
	settings, err := freeform.Decode[proxySettings](defined.Config)
	if err != nil {
		return Config{}, fmt.Errorf("the registration of %q: Proxy.Config: %w", registered.ID, err)
	}
	config := Config{
		Service: defined.DestinationServiceName, Inbound: inboundOf(registered, &settings), Exposed: exposedOf(registered, &settings),
		Reports: Reports{MetricsAddress: settings.MetricsAddress, AccessLog: accessLogOf(defined.AccessLogs)},
	}
	for i, u := range defined.Upstreams {
		if u.LocalBindPort == 0 && u.LocalBindSocketPath == "" {
			continue // it only holds settings, for a transparent proxy
		}
		upstream, err := upstreamOf(u)
		if err != nil {
			return Config{}, fmt.Errorf("the registration of %q: Proxy.Upstreams[%d]: %w", registered.ID, i, err)
		}
		config.Upstreams = append(config.Upstreams, upstream)
	}
	return config, nil
}

func inboundOf(registered *api.AgentService, settings *proxySettings) Inbound {
	defined := registered.Proxy
	config := Inbound{
		Advertised: settings.BindAddress == "", Protocol: strings.ToLower(settings.Protocol),
		LocalTimeout: milliseconds(settings.ConnectTimeoutMs), HandshakeTimeout: milliseconds(settings.HandshakeTimeoutMs),
		RequestTimeout: milliseconds(settings.RequestTimeoutMs), IdleTimeout: milliseconds(settings.IdleTimeoutMs),
	}
	if port := cmp.Or(int(settings.BindPort), registered.Port); port != 0 {
		config.Listen = hostPort(cmp.Or(settings.BindAddress, registered.Address), port)
	}
	switch {
	case settings.LocalServiceAddress != "":
		config.Local = TCP(settings.LocalServiceAddress)
	case defined.LocalServiceSocketPath != "":
		config.Local = Endpoint{Network: "unix", Address: defined.LocalServiceSocketPath}
	case defined.LocalServicePort != 0:
		config.Local = TCP(hostPort(cmp.Or(defined.LocalServiceAddress, loopback), defined.LocalServicePort))
	}
	return config
}

func exposedOf(registered *api.AgentService, settings *proxySettings) []ExposedPath {
	defined := registered.Proxy
	agent, _ := netip.ParseAddr(settings.AgentAddress) // without one, checks come from this machine only
	var paths []ExposedPath
	for _, path := range defined.Expose.Paths {
		if path.ListenerPort == 0 {
			continue // nobody could find it
		}
		paths = append(paths, ExposedPath{
			Listen: hostPort(cmp.Or(settings.BindAddress, registered.Address), path.ListenerPort), Advertised: settings.BindAddress == "",
			Local: TCP(hostPort(cmp.Or(defined.LocalServiceAddress, loopback), cmp.Or(path.LocalPathPort, defined.LocalServicePort))),
			Path:  path.Path, Protocol: strings.ToLower(path.Protocol), ForCheck: path.ParsedFromCheck, Agent: agent,
		})
	}
	return paths
}

func accessLogOf(logs *api.AccessLogsConfig) string {
	switch {
	case logs == nil || !logs.Enabled:
		return ""
	case logs.Type == api.FileLogSinkType:
		return logs.Path
	case logs.Type == api.StdErrLogSinkType:
		return "stderr"
	default:
		return "stdout"
	}
}

func upstreamOf(defined api.Upstream) (Upstream, error) {
	if defined.DestinationPeer != "" {
		return Upstream{}, errors.New("DestinationPeer: cluster peering is not supported")
	}
	settings, err := freeform.Decode[upstreamSettings](defined.Config)
	if err != nil {
		return Upstream{}, fmt.Errorf("Config: %w", err)
	}
	upstream := Upstream{
		Listen: TCP(hostPort(cmp.Or(defined.LocalBindAddress, loopback), defined.LocalBindPort)),
		Target: connect.Target{
			Name:       defined.DestinationName,
			Query:      defined.DestinationType == api.UpstreamDestTypePreparedQuery,
			Datacenter: defined.Datacenter,
		},
		Protocol: strings.ToLower(settings.Protocol),
		Timeout:  milliseconds(settings.ConnectTimeoutMs),
	}
	if settings.PassiveHealthCheck != nil {
		upstream.Ejection = ejectionOf(settings.PassiveHealthCheck)
	}
	if defined.LocalBindSocketPath != "" {
		upstream.Listen = Endpoint{Network: "unix", Address: defined.LocalBindSocketPath}
		mode, err := strconv.ParseUint(cmp.Or(defined.LocalBindSocketMode, "0"), 8, 9)
		if err != nil {
			return Upstream{}, fmt.Errorf("LocalBindSocketMode is %q: expected an octal mode such as 0600", defined.LocalBindSocketMode)
		}
		upstream.SocketMode = fs.FileMode(mode)
	}
	return upstream, nil
}

func ejectionOf(check *api.PassiveHealthCheck) balance.Ejection {
	rule := balance.DefaultEjection
	rule.Interval = cmp.Or(check.Interval, rule.Interval)
	rule.ServerErrors.Length = cmp.Or(int(check.MaxFailures), rule.ServerErrors.Length)
	for setting, value := range map[*int]*uint32{
		&rule.ServerErrors.Length: check.Consecutive5xx, &rule.ServerErrors.Chance: check.EnforcingConsecutive5xx,
		&rule.GatewayErrors.Length: check.ConsecutiveGatewayFailure, &rule.GatewayErrors.Chance: check.EnforcingConsecutiveGatewayFailure,
		&rule.MaxPercent: check.MaxEjectionPercent,
	} {
		if value != nil {
			*setting = int(*value)
		}
	}
	if check.BaseEjectionTime != nil {
		rule.BaseTime = cmp.Or(*check.BaseEjectionTime, rule.BaseTime)
	}
	return rule
}

func milliseconds(count uint32) time.Duration { return time.Duration(count) * time.Millisecond }

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
