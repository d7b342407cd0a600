// Package httpapi is Consul's HTTP API. It holds no rules and no state: a route
// turns a request into an operation, and says where that runs. An agent that
// is not the place relays the request, whole, toward the leader.
package httpapi

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
)

// Route is one method on one path. Every agent has every route, so on a client
// the handler of a route that runs on servers is never called.
type Route struct {
	Method string
	// Path matches exactly, or with a final slash as a prefix. A request's path is never cleaned.
	Path   string
	Place  Place
	Access Access

	// Serve handles the request. If it returns an error it must have written
	// nothing; after one of model.KindNotApplied it may be run again.
	Serve func(*Request) error
	// Read, in place of Serve, describes the answer, and leaves blocking, headers
	// and sharing to the server. The read may depend on the path and the query,
	// and on Request.Node and Request.Token. See readJSON.
	Read func(*Request) (ops.Read[[]byte], error)
	// ContentType gives the type of a Read's answer, if it may be other than JSON.
	ContentType func(*Request) string
	// OnlyReads, on a ByConsistency route that is not a GET, reports whether a
	// request changes nothing, so that ?stale and ?consistent apply to it.
	OnlyReads func(*Request) bool

	// Limit bounds the request's body. The zero Limit is model.MaxRequestBody.
	Limit Limit
	// Streams marks a route whose handler reads Request.HTTP.Body itself, with no limit.
	Streams bool
}

// Limit is the most bytes that a body may have, and the config key that sets it.
type Limit struct {
	Bytes   int
	Setting string
}

func (l Limit) orDefault() Limit {
	if l.Bytes == 0 {
		l.Bytes = model.MaxRequestBody
	}
	return l
}

// Place says which agent runs a route.
type Place int

// The places.
const (
	// OnAgent is the agent that got the request. Over the link the route is refused.
	OnAgent Place = iota + 1
	// OnLeader waits out an election.
	OnLeader
	// ByConsistency is the leader, or for a read that is blocking, ?stale or
	// ?cached any server, or a client whose replica can hold the read's topic.
	ByConsistency
	// OnServer is the nearest server, leader or not. The request never waits for one.
	OnServer
)

// Access is a route's decision about ACLs.
type Access int

// The decisions. All but Public refuse an unknown token.
const (
	Public   Access = iota + 1 // anyone may ask, and the token is not looked at
	Checked                    // the operation refuses a caller who lacks a permission
	Filtered                   // the operation leaves out what the caller may not see
	AnyToken                   // the route is about the caller's own token, or open to every valid one
	NodeKey                    // only over the link, for the node whose key opened it
)

// table finds routes by path.
type table struct {
	byPath map[string][]*Route
	// longest is the length of the longest prefix, which bounds a lookup's work.
	longest int
}

func newTable(routes []Route) (table, error) {
	t := table{byPath: make(map[string][]*Route)}
	for i := range routes {
		route := &routes[i]
		var fault string
		switch {
		case route.Place == 0:
			fault = "does not say where it runs"
		case route.Access == 0:
			fault = "has no decision about access"
		case (route.Serve == nil) == (route.Read == nil):
			fault = "needs one of Serve and Read"
		case slices.ContainsFunc(t.byPath[route.Path], func(r *Route) bool { return r.Method == route.Method }):
			fault = "is listed twice"
		}
		if fault != "" {
			return table{}, fmt.Errorf("route %s %s %s", route.Method, route.Path, fault)
		}
		t.byPath[route.Path] = append(t.byPath[route.Path], route)
		t.longest = max(t.longest, len(route.Path))
	}
	return t, nil
}

// find returns the routes of the longest match for path. "/" matches only itself.
func (t table) find(path string) []*Route {
	if routes := t.byPath[path]; routes != nil {
		return routes
	}
	for end := min(len(path), t.longest); ; {
		if end = strings.LastIndexByte(path[:end], '/'); end <= 0 {
			return nil
		}
		if routes := t.byPath[path[:end+1]]; routes != nil {
			return routes
		}
	}
}

// allowed lists the methods of routes, for an Allow header.
func allowed(routes []*Route) string {
	methods := []string{http.MethodOptions}
	for _, route := range routes {
		methods = append(methods, route.Method)
	}
	return strings.Join(methods, ",")
}
