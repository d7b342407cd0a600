package agent

import (
	"context"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/ops/entries"
	"github.com/legate-mesh/legate/internal/watch"
)

func (w *wiring) wireEntries(context.Context) error {
	writer := entries.Writer{Store: w.store, Log: w.log}
	decider := entries.Decider{Source: w.source, DefaultAllow: w.Config.IntentionsAllowByDefault()}
	w.addRoutes(httpapi.EntryRoutes(writer, w.Config.Datacenter))
	w.addRoutes(httpapi.IntentionRoutes(writer, decider))
	bootstrap := new(watch.Value[[]api.ConfigEntry])
	bootstrap.Set(w.Config.BootstrapEntries)
	w.onReload(func(cfg *config.Config) error {
		bootstrap.Set(cfg.BootstrapEntries)
		return nil
	})
	w.duties = append(w.duties, w.cluster().EntryBootstrap(bootstrap))
	return nil
}
