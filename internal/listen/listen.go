// Package listen opens the agent's TCP ports and Unix sockets, and serves HTTP
// on them. Its errors and log lines name the likely mistake and its cure.
package listen

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/legate-mesh/legate/internal/config"
)

// Listeners is the open endpoints of one protocol.
type Listeners []net.Listener

// Open listens on every endpoint, or on none. protocol is the key under ports
// and addresses that configures them, such as "http".
func Open(ctx context.Context, protocol string, endpoints []config.Endpoint, sockets config.UnixSockets) (Listeners, error) {
	var opened Listeners
	for _, endpoint := range endpoints {
		var listener net.Listener
		var err error
		if endpoint.Network == "unix" {
			listener, err = openSocket(ctx, endpoint.Address, sockets)
		} else {
			listener, err = new(net.ListenConfig).Listen(ctx, tcpNetwork(endpoint, endpoints), endpoint.Address)
		}
		if err != nil {
			opened.Close()
			return nil, explain(err, protocol, endpoint)
		}
		opened = append(opened, listener)
	}
	return opened, nil
}

// Close closes the listeners that are still open.
func (l Listeners) Close() {
	for _, listener := range l {
		_ = listener.Close() // it fails only if a server has closed it already
	}
}

// tcpNetwork keeps 0.0.0.0 to IPv4, and lets :: take IPv4 too unless another endpoint does.
func tcpNetwork(endpoint config.Endpoint, all []config.Endpoint) string {
	isIPv4 := func(e config.Endpoint) bool {
		address, err := netip.ParseAddrPort(e.Address)
		return err == nil && address.Addr().Is4()
	}
	switch {
	case isIPv4(endpoint):
		return "tcp4"
	case slices.ContainsFunc(all, isIPv4):
		return "tcp6"
	}
	return "tcp"
}

func explain(err error, protocol string, endpoint config.Endpoint) error {
	cure := "check addresses." + protocol
	switch tcp := endpoint.Network == "tcp"; {
	case tcp && errors.Is(err, syscall.EADDRINUSE):
		cure = "stop the agent or program that has it, or set ports." + protocol
	case tcp && errors.Is(err, syscall.EADDRNOTAVAIL):
		cure = "this machine has no such address: set client_addr or addresses." + protocol
	case tcp && errors.Is(err, syscall.EACCES):
		cure = "a port below 1024 needs privileges: set ports." + protocol
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return fmt.Errorf("serving %s on %s: %w (%s)", protocol, endpoint.Address, err, cure)
}
