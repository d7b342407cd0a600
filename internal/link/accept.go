package link

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// Admission is a decision to let a dialer in.
type Admission struct {
	Welcome Welcome
	// Serve takes over the connection, on a goroutine that the Acceptor waits
	// for. If it is nil, the connection is closed after the Welcome.
	Serve func(ctx context.Context, conn *Conn)
}

// Acceptor takes connections from other agents.
type Acceptor struct {
	*Self
	// Admit decides on a dialer. Its error is sent as the refusal.
	Admit   func(ctx context.Context, remote *Remote, request Request) (Admission, error)
	Timeout time.Duration // for a whole handshake
	Logger  *slog.Logger

	gate     gate
	mistakes *slog.Logger // quiet, since strangers cause its lines
}

// Serve accepts on the listeners until ctx ends. It closes them, and returns
// once every Admission.Serve has.
func (a *Acceptor) Serve(ctx context.Context, listeners ...net.Listener) {
	a.gate = gate{pending: make(map[*wire]time.Time), freed: make(chan struct{}, 1)}
	a.mistakes = telemetry.Quiet(a.Logger, 10*time.Minute)
	var wg sync.WaitGroup
	for _, listener := range listeners {
		wg.Go(func() { a.acceptLoop(ctx, listener, &wg) })
	}
	<-ctx.Done()
	for _, listener := range listeners {
		_ = listener.Close()
	}
	wg.Wait()
}

func (a *Acceptor) acceptLoop(ctx context.Context, listener net.Listener, wg *sync.WaitGroup) {
	var backoff retry.Backoff
	for failing := false; ; {
		carrier, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			if !failing {
				a.Logger.Warn("cannot accept on the cluster port; raise the limit on open files if that is the cause", "error", err)
			}
			if failing = true; !backoff.Wait(ctx) {
				return
			}
			continue
		}
		failing = false
		backoff.Reset()
		w := newWire(carrier)
		a.gate.enter(ctx, w)
		wg.Go(func() { a.handle(ctx, w) })
	}
}

func (a *Acceptor) handle(ctx context.Context, w *wire) {
	conn, admission, err := a.shakeHands(ctx, w)
	a.gate.leave(w)
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		a.mistakes.Warn("a client sent plain text to the cluster port, which is TLS and only for Legate agents; a command or an ingress needs the HTTP port, and a Consul agent cannot join",
			"from", w.RemoteAddr().String())
	} else if err != nil {
		a.Logger.Debug("a connection to the cluster port ended in its handshake", "from", w.RemoteAddr().String(), "error", err)
	}
	if err != nil || admission.Serve == nil {
		_ = w.Close()
		return
	}
	admission.Serve(ctx, conn)
}

func (a *Acceptor) shakeHands(ctx context.Context, w *wire) (*Conn, Admission, error) {
	ctx, cancel := context.WithTimeout(ctx, a.Timeout)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = w.Close() })
	defer keep()
	conn, err := secure(ctx, w, a.Identity, false)
	if err != nil {
		return nil, Admission{}, err
	}
	theirs, err := ReadFrame[greeting](conn, MaxFrame)
	if err != nil {
		return nil, Admission{}, err
	}
	conn.Remote.Profile = theirs.Profile
	conn.Remote.Shown = a.Secrets.check(theirs.Proofs, challenge(conn.binding, true))

	mine, err := a.Secrets.reply(challenge(conn.binding, false), conn.Remote.Shown)
	if err != nil {
		return nil, Admission{}, err
	}
	self := a.Profile()
	brief := model.Profile{Role: self.Role, Node: model.Node{ID: self.Node.ID, Node: self.Node.Node, Datacenter: self.Node.Datacenter}}
	request, err := exchange[Request](ctx, conn, greeting{Profile: brief, Proofs: mine})
	if err != nil {
		return nil, Admission{}, err
	}

	w.deciding.Store(true)
	var admission Admission
	if err = conn.Remote.Profile.Validate(); err == nil {
		admission, err = a.Admit(ctx, &conn.Remote, request)
	}
	w.deciding.Store(false)
	if err != nil {
		return nil, Admission{}, errors.Join(err, WriteFrame(conn, verdict{Refusal: Refuse(err)}))
	}
	a.gate.noteAdmission()
	admission.Welcome.Profile, admission.Welcome.Reached = self, w.LocalAddr().String()
	return conn, admission, WriteFrame(conn, verdict{Welcome: admission.Welcome})
}
