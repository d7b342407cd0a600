package link

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/legate-mesh/legate/internal/model"
)

// Dialer makes connections to other agents.
type Dialer struct{ *Self }

// ErrSelf means that an address leads to the agent that dialled it.
var ErrSelf = errors.New("that address is this agent's own")

// Dial connects to address. Once the other end has shown its proofs, ask
// decides whether to trust it, and what to request. The connection outlives ctx.
func (d *Dialer) Dial(ctx context.Context, address Address, ask func(*Remote) (Request, error)) (*Conn, Welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, model.HandshakeTimeout)
	defer cancel()
	carrier, err := d.connect(ctx, address)
	if err != nil {
		return nil, Welcome{}, err
	}
	conn, welcome, err := d.shakeHands(ctx, carrier, ask)
	if err != nil {
		_ = carrier.Close()
		return nil, Welcome{}, err
	}
	return conn, welcome, nil
}

func (d *Dialer) connect(ctx context.Context, address Address) (net.Conn, error) {
	if address.IsURL() {
		return d.dialSocket(ctx, address)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address.Target)
	if err != nil {
		return nil, DiagnoseNetwork(err)
	}
	return conn, nil
}

func (d *Dialer) shakeHands(ctx context.Context, carrier net.Conn, ask func(*Remote) (Request, error)) (*Conn, Welcome, error) {
	keep := context.AfterFunc(ctx, func() { _ = carrier.Close() })
	defer keep()
	conn, err := secure(ctx, newWire(carrier), d.Identity, true)
	if err != nil {
		return nil, Welcome{}, diagnoseInnerTLS(ctx, err)
	}
	if conn.Remote.Key == d.Identity.Key() {
		return nil, Welcome{}, ErrSelf
	}
	mine, err := d.Secrets.prove(challenge(conn.binding, true))
	if err != nil {
		return nil, Welcome{}, err
	}
	theirs, err := exchange[greeting](ctx, conn, greeting{Profile: d.Profile(), Proofs: mine})
	if err != nil {
		return nil, Welcome{}, err
	}
	conn.Remote.Profile = theirs.Profile
	conn.Remote.Shown = d.Secrets.check(theirs.Proofs, challenge(conn.binding, false))

	request, err := ask(&conn.Remote)
	if err != nil {
		return nil, Welcome{}, err
	}
	answer, err := exchange[verdict](ctx, conn, request)
	if err != nil {
		return nil, Welcome{}, err
	}
	if answer.Refusal != nil {
		return nil, Welcome{}, answer.Refusal
	}
	full := answer.Welcome.Profile
	if full.Validate() != nil || full.Node.ID != theirs.Profile.Node.ID || full.Role != theirs.Profile.Role {
		return nil, Welcome{}, errors.New("the other agent gave a malformed account of itself")
	}
	conn.Remote.Profile = full
	if !keep() {
		return nil, Welcome{}, ctx.Err()
	}
	return conn, answer.Welcome, nil
}

func exchange[In, Out any](ctx context.Context, conn *Conn, out Out) (in In, err error) {
	if err = WriteFrame(conn, out); err == nil {
		in, err = ReadFrame[In](conn, MaxFrame)
	}
	if err != nil {
		return in, fmt.Errorf("the handshake broke off: %w", bare(ctx, err))
	}
	return in, nil
}
