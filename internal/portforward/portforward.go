// Package portforward is the operator's end of a forward. Each connection gets
// a tunnel of its own, so there is nothing to restore after an outage.
package portforward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/splice"
	"github.com/legate-mesh/legate/internal/tunnel"
)

// SamePort is the local port that asks for the remote one's number if that is free.
const SamePort = -1

const (
	// restartGrace is how long a connection waits for an agent or an ingress that was there before.
	restartGrace = 5 * time.Second
	// maxConnections bounds those that are open or being opened. More wait in the listener's backlog.
	maxConnections = 4096
)

// Forwarder carries connections to one port of one target.
type Forwarder struct {
	Client  *api.Client
	Request tunnel.Request
	// Wait is how long the start, and each connection, waits for a target that is not there.
	Wait time.Duration
	// Waiting hears why a wait began, and Failed why a connection of Serve did. Both may be called concurrently.
	Waiting, Failed func(error)
}

// insist repeats attempt while its fault may pass: any such for Wait, and an unreachable cluster also for grace.
func (f *Forwarder) insist(ctx context.Context, grace time.Duration, attempt func(tunnel.Request) error) error {
	request, began, told := f.Request, time.Now(), false
	request.Patient = f.Wait == 0
	backoff := retry.Backoff{Max: 500 * time.Millisecond}
	for {
		err := attempt(request)
		fault, limit := tunnel.FaultOf(err), f.Wait
		if fault == tunnel.Unreachable {
			limit = max(limit, grace)
		}
		left := limit - time.Since(began)
		switch {
		case !fault.Passing():
			return err
		case left <= 0 && f.Wait > 0:
			return fmt.Errorf("waited %s in vain: %w", f.Wait, err)
		case left <= 0:
			return err
		case f.Wait > 0 && !told:
			f.Waiting(err)
			told = true
		}
		if !retry.Sleep(ctx, min(left, backoff.Next())) {
			return err
		}
	}
}

func (f *Forwarder) open(ctx context.Context, grace time.Duration) (conn *tunnel.Conn, err error) {
	err = f.insist(ctx, grace, func(request tunnel.Request) error {
		conn, err = apiclient.OpenTunnel(ctx, f.Client, request)
		return err
	})
	return conn, err
}

// Listen opens a loopback port, and returns it once the target is known to
// allow the forward. port may be 0 for a free one, or SamePort.
func (f *Forwarder) Listen(ctx context.Context, port int) (listener net.Listener, err error) {
	if port != SamePort {
		// Before any wait, so that a busy port is reported at once.
		if listener, err = listenOn(port); err != nil {
			return nil, fmt.Errorf("%w (choose another local port, or 0 for any)", err)
		}
	}
	var advertised netip.Addr
	err = f.insist(ctx, 0, func(request tunnel.Request) error {
		advertised, err = apiclient.CheckTunnel(ctx, f.Client, request)
		return err
	})
	switch {
	case err != nil && listener != nil:
		_ = listener.Close()
		return nil, err
	case err != nil || listener != nil:
		return listener, err
	}
	// On the target's own machine, a forward from the same port could lead to itself.
	if !isLocal(advertised) {
		if listener, err = listenOn(int(f.Request.Port)); err == nil {
			return listener, nil
		}
	}
	return listenOn(0)
}

func listenOn(port int) (net.Listener, error) {
	return net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
}

// isLocal reports whether this machine has ip, which is so if it can bind to it.
func isLocal(ip netip.Addr) bool {
	probe, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip, 0)))
	if err == nil {
		_ = probe.Close()
	}
	return err == nil
}

// Serve carries the listener's connections until ctx ends. It closes the
// listener, and returns once every connection has ended.
func (f *Forwarder) Serve(ctx context.Context, listener net.Listener) {
	var carrying sync.WaitGroup
	defer carrying.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	room := make(chan struct{}, maxConnections)
	var backoff retry.Backoff
	for ctx.Err() == nil {
		local, err := listener.Accept()
		if err != nil {
			f.report(ctx, err)
			backoff.Wait(ctx)
			continue
		}
		backoff.Reset()
		room <- struct{}{} // connections end with ctx, and so does this wait
		carrying.Go(func() {
			defer func() { <-room }()
			f.report(ctx, f.carry(ctx, local))
		})
	}
}

func (f *Forwarder) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, tunnel.ErrReset) {
		f.Failed(err)
	}
}

func (f *Forwarder) carry(ctx context.Context, local net.Conn) error {
	conn, err := f.open(ctx, restartGrace)
	if err != nil {
		f.report(ctx, err) // first, so that whoever sees the reset finds the reason
		splice.Plain{Conn: local}.Reset()
		return nil
	}
	running, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(nil)
	defer context.AfterFunc(ctx, func() { stop(tunnel.ErrReset) })()
	return tunnel.Join(running, conn, local)
}

// Pipe carries one connection on in and out, until both have ended or the tunnel
// has. A read of in cannot be interrupted, so one may outlast the call.
func (f *Forwarder) Pipe(ctx context.Context, in io.Reader, out io.Writer) error {
	conn, err := f.open(ctx, 0)
	if err != nil {
		return err
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if _, err := io.Copy(conn, in); err == nil {
			_ = conn.CloseWrite() // a failure shows in conn.Err
		}
	}()
	if _, err := io.Copy(out, conn); err != nil {
		conn.Reset()
		<-conn.Done()
		return err
	}
	if closer, ok := out.(io.Closer); ok {
		_ = closer.Close() // the half-close, for whoever reads the pipe
	}
	select {
	case <-sent:
	case <-conn.Done():
	}
	_ = conn.Close()
	<-conn.Done()
	return conn.Err()
}
