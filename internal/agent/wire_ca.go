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
		w.onClose(keeper.TrackExpiry())
		ca.HandleSigning(w.calls, w.store, w.tokens, w.Config)
	}
	w.leaves = ca.NewLeaves(w.source, w.tokens, w.relay, w.calls)
	w.addRoutes(httpapi.CARoutes(keeper, w.leaves))
	log := telemetry.Named(w.Logger, "connect")
	w.observers = append(w.observers, httpapi.LogMeshOff(log))
	if leaves, settings, install := w.leaves, w.Config.AutoEncrypt, w.tls.SetIssued; settings.TLS {
		w.run("auto_encrypt", func(ctx context.Context) error {
			leaves.KeepAgentCertificate(ctx, settings, install, log)
			return nil
		})
	}
	return nil
}
