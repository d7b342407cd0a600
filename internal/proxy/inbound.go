package proxy

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/chain"
)

// inboundPort is the listener that the mesh calls.
type inboundPort struct {
	listener *connect.Listener
	config   atomic.Pointer[Inbound]
}

// serves reports whether the port can take on config without listening anew.
func (port *inboundPort) serves(config Inbound) bool {
	old := port.config.Load()
	return old.Listen == config.Listen && old.HandshakeTimeout == config.HandshakeTimeout &&
		chain.IsHTTP(old.Protocol) == chain.IsHTTP(config.Protocol) && speaksHTTP2(old.Protocol) == speaksHTTP2(config.Protocol)
}

func (p *Proxy) applyInbound(config Inbound) error {
	if p.inbound != nil {
		if p.inbound.serves(config) {
			p.inbound.config.Store(&config)
			return nil
		}
		p.closeInbound()
	}
	if config.Listen == "" {
		return nil
	}
	raw := p.rawInbound.under(p.ctx, config.Protocol)
	listener, err := p.listenInbound(config)
	if err != nil {
		return listenError("the mesh", err, "give the proxy another port")
	}
	port := &inboundPort{listener: listener}
	port.config.Store(&config)
	p.inbound = port
	p.log.Info("listening for the mesh", "address", listener.Addr().String(), "local", config.Local.Address, "protocol", cmp.Or(config.Protocol, chain.TCP))
	p.incoming.Go(func() {
		take := func(conn *connect.Conn) { p.incoming.Go(func() { p.serveInbound(raw, conn, port.config.Load()) }) }
		if chain.IsHTTP(config.Protocol) {
			front := p.newFront(&p.incoming)
			defer front.drain()
			take = func(conn *connect.Conn) { front.serve(conn, p.requestsFrom(conn, port)) }
		}
		for {
			conn, err := listener.AcceptConn()
			if err != nil {
				return
			}
			take(conn)
		}
	})
	return nil
}

func (p *Proxy) listenInbound(config Inbound) (*connect.Listener, error) {
	inner, err := listenPublic(p.ctx, config.Listen, config.Advertised)
	if err != nil {
		return nil, err
	}
	return p.service.NewListener(p.ctx, inner, connect.ListenOptions{
		Protocols: alpn(config.Protocol), HandshakeTimeout: config.HandshakeTimeout, PerRequest: chain.IsHTTP(config.Protocol),
		Denied: func(caller connect.Addr) {
			p.notConnected(newEntry(inbound, caller.Identity.Service, p.name, caller.String()), denied)
		},
	})
}

func (p *Proxy) closeInbound() {
	if p.inbound != nil {
		_ = p.inbound.listener.Drain()
		p.inbound = nil
	}
}

// serveInbound has a TCP connection carried until it ends, or ctx does.
func (p *Proxy) serveInbound(ctx context.Context, conn *connect.Conn, config *Inbound) {
	entry := newEntry(inbound, conn.Peer().Service, p.name, conn.RemoteAddr().String())
	entry.To = config.Local.Address
	local, err := dialLocal(ctx, config)
	if err != nil {
		p.complain("cannot reach the local service", config.Local.Address, err)
		conn.Reset()
		p.notConnected(entry, unreachable)
		return
	}
	// A new goroutine, so that the connection does not keep the stack that the dial grew.
	p.incoming.Go(func() {
		p.whileConnected(&entry, func() { entry.Received, entry.Sent = join(ctx, conn, local) })
	})
}

func dialLocal(ctx context.Context, config *Inbound) (net.Conn, error) {
	if config.Local.Address == "" {
		return nil, errors.New("it is registered without a port: give it one, or set the proxy's local_service_port")
	}
	dialer := net.Dialer{Timeout: cmp.Or(config.LocalTimeout, defaultLocalTimeout)}
	return dialer.DialContext(ctx, config.Local.Network, config.Local.Address)
}
