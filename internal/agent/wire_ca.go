package agent

import (
	"context"

	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/ops/ca"
	"github.com/legate-mesh/legate/internal/telemetry"
)

type caParts struct {
	leaves *ca.Leaves
}

func (w *wiring) wireCA(context.Context) error {
	var keeper *ca.Keeper
	if w.Config.Server {
		keeper = ca.NewKeeper(w.cluster(), w.Config.Connect)
		w.duties = append(w.duties, keeper.Duty())
		ca.HandleSigning(w.calls, w.store, w.tokens, w.Config)
	}
	w.leaves = ca.NewLeaves(w.source, w.tokens, w.relay, w.calls)
	w.addRoutes(httpapi.CARoutes(keeper, w.leaves))
	w.observers = append(w.observers, httpapi.LogMeshOff(telemetry.Named(w.Logger, "connect")))
	return nil
}
