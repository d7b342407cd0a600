package agent

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/telemetry"
)

func (w *wiring) wireHTTP(context.Context) (err error) {
	w.reader = ops.NewReader(w.source, w.tokens)
	options := httpapi.Options{
		Config: w.Config, Routes: w.routes, Relay: w.relay, Reader: w.reader, Tokens: w.tokens,
		DefaultToken: w.defaultToken, HoldsReplica: w.holdsReplica, Observers: w.observers,
	}
	if w.Config.Server {
		options.Raft = w.raft
	}
	if w.handler, err = httpapi.NewServer(options); err != nil {
		return err
	}
	if w.linkRequests != nil {
		w.run("link", func(ctx context.Context) error {
			return httpapi.ServeLink(ctx, w.linkRequests, w.handler, telemetry.Quiet(telemetry.Named(w.Logger, "link"), time.Minute))
		})
	}
	return nil
}
