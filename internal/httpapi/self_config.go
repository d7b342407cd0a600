package httpapi

import (
	"net/netip"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/model"
)

// debugConfig is the configuration under the names that Consul's DebugConfig
// has. Fields are listed one by one, so that a new secret cannot slip in.
type debugConfig struct {
	Datacenter, PrimaryDatacenter, NodeName, NodeID, Version string
	NodeMeta, TaggedAddresses                                map[string]string
	DataDir, PidFile                                         string
	DevMode, EnableDebug, AutoReloadConfig                   bool

	ServerMode, Bootstrap, ReadReplica, LeaveOnTerm, SkipLeaveOnInt, RejoinAfterLeave bool
	BootstrapExpect                                                                   int
	RetryJoinLAN, StartJoinAddrsLAN                                                   []string
	EncryptKey                                                                        config.Secret
	RPCHoldTimeout, DefaultQueryTime, MaxQueryTime, SessionTTLMin                     string

	debugNetwork

	DNSDomain, DNSAltDomain, DNSNodeTTL string
	DNSRecursors                        []string
	DNSAllowStale, DNSOnlyPassing       bool

	ACLsEnabled                     bool
	ACLDefaultPolicy, ACLDownPolicy string
	DefaultIntentionPolicy          string
	TLS                             config.TLS
	AutoEncryptTLS                  bool
	AutoEncryptAllowTLS             bool

	ConnectEnabled, EnableCentralServiceConfig   bool
	ConnectCAProvider                            string
	ConnectSidecarMinPort, ConnectSidecarMaxPort int
	ExposeMinPort, ExposeMaxPort                 int

	EnableLocalScriptChecks, EnableRemoteScriptChecks bool
	CheckOutputMaxSize, KVMaxValueSize, TxnMaxReqLen  int
	HTTPMaxConnsPerClient                             int
	HTTPBlockEndpoints                                []string

	UIConfig  config.UI
	Logging   config.Log
	LogLevel  string
	Telemetry config.Telemetry
}

type debugNetwork struct {
	BindAddr, AdvertiseAddrLAN, AdvertiseAddrWAN             string
	SerfBindAddrLAN, SerfAdvertiseAddrLAN, RPCAdvertiseAddr  string
	DNSPort, HTTPPort, HTTPSPort, GRPCPort, GRPCTLSPort      int
	SerfPortLAN, SerfPortWAN, ServerPort                     int
	DNSAddrs, HTTPAddrs, HTTPSAddrs, GRPCAddrs, GRPCTLSAddrs []string
}

func debugConfigOf(c *config.Config, nodeID string) debugConfig {
	return debugConfig{
		Datacenter: c.Datacenter, PrimaryDatacenter: c.Datacenter, NodeName: c.NodeName, NodeID: nodeID, Version: model.ConsulVersion,
		NodeMeta: c.NodeMeta, TaggedAddresses: c.TaggedAddresses, DataDir: c.DataDir, PidFile: c.PIDFile,
		DevMode: c.Dev, EnableDebug: c.EnableDebug, AutoReloadConfig: c.AutoReloadConfig,

		ServerMode: c.Server, Bootstrap: c.Bootstrap, BootstrapExpect: c.BootstrapExpect, ReadReplica: c.ReadReplica,
		LeaveOnTerm: c.LeaveOnTerminate, SkipLeaveOnInt: c.SkipLeaveOnInterrupt, RejoinAfterLeave: c.RejoinAfterLeave,
		RetryJoinLAN: c.RetryJoin, StartJoinAddrsLAN: []string{}, EncryptKey: c.Encrypt,
		RPCHoldTimeout: c.Performance.RPCHoldTimeout.String(), SessionTTLMin: c.SessionTTLMin.String(),
		DefaultQueryTime: c.DefaultQueryTime.String(), MaxQueryTime: c.MaxQueryTime.String(),

		debugNetwork: debugNetworkOf(c),

		DNSDomain: c.Domain, DNSAltDomain: c.AltDomain, DNSNodeTTL: c.DNS.NodeTTL.String(), DNSRecursors: c.Recursors,
		DNSAllowStale: c.DNS.AllowStale, DNSOnlyPassing: c.DNS.OnlyPassing,

		ACLsEnabled: c.ACL.Enabled, ACLDefaultPolicy: c.ACL.DefaultPolicy, ACLDownPolicy: c.ACL.DownPolicy,
		DefaultIntentionPolicy: c.DefaultIntentionPolicy,
		TLS:                    c.TLS, AutoEncryptTLS: c.AutoEncrypt.TLS, AutoEncryptAllowTLS: c.AutoEncrypt.AllowTLS,

		ConnectEnabled: c.Connect.Enabled, ConnectCAProvider: model.BuiltInCA, EnableCentralServiceConfig: c.EnableCentralServiceConfig,
		ConnectSidecarMinPort: c.Ports.SidecarMinPort, ConnectSidecarMaxPort: c.Ports.SidecarMaxPort,
		ExposeMinPort: c.Ports.ExposeMinPort, ExposeMaxPort: c.Ports.ExposeMaxPort,

		EnableLocalScriptChecks: c.EnableLocalScriptChecks, EnableRemoteScriptChecks: c.EnableScriptChecks,
		CheckOutputMaxSize: c.CheckOutputMaxSize, KVMaxValueSize: c.Limits.KVMaxValueSize, TxnMaxReqLen: c.Limits.TxnMaxReqLen,
		HTTPMaxConnsPerClient: c.Limits.HTTPMaxConnsPerClient, HTTPBlockEndpoints: c.HTTP.BlockEndpoints,

		UIConfig: c.UI, Logging: c.Log, LogLevel: c.LogLevel, Telemetry: c.Telemetry,
	}
}

func debugNetworkOf(c *config.Config) debugNetwork {
	n, ports := c.Network, c.Ports
	advertised := func(port int) string {
		return "tcp://" + netip.AddrPortFrom(n.Advertise, uint16(port)).String() //nolint:gosec // config has checked the range
	}
	dns := []string{}
	for _, scheme := range []string{"tcp://", "udp://"} {
		for _, address := range n.DNS {
			dns = append(dns, scheme+address.String())
		}
	}
	return debugNetwork{
		BindAddr: n.Cluster.Addr().String(), AdvertiseAddrLAN: n.Advertise.String(), AdvertiseAddrWAN: n.AdvertiseWAN.String(),
		SerfBindAddrLAN: "tcp://" + n.Cluster.String(), SerfAdvertiseAddrLAN: advertised(ports.SerfLAN), RPCAdvertiseAddr: advertised(ports.Server),
		DNSPort: ports.DNS, HTTPPort: ports.HTTP, HTTPSPort: ports.HTTPS, GRPCPort: ports.GRPC, GRPCTLSPort: ports.GRPCTLS,
		SerfPortLAN: ports.SerfLAN, SerfPortWAN: ports.SerfWAN, ServerPort: ports.Server,
		DNSAddrs: dns, HTTPAddrs: endpointURLs(n.HTTP), HTTPSAddrs: endpointURLs(n.HTTPS),
		GRPCAddrs: endpointURLs(n.GRPC), GRPCTLSAddrs: endpointURLs(n.GRPCTLS),
	}
}

func endpointURLs(endpoints []config.Endpoint) []string {
	urls := make([]string, len(endpoints))
	for i, endpoint := range endpoints {
		urls[i] = endpoint.String()
	}
	return urls
}
