package connect

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
)

const (
	// drainGrace is how long Drain lets the handshakes under way finish.
	drainGrace = time.Second
	// complaintInterval is the least time between two log lines of one kind, so that a flood of callers is no flood of lines.
	complaintInterval = 10 * time.Second
)

// ListenOptions are the choices of Listen. The zero value registers nothing and offers no ALPN.
type ListenOptions struct {
	// Register, if set, registers the listener with the agent as a native instance
	// of the service, and keeps it passing until the listener closes.
	Register *Registration
	// Protocols are offered in ALPN. Name "h2" only if the server speaks it.
	Protocols []string
	// HandshakeTimeout is how long a caller has to finish its handshake. Default: 10 s.
	HandshakeTimeout time.Duration
	// PerRequest hands over every caller with a good certificate, whatever the
	// intentions say. The server must then pass each request to [Service.Admit].
	PerRequest bool
	// Denied, if set, is told of each caller whose handshake the intentions refuse.
	// It may be called from several goroutines at once.
	Denied func(caller Addr)
}

// A Listener accepts connections from services that the intentions allow. It
// hands over only those that have finished their handshake, and cuts them if
// the intentions later deny their caller, even after it is closed.
type Listener struct {
	service *Service
	inner   net.Listener
	options ListenOptions

	pending  handshakes
	accepted chan *Conn // closed when the last handshake has ended
	cancel   context.CancelFunc
	withdraw func() error // deregisters and closes inner, once

	denials, refusals, failures rate.Sometimes
}

// Listen listens on a TCP address. ctx bounds only the call.
func (s *Service) Listen(ctx context.Context, address string, options ListenOptions) (*Listener, error) {
	inner, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return s.NewListener(ctx, inner, options)
}

// NewListener is Listen on a listener of the caller's, which it takes over, and closes if it fails.
func (s *Service) NewListener(ctx context.Context, inner net.Listener, options ListenOptions) (*Listener, error) {
	var registration *apiclient.Registration
	err := s.Err()
	if err == nil && options.Register != nil {
		registration, err = s.register(ctx, *options.Register, inner.Addr())
	}
	if err != nil {
		_ = inner.Close()
		return nil, err
	}
	options.HandshakeTimeout = cmp.Or(options.HandshakeTimeout, model.HandshakeTimeout)
	l := &Listener{service: s, inner: inner, options: options, accepted: make(chan *Conn)}
	l.denials.Interval, l.refusals.Interval, l.failures.Interval = complaintInterval, complaintInterval, complaintInterval
	l.withdraw = sync.OnceValue(func() error {
		// Callers are told first, so that fewer of them meet a closed port.
		if registration != nil {
			return errors.Join(registration.Close(), inner.Close())
		}
		return inner.Close()
	})
	ctx, l.cancel = context.WithCancel(s.ctx)
	s.running.Go(func() { l.run(ctx) })
	return l, nil
}

func (l *Listener) run(ctx context.Context) {
	defer close(l.accepted)
	defer l.cancel()
	defer func() { _ = l.withdraw() }()
	defer context.AfterFunc(ctx, func() { _ = l.withdraw() })()
	var running sync.WaitGroup
	defer running.Wait()
	var backoff retry.Backoff
	for {
		raw, err := l.inner.Accept()
		if err == nil {
			backoff.Reset()
			entry := l.pending.add(raw)
			running.Go(func() {
				defer l.pending.remove(entry)
				l.serve(ctx, raw)
			})
			continue
		}
		if errors.Is(err, net.ErrClosed) || ctx.Err() != nil {
			return
		}
		l.failures.Do(func() { l.service.log.Error("cannot accept a connection", "error", err) })
		backoff.Wait(ctx)
	}
}

func (l *Listener) serve(ctx context.Context, raw net.Conn) {
	under := newCarrier(raw)
	under.perRequest = l.options.PerRequest
	conn := &Conn{carrier: under, Conn: tls.Server(under, l.service.serverConfig(l.options.Protocols, func(caller Identity) error {
		under.peer = caller
		if under.perRequest {
			return nil
		}
		return l.service.Authorize(caller)
	}))}
	_ = raw.SetDeadline(time.Now().Add(l.options.HandshakeTimeout))
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	err := conn.Handshake()
	stop()
	if err == nil {
		_ = raw.SetDeadline(time.Time{})
		under.admitted = l.service.callers
		err = l.service.callers.admit(under)
	}
	if err != nil {
		_ = under.Close()
		l.complain(Addr{Addr: raw.RemoteAddr(), Identity: under.peer}, err)
		return
	}
	select {
	case l.accepted <- conn:
	case <-ctx.Done():
		conn.Reset()
	}
}

func (l *Listener) complain(from Addr, err error) {
	log := l.service.log
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, net.ErrClosed):
		// A TCP health check looks like this.
	case errors.Is(err, ErrDenied):
		l.denials.Do(func() { log.Info("denied a connection", "from", from.String(), "reason", err) })
		if l.options.Denied != nil {
			l.options.Denied(from)
		}
	default:
		l.refusals.Do(func() { log.Warn("refused a connection", "from", from.String(), "error", err) })
	}
}

// Accept returns the next connection, as a *tls.Conn. See [Peer] and [Caller] for who it is from.
func (l *Listener) Accept() (net.Conn, error) {
	conn, err := l.AcceptConn()
	if err != nil {
		return nil, err
	}
	return conn.Conn, nil
}

// AcceptConn is Accept with this package's type. Once the listener has closed it
// returns net.ErrClosed, joined with what ended the Service if that was the cause.
func (l *Listener) AcceptConn() (*Conn, error) {
	if conn, open := <-l.accepted; open {
		return conn, nil
	}
	return nil, errors.Join(net.ErrClosed, l.service.Err())
}

// Addr returns the address that the listener is bound to.
func (l *Listener) Addr() net.Addr { return l.inner.Addr() }

// Drain closes the port, but lets Accept return the callers whose handshakes
// finish within a second. Such a caller may already take itself to be connected.
func (l *Listener) Drain() error {
	time.AfterFunc(drainGrace, l.cancel)
	return l.withdraw()
}

// Close deregisters the listener if it was registered, and closes the port.
// Connections that it has handed over stay open.
func (l *Listener) Close() error {
	err := l.withdraw()
	l.cancel()
	for conn := range l.accepted {
		conn.Reset()
	}
	return err
}
