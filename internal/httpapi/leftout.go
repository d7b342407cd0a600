package httpapi

import (
	"net/http"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// LeftOutRoutes returns the routes of Consul's features that Legate lacks. The
// lists that clients poll are empty, and block; the rest say what to do instead.
func LeftOutRoutes() []Route {
	var routes []Route
	for _, path := range []string{"/v1/coordinate/datacenters", "/v1/coordinate/nodes", "/v1/peerings", "/v1/exported-services", "/v1/imported-services"} {
		routes = append(routes, readRoute(path, AnyToken, func(*Request) (ops.Read[[]struct{}], error) {
			return ops.Read[[]struct{}]{
				Topic: state.Topic{Kind: "nothing"},
				Fetch: func(*state.View, *ops.Rights) ([]struct{}, error) { return []struct{}{}, nil },
			}, nil
		}))
	}
	const coordinates = "Legate keeps no network coordinates; ?near puts the named node first"
	for path, reason := range map[string]string{
		"/v1/coordinate/node/":  coordinates,
		"/v1/coordinate/update": coordinates,
		"/v1/operator/keyring":  "Legate has no gossip keyring: each node has a key of its own, and `legate force-leave -prune` revokes it",
		"/v1/peering/":          "Legate has no cluster peering: join the other machines to this cluster with `legate join-token create`",
	} {
		for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete} {
			routes = append(routes, Route{Method: method, Path: path, Place: OnAgent, Access: Public, Serve: func(*Request) error {
				return model.NotFound("%s", reason)
			}})
		}
	}
	return routes
}
