package agent

import (
	"context"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/listen"
	"github.com/legate-mesh/legate/internal/telemetry"
	"github.com/legate-mesh/legate/internal/tlsconf"
	"github.com/legate-mesh/legate/internal/watcher"
)

type listenerParts struct {
	tls                           *tlsconf.Set
	httpListeners, httpsListeners listen.Listeners
	watches                       *watcher.Set
}

func (w *wiring) wireListeners(ctx context.Context) (err error) {
	cfg := w.Config
	if w.tls, err = tlsconf.New(cfg.TLS); err != nil {
		return err
	}
	w.onReload(func(next *config.Config) error { return w.tls.Reload(next.TLS) })
	if w.httpListeners, err = listen.Open(ctx, "http", cfg.Network.HTTP, cfg.UnixSockets); err != nil {
		return err
	}
	w.onClose(w.httpListeners.Close)
	if w.httpsListeners, err = listen.Open(ctx, "https", cfg.Network.HTTPS, cfg.UnixSockets); err != nil {
		return err
	}
	w.onClose(w.httpsListeners.Close)
	return nil
}

func (w *wiring) serveListeners(context.Context) error {
	w.run("http", listen.API{
		Handler: w.withUI(w.handler), HTTP: w.httpListeners, HTTPS: w.httpsListeners, TLS: w.tls.HTTPS.Server("h2", "http/1.1"),
		Settings: w.Config.HTTP, Limits: w.Config.Limits, Logger: telemetry.Named(w.Logger, "http"),
	}.Serve)
	w.run("watches", w.watches.Run) // after the API, so that they stop before it does
	return nil
}
