package httpapi

import (
	"net/http"
	"net/http/pprof" //nolint:gosec // its routes on the default mux are never served

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/model"
)

// ProfileRoutes returns the Go profiler's routes. They need enable_debug, or
// ACLs; with ACLs they need operator:read.
func ProfileRoutes(cfg *config.Config) []Route {
	serve := func(r *Request) error {
		if !cfg.EnableDebug && !cfg.ACL.Enabled {
			return model.NotFound("Profiling is off: set enable_debug = true and restart the agent")
		}
		if err := r.Caller.Rights.Require(acl.Operator.Read("")); err != nil {
			return err
		}
		switch r.Rest {
		case "cmdline":
			return model.NotFound("The command line is not served, since flags may hold secrets")
		case "profile":
			pprof.Profile(r.Writer, r.HTTP)
		case "symbol":
			pprof.Symbol(r.Writer, r.HTTP)
		case "trace":
			pprof.Trace(r.Writer, r.HTTP)
		default:
			pprof.Index(r.Writer, r.HTTP)
		}
		return nil
	}
	return []Route{{Method: http.MethodGet, Path: "/debug/pprof/", Place: OnAgent, Access: Checked, Serve: serve}}
}
