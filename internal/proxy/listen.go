package proxy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"

	"github.com/legate-mesh/legate/internal/retry"
)

// listenPublic listens on every address if an advertised one is not this machine's, as behind NAT.
func listenPublic(ctx context.Context, address string, advertised bool) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	_, unresolved := errors.AsType[*net.DNSError](err)
	if advertised && (unresolved || errors.Is(err, syscall.EADDRNOTAVAIL)) {
		_, port, _ := net.SplitHostPort(address)
		return new(net.ListenConfig).Listen(ctx, "tcp", ":"+port)
	}
	return listener, err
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

func listenError(what string, err error, cure string) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("listening for %s: %w (stop what listens there, or %s)", what, err, cure)
	}
	return fmt.Errorf("listening for %s: %w", what, err)
}

// acceptAll hands each connection to take, until the listener closes.
func (p *Proxy) acceptAll(listener net.Listener, take func(net.Conn)) {
	var backoff retry.Backoff
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			backoff.Reset()
			take(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default: // out of file descriptors, most likely
			p.complain("cannot accept a connection", listener.Addr().String(), err)
			backoff.Wait(p.ctx)
		}
	}
}
