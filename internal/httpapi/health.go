package httpapi

import (
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/catalog"
)

// HealthRoutes returns the routes under /v1/health.
func HealthRoutes() []Route {
	return []Route{
		readRoute("/v1/health/service/", Filtered, readHealth(catalog.Direct)),
		readRoute("/v1/health/connect/", Filtered, readHealth(catalog.ViaMesh)),
		readRoute("/v1/health/ingress/", Filtered, readHealth(catalog.ViaIngress)),
		readRoute("/v1/health/node/", Filtered, func(r *Request) (ops.Read[[]*model.Check], error) {
			node, err := r.Name("node name")
			return filterRead(r, catalog.NodeChecks(node)), err
		}),
		readRoute("/v1/health/checks/", Filtered, func(r *Request) (ops.Read[[]*model.Check], error) {
			service, err := r.Name("service name")
			return filterRead(r, catalog.ServiceChecks(service, r.nodes())), err
		}),
		readRoute("/v1/health/state/", Filtered, func(r *Request) (ops.Read[[]*model.Check], error) {
			status, err := r.Name("check state")
			return filterRead(r, catalog.ChecksIn(model.Status(status), r.nodes())), err
		}),
	}
}

func readHealth(reach catalog.Reach) func(*Request) (ops.Read[[]model.Instance], error) {
	return func(r *Request) (ops.Read[[]model.Instance], error) {
		selection, err := r.selection(reach)
		if err == nil {
			selection.PassingOnly, err = r.Bool("passing")
		}
		return filterRead(r, catalog.Instances(selection)), err
	}
}
