package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/relay"
)

// Options is what a Server needs from its agent.
type Options struct {
	Config *config.Config
	Routes []Route
	Relay  *relay.Relay
	Reader *ops.Reader
	Tokens ops.Tokens
	// DefaultToken returns the secret for a request that has none. It may be nil.
	DefaultToken func() string
	// Raft is nil on a client.
	Raft Raft
	// HoldsReplica reports whether this client may hold topics whole. It is nil on a server.
	HoldsReplica func() bool
	// Observers hear of each finished request, before its response is complete.
	Observers []func(*Request, Result)
}

// Raft is what a server knows of its leader.
type Raft interface {
	// VerifyLeader has a majority confirm that this server leads.
	VerifyLeader(ctx context.Context) error
	// VerifyLease is VerifyLeader, but trusts a recent confirmation.
	VerifyLease(ctx context.Context) error
	// LastContact returns how long ago this server heard from a leader.
	LastContact() time.Duration
}

// Result is what came of a request.
type Result struct {
	Status  int
	Err     error
	Took    time.Duration
	Relayed bool // another agent ran the route
}

// Server is the API's http.Handler, for an agent's own listeners and for the link.
type Server struct {
	options Options
	routes  table
	origins *http.CrossOriginProtection
}

// NewServer returns the Server of options.Routes.
func NewServer(options Options) (*Server, error) {
	routes, err := newTable(options.Routes)
	if err != nil {
		return nil, err
	}
	return &Server{options: options, routes: routes, origins: http.NewCrossOriginProtection()}, nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, httpRequest *http.Request) {
	began := time.Now()
	r := &Request{HTTP: httpRequest, Writer: w, server: s}
	if r.Origin, r.Linked = relay.OriginOf(httpRequest); !r.Linked {
		r.Origin = s.options.Relay.Self()
		s.setCommonHeaders(w.Header())
	}
	if r.Route = s.route(r); r.Route == nil {
		return
	}
	err := s.admit(r)
	if err == nil {
		err = s.dispatch(r)
	}
	if err != nil {
		r.fail(err)
	} else if r.answer != nil {
		// Written from the depth of dispatch, it would double each watcher's stack: a fifth of what a change costs.
		r.write(r.answer)
	}
	for _, observe := range s.options.Observers {
		observe(r, Result{Status: cmp.Or(r.status, http.StatusOK), Err: cmp.Or(err, r.failure), Took: time.Since(began), Relayed: r.relayed})
	}
}

func (s *Server) setCommonHeaders(header http.Header) {
	cfg := s.options.Config
	for name, value := range cfg.HTTP.ResponseHeaders {
		header.Set(name, value)
	}
	policy := "allow"
	if cfg.ACL.Enabled {
		policy = cfg.ACL.DefaultPolicy
	}
	header["X-Consul-Default-Acl-Policy"] = []string{policy}
}

// route returns the request's route. If there is none it has answered.
func (s *Server) route(r *Request) *Route {
	path, method := r.HTTP.URL.Path, r.HTTP.Method
	routes := s.routes.find(path)
	if routes == nil {
		r.fail(model.NotFound("Invalid URL path: %.200q is not a recognized HTTP API endpoint", path))
		return nil
	}
	for _, route := range routes {
		if route.Method == method {
			r.Rest = path[len(route.Path):]
			return route
		}
	}
	r.Writer.Header().Set("Allow", allowed(routes))
	if method != http.MethodOptions {
		r.Text(http.StatusMethodNotAllowed, fmt.Sprintf("method %.20s not allowed: use one of %s", method, allowed(routes)))
	}
	return nil
}

// admit applies what holds for every route, and finds the request's token.
func (s *Server) admit(r *Request) error {
	var err error
	if r.Query, err = url.ParseQuery(r.HTTP.URL.RawQuery); err != nil {
		return model.Invalid("Invalid query string: %w; escape it as a URL", err)
	}
	if r.token, err = tokenOf(r); err != nil {
		return err
	}
	switch {
	case r.Linked && r.Route.Place == OnAgent:
		return model.Denied("Permission denied: %s is served only to an agent's own API, not over the link", r.Route.Path)
	case !r.Linked && r.Route.Access == NodeKey:
		return model.Denied("Permission denied: %s is served only to agents, over the link", r.Route.Path)
	case !r.Linked:
		if r.token == "" && s.options.DefaultToken != nil {
			r.token = s.options.DefaultToken()
		}
		if err := s.checkSource(r); err != nil {
			return err
		}
	}
	if r.reads = r.Route.Method == http.MethodGet || r.Route.OnlyReads != nil && r.Route.OnlyReads(r); r.reads {
		if err := r.parseReadOptions(); err != nil {
			return err
		}
	}
	return s.checkScope(r)
}

func tokenOf(r *Request) (string, error) {
	token := cmp.Or(r.Query.Get("token"), r.HTTP.Header.Get("X-Consul-Token"))
	if scheme, bearer, _ := strings.Cut(r.HTTP.Header.Get("Authorization"), " "); token == "" && strings.EqualFold(scheme, "Bearer") {
		token = bearer
	}
	r.Query.Del("token")
	if token = strings.TrimSpace(token); !httpguts.ValidHeaderFieldValue(token) {
		return "", model.Invalid("Invalid token: it holds a control character")
	}
	return token, nil
}

// checkSource applies the agent's rules on who may use its own listeners.
func (s *Server) checkSource(r *Request) error {
	cfg := &s.options.Config.HTTP
	for _, prefix := range cfg.BlockEndpoints {
		if strings.HasPrefix(r.HTTP.URL.Path, prefix) {
			return model.Denied("Endpoint is blocked by agent configuration: see http_config.block_endpoints")
		}
	}
	if r.HTTP.Method == http.MethodGet && !opensTunnel(r.Route) {
		return nil
	}
	if s.origins.Check(r.HTTP) != nil {
		return model.Denied("Permission denied: a page from another origin may not write; call the API from a program, or from this agent's own UI")
	}
	remote, err := netip.ParseAddrPort(r.HTTP.RemoteAddr)
	if err != nil || len(cfg.AllowWriteFrom) == 0 {
		return nil //nolint:nilerr // a Unix socket's caller has no address, and the file's mode decides
	}
	if !slices.ContainsFunc(cfg.AllowWriteFrom, func(p netip.Prefix) bool { return p.Contains(remote.Addr().Unmap().WithZone("")) }) {
		return model.Denied("Access is restricted: %s may not write; see http_config.allow_write_http_from", remote.Addr())
	}
	return nil
}

// checkScope refuses a request for anything but this one datacenter.
func (s *Server) checkScope(r *Request) error {
	if r.Query.Get("ns") != "" {
		return model.Invalid(`Invalid query parameter: "ns" - Namespaces are a Consul Enterprise feature: leave it out`)
	}
	if partition := r.Query.Get("partition"); partition != "" && partition != "default" {
		return model.Invalid(`Invalid query parameter: "partition" - Partitions are a Consul Enterprise feature: leave it out`)
	}
	for _, name := range []string{"peer", "sameness-group"} {
		if r.Query.Get(name) != "" {
			return model.Invalid("Invalid query parameter: %q - Legate has no cluster peering: leave it out", name)
		}
	}
	if r.Route.Place == OnAgent {
		return nil
	}
	return ops.CheckDatacenter(s.options.Config.Datacenter, r.Query.Get("dc"))
}
