package httpapi

import (
	"math"
	"net/http"
	"net/netip"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/query"
	"github.com/legate-mesh/legate/internal/state"
)

// QueryRoutes returns the routes of prepared queries.
func QueryRoutes(writer query.Writer, runner query.Runner) []Route {
	const list, one = "/v1/query", "/v1/query/"
	return []Route{
		readRoute(list, Filtered, func(*Request) (ops.Read[[]*model.PreparedQuery], error) { return query.List(), nil }),
		{Method: http.MethodPost, Path: list, Place: OnLeader, Access: Checked, Serve: func(r *Request) error {
			q := new(model.PreparedQuery)
			if err := r.Decode(q); err != nil {
				return err
			}
			create := writer.Create
			if r.Query.Has("import") {
				create = writer.Import
			}
			id, err := create(r.Context(), r.Caller, q)
			if err != nil {
				return err
			}
			return r.JSON(struct{ ID string }{id})
		}},
		{Method: http.MethodGet, Path: one, Place: ByConsistency, Access: Checked, Serve: func(r *Request) (err error) {
			if name, ok := strings.CutSuffix(r.Rest, "/execute"); ok {
				return executeQuery(r, runner, name)
			}
			return r.serveAsRead(readQuery)
		}},
		{Method: http.MethodPut, Path: one, Place: OnLeader, Access: Checked, Serve: func(r *Request) error {
			q := new(model.PreparedQuery)
			if err := r.Decode(q); err != nil {
				return err
			}
			return writer.Update(r.Context(), r.Caller, r.Rest, q)
		}},
		{Method: http.MethodDelete, Path: one, Place: OnLeader, Access: Checked, Serve: func(r *Request) error {
			return writer.Delete(r.Context(), r.Caller, r.Rest)
		}},
	}
}

// serveAsRead answers as Route.Read does, for a route of which only some paths are plain reads.
func (r *Request) serveAsRead(describe func(*Request) (ops.Read[[]byte], error)) error {
	read, err := describe(r)
	if err != nil {
		return err
	}
	r.read = ops.Query{Read: read, Key: r.readKey(read.Topic), Token: r.token, After: r.Index}
	return r.server.serveRead(r.Context(), r)
}

func readQuery(r *Request) (ops.Read[[]byte], error) {
	type explained struct{ Query *model.PreparedQuery }
	if name, ok := strings.CutSuffix(r.Rest, "/explain"); ok {
		return asJSON(r, ops.Map(query.Explain(name), func(q *model.PreparedQuery) (explained, error) { return explained{q}, nil })), nil
	}
	id, err := r.Name("query ID")
	if err == nil && !model.IsID(id) {
		err = model.Invalid("The query ID %.64q is not a UUID: to find a query by name, add /explain or /execute", id)
	}
	return asJSON(r, ops.Map(query.Get(id), func(q *model.PreparedQuery) ([]*model.PreparedQuery, error) {
		return []*model.PreparedQuery{q}, nil
	})), err
}

// executeQuery never blocks and shares no answer, since each has its own order.
func executeQuery(r *Request, runner query.Runner, idOrName string) error {
	options := query.Options{Near: r.Query.Get("near"), Client: clientAddress(r)}
	limit, err := r.Uint("limit")
	if err != nil {
		return err
	}
	options.Limit = int(min(limit, math.MaxInt32))
	if options.Connect, err = r.Bool("connect"); err != nil {
		return err
	}
	view, err := runner.Source.ViewOf(r.Context(), state.Want{Topic: state.QueryDefinitionsTopic})
	if err != nil {
		return err
	}
	q, err := query.Resolve(view, idOrName)
	if err != nil {
		return err
	}
	result, err := runner.Run(r.Context(), r.Caller, q, options)
	if err != nil {
		return err
	}
	r.SetIndex(max(result.Index, view.Index(state.QueryDefinitionsTopic), r.Caller.RulesIndex))
	if result.Filtered {
		r.SetFiltered()
	}
	if r.Cached {
		r.SetCache(false)
	}
	return r.JSON(struct {
		Service    string
		Nodes      []model.Instance
		DNS        api.QueryDNSOptions
		Datacenter string
		Failovers  int
	}{Service: q.Service.Service, Nodes: result.Instances, DNS: q.DNS, Datacenter: r.server.options.Config.Datacenter})
}

// clientAddress returns the address that near=_ip stands for. It only orders an answer, so it need not be trusted.
func clientAddress(r *Request) netip.Addr {
	first, _, _ := strings.Cut(r.HTTP.Header.Get("X-Forwarded-For"), ",")
	if ip, err := netip.ParseAddr(strings.TrimSpace(first)); err == nil {
		return ip.Unmap()
	}
	remote, _ := netip.ParseAddrPort(r.Source())
	return remote.Addr().Unmap()
}
