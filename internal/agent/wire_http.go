package agent

import (
	"context"

	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/ops"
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
	w.handler, err = httpapi.NewServer(options)
	return err
}
