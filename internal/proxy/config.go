package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strconv"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/connect"
)

const (
	loopback              = "127.0.0.1"
	defaultLocalTimeout   = 5 * time.Second
	defaultConnectTimeout = 10 * time.Second
)

// Config is all that a proxy does for one service.
type Config struct {
	Service   string
	Inbound   Inbound // none if its Listen is empty
	Upstreams []Upstream
}

// An Endpoint is a TCP address or a Unix socket, as package net takes them.
type Endpoint struct{ Network, Address string }

// TCP returns the endpoint of a host and port.
func TCP(address string) Endpoint { return Endpoint{Network: "tcp", Address: address} }

// Inbound takes the mesh's connections to the local service.
type Inbound struct {
	Listen string
	// Advertised says that Listen's host is only what callers dial. If it is not
	// this machine's, as behind NAT, the proxy listens on every address.
	Advertised bool
	Local      Endpoint // empty for a service that has no port
	Protocol   string   // as the service declares it

	LocalTimeout     time.Duration // 0: 5 s
	HandshakeTimeout time.Duration // 0: 10 s
}

// An Upstream takes the local service's connections into the mesh.
type Upstream struct {
	Listen     Endpoint
	SocketMode fs.FileMode // 0: as the umask leaves it
	Target     connect.Target
	Protocol   string
	Timeout    time.Duration // 0: 10 s
}

// alpn offers h2 only for a service that declared it. A caller would take the
// offer, and an application that speaks HTTP/1.1 would get frames it cannot read.
func alpn(protocol string) []string {
	if protocol == "http2" || protocol == "grpc" {
		return []string{"h2"}
	}
	return nil
}

// ConfigOf reads a proxy's registration.
func ConfigOf(registered *api.AgentService) (Config, error) {
	if registered.Kind != api.ServiceKindConnectProxy || registered.Proxy == nil {
		return Config{}, fmt.Errorf("%q is not registered as a connect-proxy: for its sidecar, use -sidecar-for", registered.ID)
	}
	inbound, err := inboundOf(registered)
	if err != nil {
		return Config{}, fmt.Errorf("the registration of %q: Proxy.Config: %w", registered.ID, err)
	}
	config := Config{Service: registered.Proxy.DestinationServiceName, Inbound: inbound}
	for i, defined := range registered.Proxy.Upstreams {
		if defined.LocalBindPort == 0 && defined.LocalBindSocketPath == "" {
			continue // it only holds settings, for a transparent proxy
		}
		upstream, err := upstreamOf(defined)
		if err != nil {
			return Config{}, fmt.Errorf("the registration of %q: Proxy.Upstreams[%d]: %w", registered.ID, i, err)
		}
		config.Upstreams = append(config.Upstreams, upstream)
	}
	return config, nil
}

func inboundOf(registered *api.AgentService) (Inbound, error) {
	defined := registered.Proxy
	settings := opaque{values: defined.Config}
	host := settings.text("bind_address")
	inbound := Inbound{
		Advertised:       host == "",
		Protocol:         settings.text("protocol"),
		LocalTimeout:     settings.milliseconds("local_connect_timeout_ms"),
		HandshakeTimeout: settings.milliseconds("handshake_timeout_ms"),
	}
	if port := cmp.Or(settings.number("bind_port"), registered.Port); port != 0 {
		inbound.Listen = hostPort(cmp.Or(host, registered.Address), port)
	}
	switch address := settings.text("local_service_address"); {
	case address != "":
		inbound.Local = TCP(address)
	case defined.LocalServiceSocketPath != "":
		inbound.Local = Endpoint{Network: "unix", Address: defined.LocalServiceSocketPath}
	case defined.LocalServicePort != 0:
		inbound.Local = TCP(hostPort(cmp.Or(defined.LocalServiceAddress, loopback), defined.LocalServicePort))
	}
	return inbound, settings.err
}

func upstreamOf(defined api.Upstream) (Upstream, error) {
	if defined.DestinationPeer != "" {
		return Upstream{}, errors.New("DestinationPeer: cluster peering is not supported")
	}
	settings := opaque{values: defined.Config}
	upstream := Upstream{
		Listen: TCP(hostPort(cmp.Or(defined.LocalBindAddress, loopback), defined.LocalBindPort)),
		Target: connect.Target{
			Name:       defined.DestinationName,
			Query:      defined.DestinationType == api.UpstreamDestTypePreparedQuery,
			Datacenter: defined.Datacenter,
		},
		Protocol: settings.text("protocol"),
		Timeout:  settings.milliseconds("connect_timeout_ms"),
	}
	if defined.LocalBindSocketPath != "" {
		upstream.Listen = Endpoint{Network: "unix", Address: defined.LocalBindSocketPath}
		mode, err := strconv.ParseUint(cmp.Or(defined.LocalBindSocketMode, "0"), 8, 9)
		if err != nil {
			return Upstream{}, fmt.Errorf("LocalBindSocketMode is %q: expected an octal mode such as 0600", defined.LocalBindSocketMode)
		}
		upstream.SocketMode = fs.FileMode(mode)
	}
	return upstream, settings.err
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
