package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/retry"
)

// upstreamPort is a listener that the local service calls.
type upstreamPort struct {
	listener net.Listener
	route    atomic.Pointer[route]
}

// A route is where a port's connections go.
type route struct {
	Upstream
	instances *connect.Upstream
}

func (p *Proxy) applyUpstreams(configs []Upstream) error {
	// Closing comes first: a port may pass from one address to another that overlaps it.
	for at := range p.upstreams {
		if !slices.ContainsFunc(configs, func(u Upstream) bool { return u.Listen == at }) {
			p.closeUpstream(at)
		}
	}
	var errs []error
	taken := map[Endpoint]connect.Target{}
	for _, config := range configs {
		if other, twice := taken[config.Listen]; twice {
			errs = append(errs, fmt.Errorf("the upstreams %s and %s are both on %s: give each a port of its own", other, config.Target, config.Listen.Address))
			continue
		}
		taken[config.Listen] = config.Target
		errs = append(errs, p.applyUpstream(config))
	}
	return errors.Join(errs...)
}

func (p *Proxy) applyUpstream(config Upstream) error {
	port := p.upstreams[config.Listen]
	isNew := port == nil
	if isNew {
		listener, err := listenLocal(p.ctx, config.Listen)
		if err != nil {
			return listenError("the upstream "+config.Target.String(), err, "give the upstream another port")
		}
		port = &upstreamPort{listener: listener}
		p.upstreams[config.Listen] = port
	} else if port.route.Load().Upstream == config {
		return nil
	}
	next := &route{Upstream: config, instances: p.service.Upstream(config.Target, alpn(config.Protocol)...)}
	if old := port.route.Swap(next); old != nil {
		old.instances.Close()
	}
	if config.SocketMode != 0 {
		if err := os.Chmod(config.Listen.Address, config.SocketMode); err != nil {
			p.closeUpstream(config.Listen)
			return err
		}
	}
	if isNew {
		p.outgoing.Go(func() { p.acceptLocal(port) })
	}
	p.log.Info("listening for an upstream", "address", port.listener.Addr().String(), "upstream", config.Target.Name)
	return nil
}

func listenLocal(ctx context.Context, at Endpoint) (net.Listener, error) {
	if at.Network == "unix" {
		removeDeadSocket(ctx, at.Address)
	}
	return new(net.ListenConfig).Listen(ctx, at.Network, at.Address)
}

// removeDeadSocket clears the socket of a proxy that was killed, and nothing else.
func removeDeadSocket(ctx context.Context, path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path)
	}
}

func (p *Proxy) closeUpstream(at Endpoint) {
	port := p.upstreams[at]
	delete(p.upstreams, at)
	_ = port.listener.Close()
	route := port.route.Load()
	route.instances.Close()
	p.log.Info("closed an upstream's port", "address", at.Address, "upstream", route.Target.Name)
}

func (p *Proxy) acceptLocal(port *upstreamPort) {
	var backoff retry.Backoff
	for {
		local, err := port.listener.Accept()
		switch {
		case err == nil:
			backoff.Reset()
			p.outgoing.Go(func() { p.serveUpstream(local, port.route.Load()) })
		case errors.Is(err, net.ErrClosed):
			return
		default: // out of file descriptors, most likely
			p.complain("cannot accept a connection", port.listener.Addr().String(), err)
			backoff.Wait(p.ctx)
		}
	}
}

func (p *Proxy) serveUpstream(local net.Conn, to *route) {
	ctx, cancel := context.WithTimeout(p.ctx, cmp.Or(to.Timeout, defaultConnectTimeout))
	defer cancel()
	mesh, err := to.instances.Dial(ctx)
	if err != nil {
		p.complain("cannot reach an upstream", to.Listen.Address, err)
		plainSide{local}.Reset()
		return
	}
	// A new goroutine, so that the connection does not keep the stack that the handshake grew.
	p.outgoing.Go(func() { join(p.ctx, mesh, local) })
}
