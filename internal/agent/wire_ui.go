package agent

import (
	"context"
	"net/http"

	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/ops/overview"
	"github.com/legate-mesh/legate/internal/ui"
)

// wireOverview runs with the UI off too: a server answers these routes for its clients.
func (w *wiring) wireOverview(context.Context) error {
	w.addRoutes(httpapi.OverviewRoutes(overview.Mapper{DefaultAllow: w.Config.IntentionsAllowByDefault()}))
	return nil
}

func (w *wiring) withUI(api http.Handler) http.Handler { return ui.Before(api, w.Config) }
