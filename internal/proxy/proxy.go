// Package proxy is the sidecar: it carries TCP and HTTP between a service that
// knows nothing of the mesh and the mesh's mutual TLS. Identity and intentions
// are package connect's; this one owns ports, bytes and requests.
package proxy

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/proxy/accesslog"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// complaintInterval is the least time between two log lines about one port's failures.
const complaintInterval = 10 * time.Second

// A Proxy is the ports and the connections of one service. One goroutine calls
// Apply and ApplyExtras any number of times, and then Shutdown.
type Proxy struct {
	name       string
	service    *connect.Service
	client     *api.Client
	log        *slog.Logger
	httpLog    *log.Logger // for net/http, whose complaints are about single callers
	complaints *telemetry.Limiter

	inbound    *inboundPort
	rawInbound rawScope
	local      transports
	upstreams  map[Endpoint]*upstreamPort
	exposed    map[string]*exposedPort

	reports     Reports
	accessLog   atomic.Pointer[accesslog.Log]
	stopMetrics func()

	ctx                context.Context // its end cuts every connection
	cutAll             context.CancelFunc
	incoming, outgoing sync.WaitGroup // each direction's accept loops and connections
}

// New returns a proxy with no ports. service must outlive it.
func New(service *connect.Service, client *api.Client, log *slog.Logger) *Proxy {
	p := &Proxy{
		name: service.Identity().Service, service: service, client: client,
		log: log, httpLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug), complaints: telemetry.NewLimiter(complaintInterval),
		upstreams: map[Endpoint]*upstreamPort{}, exposed: map[string]*exposedPort{},
	}
	p.ctx, p.cutAll = context.WithCancel(context.Background())
	p.local = p.newLocalTransports()
	return p
}

// Apply opens, redirects and closes ports to match config, and leaves open
// connections alone. A port that fails does not hold up the others, and the
// next Apply tries it again.
func (p *Proxy) Apply(config Config) error {
	// The mesh's port opens last, since a health check takes it to mean that the proxy is ready.
	return errors.Join(p.applyUpstreams(config.Upstreams), p.applyInbound(config.Inbound))
}

// ApplyExtras is Apply for what the mesh's traffic can do without: exposed paths, metrics and the access log.
func (p *Proxy) ApplyExtras(config Config) error {
	return errors.Join(p.applyExposed(config.Exposed), p.applyReports(config.Reports))
}

// Shutdown closes the ports, lets open connections finish until ctx ends, and
// then cuts them. The upstreams stay open while the service still has callers,
// whom it may need them to serve.
func (p *Proxy) Shutdown(ctx context.Context) {
	defer p.cutAll()
	defer context.AfterFunc(ctx, p.cutAll)()
	p.closeInbound()
	_ = p.applyExposed(nil) // only opening can fail
	p.incoming.Wait()
	for at := range p.upstreams {
		p.closeUpstream(at)
	}
	p.outgoing.Wait()
	_ = p.applyReports(Reports{})
}

func (p *Proxy) complain(message, address string, err error) {
	if p.ctx.Err() == nil && p.complaints.Allow(message+address) {
		p.log.Warn(message, "address", address, "error", err)
	}
}
