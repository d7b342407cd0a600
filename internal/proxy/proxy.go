// Package proxy is the sidecar: it carries TCP between a service that knows
// nothing of the mesh and the mesh's mutual TLS. Identity, intentions and the
// choice of an instance are package connect's; this one owns ports and bytes.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// complaintInterval is the least time between two log lines about one port's failures.
const complaintInterval = 10 * time.Second

// A Proxy is the ports and the connections of one service. One goroutine calls
// Apply any number of times, and then Shutdown.
type Proxy struct {
	service    *connect.Service
	log        *slog.Logger
	complaints *telemetry.Limiter

	inbound   *inboundPort
	upstreams map[Endpoint]*upstreamPort

	ctx                context.Context // its end cuts every connection
	cutAll             context.CancelFunc
	incoming, outgoing sync.WaitGroup // each direction's accept loops and connections
}

// New returns a proxy with no ports. service must outlive it.
func New(service *connect.Service, log *slog.Logger) *Proxy {
	p := &Proxy{service: service, log: log, complaints: telemetry.NewLimiter(complaintInterval), upstreams: map[Endpoint]*upstreamPort{}}
	p.ctx, p.cutAll = context.WithCancel(context.Background())
	return p
}

// Apply opens, redirects and closes ports to match config, and leaves open
// connections alone. A port that fails does not hold up the others, and the
// next Apply tries it again.
func (p *Proxy) Apply(config Config) error {
	// The mesh's port opens last, since a health check takes it to mean that the proxy is ready.
	return errors.Join(p.applyUpstreams(config.Upstreams), p.applyInbound(config.Inbound))
}

// Shutdown closes the ports, lets open connections finish until ctx ends, and
// then cuts them. The upstreams stay open while the service still has callers,
// whom it may need them to serve.
func (p *Proxy) Shutdown(ctx context.Context) {
	defer p.cutAll()
	defer context.AfterFunc(ctx, p.cutAll)()
	p.closeInbound()
	p.incoming.Wait()
	for at := range p.upstreams {
		p.closeUpstream(at)
	}
	p.outgoing.Wait()
}

func (p *Proxy) complain(message, address string, err error) {
	if p.ctx.Err() == nil && p.complaints.Allow(message+address) {
		p.log.Warn(message, "address", address, "error", err)
	}
}

func listenError(what string, err error, cure string) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("listening for %s: %w (stop what listens there, or %s)", what, err, cure)
	}
	return fmt.Errorf("listening for %s: %w", what, err)
}
