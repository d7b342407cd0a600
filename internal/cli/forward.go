package cli

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/interrupt"
	"github.com/legate-mesh/legate/internal/portforward"
	"github.com/legate-mesh/legate/internal/tunnel"
)

func forwardCommands() []Command {
	return []Command{{
		Name:     "port-forward",
		Synopsis: "Carry TCP connections to a port of a node or a service",
		Args:     "service/NAME|node/NAME [LOCAL:]REMOTE",
		Help: `Listens on loopback, prints the address, and carries each connection through the agent or the ingress and down the target's link, until it is interrupted. The target's agent must list the port in -allow-forward.

LOCAL may be 0, for any free port. Without it, the port is REMOTE if that is free and the target is another machine.`,
		Example: `legate port-forward node/mac-7 2222:22
legate port-forward -wait 2m service/db 5432
# As a ProxyCommand in ~/.ssh/config:
legate port-forward -stdio node/%h %p`,
		Setup: setupPortForward,
	}}
}

func setupPortForward(f *Flags) Action {
	agent, wait := f.Agent(), waitFlag(f)
	stdio := f.Bool("stdio", false, "Carry one connection on standard input and output, and listen on nothing.")
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, args []string) error {
		request, err := parseTarget(args[0])
		if err != nil {
			return err
		}
		local, remote, err := parsePorts(args[1])
		if err != nil {
			return err
		}
		request.Port = remote
		forwarder := newForwarder(c, client, request, *wait)
		if *stdio {
			if local != portforward.SamePort {
				return Usagef("-stdio listens on no port: give only REMOTE")
			}
			return harmless(forwarder.Pipe(ctx, c.In, c.Out))
		}
		return runForwarder(ctx, forwarder, local, func(address net.Addr) {
			c.Printf("Forwarding %s to port %d of %s\n", address, remote, request.Target())
		})
	})
}

func waitFlag(f *Flags) *time.Duration {
	return f.Duration("wait", 0, "Wait this `duration` for a target that is not there, is offline or does not listen yet.")
}

func newForwarder(c *Console, client *api.Client, request tunnel.Request, wait time.Duration) *portforward.Forwarder {
	return &portforward.Forwarder{
		Client: client, Request: request, Wait: wait,
		Waiting: func(err error) { c.Warnf("Waiting up to %s: %v", wait, harmless(err)) },
		Failed:  func(err error) { c.Warnf("Error: %v", harmless(err)) },
	}
}

// runForwarder serves until a signal. ready hears the address once the target is known to allow the port.
func runForwarder(ctx context.Context, forwarder *portforward.Forwarder, local int, ready func(net.Addr)) error {
	ctx, stop := interrupt.Context(ctx)
	defer stop()
	listener, err := forwarder.Listen(ctx, local)
	if err != nil {
		return harmless(err)
	}
	ready(listener.Addr())
	forwarder.Serve(ctx, listener)
	return nil
}

// harmless keeps the words of a far node from driving the terminal.
func harmless(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(printable(err.Error()))
}

func parseTarget(text string) (tunnel.Request, error) {
	switch kind, name, _ := strings.Cut(text, "/"); {
	case kind == "node" && name != "":
		return tunnel.Request{Node: name}, nil
	case kind == "service" && name != "":
		return tunnel.Request{Service: name}, nil
	}
	return tunnel.Request{}, Usagef("the target %q is neither service/NAME nor node/NAME", text)
}

// parseMachine is parseTarget, but takes a bare name as a node's.
func parseMachine(text string) (tunnel.Request, error) {
	if text != "" && !strings.Contains(text, "/") {
		text = "node/" + text
	}
	return parseTarget(text)
}

func parsePorts(text string) (local int, remote uint16, err error) {
	before, after, both := strings.Cut(text, ":")
	if !both {
		remote, err = parsePort(text)
		return portforward.SamePort, remote, err
	}
	if before != "" && before != "0" {
		port, err := parsePort(before)
		if err != nil {
			return 0, 0, err
		}
		local = int(port)
	}
	remote, err = parsePort(after)
	return local, remote, err
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, Usagef("%q is not a port from 1 to 65535", text)
	}
	return uint16(port), nil
}
