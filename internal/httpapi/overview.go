package httpapi

import (
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/overview"
)

// OverviewRoutes returns the routes that give a page of the web UI all its data,
// so that it needs only one blocking query.
func OverviewRoutes(mapper overview.Mapper) []Route {
	const base = "/v1/internal/ui/"
	return []Route{
		readRoute(base+"mesh", Filtered, func(*Request) (ops.Read[overview.Mesh], error) { return mapper.Mesh(), nil }),
		readRoute(base+"links", Filtered, func(*Request) (ops.Read[[]overview.Node], error) { return overview.Nodes(), nil }),
		readRoute(base+"service-detail", Filtered, readByQuery(mapper.Service)),
		readRoute(base+"node-detail", Filtered, readByQuery(overview.OneNode)),
	}
}

// readByQuery takes a name from the query, because a browser rewrites a path that holds "..".
func readByQuery[T any](describe func(name string) ops.Read[T]) func(*Request) (ops.Read[T], error) {
	return func(r *Request) (ops.Read[T], error) {
		name := r.Query.Get("name")
		if name == "" {
			return ops.Read[T]{}, model.Invalid("required query parameter 'name' not set")
		}
		return describe(name), model.ValidateName("name", name)
	}
}
