package proxy

import (
	"cmp"
	"io/fs"
	"net/netip"
	"time"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/balance"
)

const defaultLocalTimeout = 5 * time.Second

// Config is all that a proxy does for one service.
type Config struct {
	Service   string
	Inbound   Inbound // none if its Listen is empty
	Upstreams []Upstream
	Exposed   []ExposedPath
	Reports   Reports
}

// with returns c with the reports that overrides sets.
func (c Config) with(overrides Reports) Config {
	c.Reports.MetricsAddress = cmp.Or(overrides.MetricsAddress, c.Reports.MetricsAddress)
	c.Reports.AccessLog = cmp.Or(overrides.AccessLog, c.Reports.AccessLog)
	return c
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
	// These are for HTTP: the time for a whole request, and for one in which nothing moves. 0: no limit.
	RequestTimeout, IdleTimeout time.Duration
}

// An Upstream takes the local service's connections into the mesh.
type Upstream struct {
	Listen     Endpoint
	SocketMode fs.FileMode // 0: as the umask leaves it
	Target     connect.Target
	Protocol   string           // empty: as its discovery chain says
	Timeout    time.Duration    // to reach some instance; 0: as its resolver says
	Ejection   balance.Ejection // zero: balance.DefaultEjection
}

// An ExposedPath is served in plain text, to callers outside the mesh.
type ExposedPath struct {
	Listen     string
	Advertised bool // as in Inbound
	Path       string
	Local      Endpoint
	Protocol   string
	// ForCheck keeps it to this machine, and to Agent.
	ForCheck bool
	Agent    netip.Addr
}

// Reports say where a proxy tells of its traffic. An empty field turns that report off.
type Reports struct {
	MetricsAddress string // serves /metrics for Prometheus
	AccessLog      string // "stdout", "stderr" or a file
}

func speaksHTTP2(protocol string) bool { return protocol == "http2" || protocol == "grpc" }

// alpn offers h2 only for a service that declared it. A caller would take the
// offer, and an application that speaks HTTP/1.1 would get frames it cannot read.
func alpn(protocol string) []string {
	if speaksHTTP2(protocol) {
		return []string{"h2"}
	}
	return nil
}
