package agent

import (
	"context"

	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/ops/entries"
)

func (w *wiring) wireEntries(context.Context) error {
	writer := entries.Writer{Store: w.store, Log: w.log}
	decider := entries.Decider{Source: w.source, DefaultAllow: w.Config.IntentionsAllowByDefault()}
	w.addRoutes(httpapi.EntryRoutes(writer, w.Config.Datacenter))
	w.addRoutes(httpapi.IntentionRoutes(writer, decider))
	w.duties = append(w.duties, w.cluster().EntryBootstrap(w.Config.BootstrapEntries))
	return nil
}
