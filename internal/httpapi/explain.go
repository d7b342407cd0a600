package httpapi

import (
	"context"
	"net/http"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
)

// ExplainRoutes returns the route that explains a call. explain reads the API with token.
func ExplainRoutes[T any](explain func(ctx context.Context, token, source, destination string) T) []Route {
	return []Route{{Method: http.MethodGet, Path: "/v1/internal/explain", Place: OnAgent, Access: Checked, Serve: func(r *Request) error {
		source, destination := r.Query.Get("source"), r.Query.Get("destination")
		if source == "" || destination == "" {
			return model.Invalid("Missing service: set both ?source= and ?destination=")
		}
		if err := r.Caller.Rights.Require(acl.Service.Read(source), acl.Service.Read(destination)); err != nil {
			return err
		}
		return r.JSON(explain(r.Context(), r.Caller.Token, source, destination))
	}}}
}
