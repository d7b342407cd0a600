// Package forward opens tunnels to nodes: forwards for operators, and relays for the mesh.
//
// A call goes from the agent that it entered at to a server. That server's
// Router finds the target, says what the caller's token may write, and follows
// the token. The order then goes down the target's link, through another server
// if that one holds it, and the target's Gate decides and dials. The token's
// secret never reaches the target.
package forward

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/tunnel"
)

// Each step of an opening has less time than the one before it, so that the
// caller hears from the step that knows the cause.
const (
	entryTimeout = 11 * time.Second
	routeTimeout = 9 * time.Second
	dialTimeout  = 3 * time.Second
	// relinkWait covers a lost link's being noticed and made again.
	relinkWait = 5 * time.Second
)

var errStopping = errors.New("an agent on the tunnel's way is stopping")

// A Tunnel is open toward its target. Its holder must Carry or Close it.
type Tunnel struct {
	Opened
	// carry takes over the carrier from the caller, and returns why the tunnel failed.
	carry func(ctx context.Context, caller net.Conn, meter tunnel.Meter) error
	held  []func()
}

// hold adds something to release when the tunnel closes.
func (t *Tunnel) hold(release func()) { t.held = append(t.held, release) }

// while cuts the tunnel once check fails. check is asked again whenever the channel that it gave is closed.
func (t *Tunnel) while(check func() (<-chan struct{}, error)) {
	carry := t.carry
	t.carry = func(ctx context.Context, caller net.Conn, meter tunnel.Meter) error {
		var watching sync.WaitGroup
		defer watching.Wait()
		ctx, cut := context.WithCancelCause(ctx)
		defer cut(nil)
		watching.Go(func() {
			for ctx.Err() == nil {
				changed, err := check()
				if err != nil {
					cut(err)
				}
				select {
				case <-changed:
				case <-ctx.Done():
				}
			}
		})
		return carry(ctx, caller, meter)
	}
}

// Close releases all that the tunnel holds.
func (t *Tunnel) Close() {
	for _, release := range t.held {
		release()
	}
	t.held = nil
}

// Service is an agent's part in tunnels, whether they enter, cross or end there.
type Service struct {
	// Entrance opens a call: a server's Router, or a client's Uplink.
	Entrance interface {
		open(context.Context, *Call) (*Tunnel, error)
	}
	Router *Router // nil on a client
	Gate   *Gate
	Ledger *Ledger

	callers  quota        // by the ID of the client that they entered at
	carrying sync.RWMutex // read-held by each tunnel, so that Run can wait for them
}

// Open opens a tunnel for a call that entered at this agent.
func (s *Service) Open(ctx context.Context, call *Call) (*Tunnel, error) {
	ctx, cancel := context.WithTimeout(ctx, entryTimeout)
	defer cancel()
	t, err := s.Entrance.open(ctx, call)
	if err != nil {
		refusal := refusalOf(err)
		refused.With(string(refusal.Fault)).Inc()
		return nil, refusal
	}
	return t, nil
}

// Carry carries the tunnel that was opened for call until it or ctx ends. It closes t and caller.
func (s *Service) Carry(ctx context.Context, call *Call, t *Tunnel, caller net.Conn) {
	defer t.Close()
	if call.Request.Check || !s.carrying.TryRLock() {
		_ = caller.Close()
		return
	}
	defer s.carrying.RUnlock()
	running, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(nil)
	defer context.AfterFunc(ctx, func() { stop(errStopping) })()
	entry := s.Ledger.begin(call, t.Opened)
	entry.end(t.carry(running, caller, entry.count))
}

// Run serves the streams that other agents open until ctx ends. It closes
// streams, and returns once every tunnel has ended.
func (s *Service) Run(ctx context.Context, streams net.Listener) {
	defer s.carrying.Lock()
	var serving sync.WaitGroup
	defer serving.Wait()
	defer context.AfterFunc(ctx, func() { _ = streams.Close() })()
	for {
		stream, err := streams.Accept()
		if err != nil {
			return
		}
		serving.Go(func() { s.serve(ctx, stream) })
	}
}

func (s *Service) serve(ctx context.Context, stream net.Conn) {
	defer func() { _ = stream.Close() }()
	peer, _ := link.PeerOf(stream)
	m, err := receive[message](ctx, stream)
	if err != nil {
		return
	}
	if m.Find != "" && s.Router != nil && peer.Role == model.RoleServer {
		_ = link.WriteFrame(stream, s.Router.sighting(m.Find))
		return
	}
	t, err := s.admit(ctx, peer, &m.Call)
	if err != nil {
		refusal := refusalOf(err)
		s.Ledger.refuse(&m.Call, refusal)
		_ = link.WriteFrame(stream, answer{Refusal: refusal})
		return
	}
	_ = link.WriteFrame(stream, answer{Opened: t.Opened}) // if the stream has failed, Carry finds that out
	s.Carry(ctx, &m.Call, t, stream)
}

// admit opens what peer asks for. Only a server's word on a token counts.
func (s *Service) admit(ctx context.Context, peer link.Peer, call *Call) (*Tunnel, error) {
	ctx, cancel := context.WithTimeout(ctx, routeTimeout)
	defer cancel()
	if peer.Role != model.RoleServer {
		call.Entry, call.Accessor, call.Order = peer.Name, "", nil
	}
	if err := call.Request.Validate(); err != nil {
		return nil, tunnel.Refuse(tunnel.Malformed, "%v", err)
	}
	switch {
	case call.Order != nil && s.Router == nil:
		return s.Gate.open(ctx, call)
	case call.Order != nil:
		return s.Router.deliver(ctx, call, s.Router.Links.LinkTo) // never on to a third server
	case s.Router == nil:
		return nil, tunnel.Refuse(tunnel.Malformed, "a client routes no tunnels")
	}
	return s.callers.admit(peer.ID, maxPerLink, "from the node "+peer.Name, func() (*Tunnel, error) { return s.Router.open(ctx, call) })
}

// receive reads a stream's one message. It closes the stream if ctx ends first.
func receive[T any](ctx context.Context, stream io.ReadCloser) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, entryTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	return link.ReadFrame[T](stream, link.MaxFrame)
}
