package agent

import (
	"context"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/ops/forward"
	"github.com/legate-mesh/legate/internal/telemetry"
)

func (w *wiring) wireForward(context.Context) error {
	gate := forward.NewGate(w.Config, w.local.Services)
	w.onReload(func(next *config.Config) error { gate.SetRules(next.Forward); return nil })
	ledger := &forward.Ledger{Node: w.Config.NodeName, Audit: w.audit, Logger: telemetry.Named(w.Logger, "forward")}
	service := &forward.Service{Gate: gate, Ledger: ledger}
	if w.Config.Server {
		service.Router = &forward.Router{NodeID: w.nodeID, Store: w.store, Tokens: w.tokens, Links: w.server, Gate: gate, CatchUp: w.barrier.CatchUp}
		service.Entrance = service.Router
	} else {
		service.Entrance = &forward.Uplink{Link: w.client.Link, Tracker: w.relay.Tracker}
	}
	streams := w.node.Tunnels()
	w.run("forward", func(ctx context.Context) error {
		service.Run(ctx, streams)
		return nil
	})
	w.addRoutes(httpapi.TunnelRoutes(service))
	return nil
}
