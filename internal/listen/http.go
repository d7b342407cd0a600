package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/telemetry"
)

const (
	// finishTime is how long a request may go on at a stop before its context
	// ends. Ordinary ones finish in it; blocking queries do not.
	finishTime = 250 * time.Millisecond
	// answerTime is how long it then has to say that it was cut short.
	answerTime = time.Second
)

var errStopping = model.Unavailable("the agent is shutting down")

// API is an HTTP handler and the ports to serve it on.
type API struct {
	Handler     http.Handler
	HTTP, HTTPS Listeners
	TLS         *tls.Config
	Settings    config.HTTP
	Limits      config.Limits
	Logger      *slog.Logger
}

// Serve answers requests until ctx ends or a listener fails. It returns with
// every listener and connection closed, but for those that a handler took over.
func (a API) Serve(ctx context.Context) error {
	requests, cutShort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cutShort(errStopping)
	plain := a.server(requests, a.Settings.ReadHeaderTimeout)
	// net/http gives a handshake the same time as a request's headers.
	secure := a.server(requests, a.Limits.HTTPSHandshakeTimeout)
	limit := newClientLimit(a.Limits.HTTPMaxConnsPerClient, a.Logger)

	group, ctx := errgroup.WithContext(ctx)
	serve := func(server *http.Server, listener net.Listener) {
		group.Go(func() error {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return fmt.Errorf("serving on %s: %w", listener.Addr(), err)
			}
			return nil
		})
	}
	for _, listener := range a.HTTP {
		serve(plain, Plain(limit.on(listener, true), a.Logger))
	}
	for _, listener := range a.HTTPS {
		serve(secure, TLS(limit.on(listener, false), a.TLS, a.Logger))
	}

	<-ctx.Done()
	defer time.AfterFunc(finishTime, func() { cutShort(errStopping) }).Stop()
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTime+answerTime)
	defer cancel()
	for _, server := range []*http.Server{plain, secure} {
		group.Go(func() error {
			if server.Shutdown(stopping) != nil {
				_ = server.Close() // it could only report the listeners, which are closed
			}
			return nil
		})
	}
	return group.Wait()
}

func (a API) server(requests context.Context, headerTimeout time.Duration) *http.Server {
	return &http.Server{
		Handler:           a.Handler,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       a.Settings.ReadTimeout,
		WriteTimeout:      a.Settings.WriteTimeout,
		IdleTimeout:       a.Settings.IdleTimeout,
		MaxHeaderBytes:    a.Settings.MaxHeaderBytes,
		ErrorLog:          log.New(serverLog{all: a.Logger, quiet: telemetry.Quiet(a.Logger, time.Minute)}, "", 0),
	}
}

// serverLog sorts the lines that net/http writes, most of which a stranger can cause.
type serverLog struct{ all, quiet *slog.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	text := strings.TrimPrefix(strings.TrimSpace(string(line)), "http: ")
	detail, handshake := strings.CutPrefix(text, "TLS handshake error from ")
	from, cause, _ := strings.Cut(detail, ": ")
	switch {
	case strings.HasPrefix(text, "panic") || strings.HasPrefix(text, "http2: panic"):
		l.quiet.Error("a request's handler panicked", "error", text)
	case !handshake:
		l.quiet.Warn("the HTTP server met an error", "error", text)
	case strings.HasSuffix(cause, "EOF") || strings.Contains(cause, "connection reset") || strings.Contains(cause, "closed network connection"):
		l.all.Debug("a client left during its TLS handshake", "from", from) // as every TCP health probe does
	default:
		l.quiet.Warn("a TLS handshake failed", "from", from, "error", cause)
	}
	return len(line), nil
}
