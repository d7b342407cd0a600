package agent

import (
	"context"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/listen"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/telemetry"
	"github.com/legate-mesh/legate/internal/watcher"
)

func (w *wiring) wireSelf(context.Context) error {
	w.addRoutes(httpapi.SelfRoutes(httpapi.Self{
		Config: w.agent.config.Load, Profile: w.node.Profile, AddStats: w.figures().addStats, Reload: w.ReloadFiles,
	}))
	w.addRoutes(httpapi.ProfileRoutes(w.Config))
	w.addRoutes(httpapi.OwnNodeRoutes(func() model.Node { return w.node.Profile().Node }))
	w.wireTelemetry()
	return w.wireWatches()
}

func (w *wiring) wireTelemetry() {
	telemetry.TrackRuntime()
	w.onClose(w.figures().track())
	metrics := telemetry.NewReporter(w.Config.Telemetry.ReportOptions(), telemetry.Named(w.Logger, "metrics"))
	w.run("metrics", metrics.Run)
	w.onReload(func(next *config.Config) error {
		metrics.SetFilter(next.Telemetry.ReportOptions().Filter)
		return nil
	})
	w.addRoutes(httpapi.TelemetryRoutes(w.Config.NodeName, w.Logs, metrics, w.tokens))
	w.observers = append(w.observers, httpapi.Observe(telemetry.Named(w.Logger, "http")))
}

func (w *wiring) wireWatches() (err error) {
	pipe := listen.NewPipe()
	w.httpListeners = append(w.httpListeners, pipe)
	if w.watches, err = watcher.NewSet(pipe.DialContext, telemetry.Named(w.Logger, "watch")); err != nil {
		return err
	}
	w.watches.Replace(w.Config.Watches)
	w.onReload(func(next *config.Config) error {
		w.watches.Replace(next.Watches)
		return nil
	})
	return nil
}
