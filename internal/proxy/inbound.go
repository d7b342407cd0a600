package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/legate-mesh/legate/connect"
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
		slices.Equal(alpn(old.Protocol), alpn(config.Protocol))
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
	listener, err := p.listenInbound(config)
	if err != nil {
		return listenError("the mesh", err, "give the proxy another port")
	}
	port := &inboundPort{listener: listener}
	port.config.Store(&config)
	p.inbound = port
	p.log.Info("listening for the mesh", "address", listener.Addr().String(), "local", config.Local.Address)
	p.incoming.Go(func() {
		for {
			conn, err := listener.AcceptConn()
			if err != nil {
				return
			}
			p.incoming.Go(func() { p.serveInbound(conn, port.config.Load()) })
		}
	})
	return nil
}

func (p *Proxy) listenInbound(config Inbound) (*connect.Listener, error) {
	options := connect.ListenOptions{Protocols: alpn(config.Protocol), HandshakeTimeout: config.HandshakeTimeout}
	listener, err := p.service.Listen(p.ctx, config.Listen, options)
	_, unresolved := errors.AsType[*net.DNSError](err)
	if config.Advertised && (unresolved || errors.Is(err, syscall.EADDRNOTAVAIL)) {
		_, port, _ := net.SplitHostPort(config.Listen)
		return p.service.Listen(p.ctx, ":"+port, options)
	}
	return listener, err
}

func (p *Proxy) closeInbound() {
	if p.inbound != nil {
		_ = p.inbound.listener.Drain()
		p.inbound = nil
	}
}

func (p *Proxy) serveInbound(conn *connect.Conn, config *Inbound) {
	local, err := dialLocal(p.ctx, config)
	if err != nil {
		p.complain("cannot reach the local service", config.Local.Address, err)
		conn.Reset()
		return
	}
	join(p.ctx, conn, local)
}

func dialLocal(ctx context.Context, config *Inbound) (net.Conn, error) {
	if config.Local.Address == "" {
		return nil, fmt.Errorf("it is registered without a port: give it one, or set the proxy's local_service_port")
	}
	dialer := net.Dialer{Timeout: cmp.Or(config.LocalTimeout, defaultLocalTimeout)}
	return dialer.DialContext(ctx, config.Local.Network, config.Local.Address)
}
