package httpapi

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/filter"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/entries"
)

// EntryRoutes returns the routes of config entries and of what is made from them.
func EntryRoutes(writer entries.Writer, datacenter string) []Route {
	h := entryHandlers{writer, datacenter}
	return []Route{
		{Method: http.MethodPut, Path: "/v1/config", Place: OnLeader, Access: Checked, Serve: h.set},
		{Method: http.MethodGet, Path: "/v1/config/", Place: ByConsistency, Access: Filtered, Read: readEntries},
		{Method: http.MethodDelete, Path: "/v1/config/", Place: OnLeader, Access: Checked, Serve: h.delete},
		readRoute("/v1/discovery-chain/", Checked, h.chain),
		{Method: http.MethodPost, Path: "/v1/discovery-chain/", Place: ByConsistency, Access: Checked, Read: readJSON(h.chain)},
		readRoute("/v1/catalog/gateway-services/", Checked, func(r *Request) (ops.Read[[]api.GatewayService], error) {
			gateway, err := r.Name("gateway name")
			return filterRead(r, entries.GatewayServices(gateway)), err
		}),
		{Method: http.MethodPut, Path: "/v1/internal/service-virtual-ip", Place: OnLeader, Access: Checked, Serve: h.assignIPs},
	}
}

type entryHandlers struct {
	writer     entries.Writer
	datacenter string
}

func readEntries(r *Request) (ops.Read[[]byte], error) {
	kind, name, _ := strings.Cut(r.Rest, "/")
	if name == "" {
		read, err := listEntries(kind, r.Query.Get("filter"))
		return asJSON(r, read), err
	}
	read, err := entries.Get(kind, name)
	return asJSON(r, read), err
}

func listEntries(kind, expression string) (ops.Read[[]api.ConfigEntry], error) {
	read, err := entries.List(kind)
	if err != nil {
		return read, err
	}
	sample, err := api.MakeConfigEntry(kind, "")
	if err != nil {
		return read, err
	}
	keep, err := filter.CompileLike(expression, sample)
	return ops.Map(read, func(all []api.ConfigEntry) ([]api.ConfigEntry, error) { return ops.Keep(all, keep), nil }), err
}

// expectedIndex returns ?cas, or nil if it is absent.
func expectedIndex(r *Request) (*uint64, error) {
	if !r.Query.Has("cas") {
		return nil, nil
	}
	index, err := r.Uint("cas")
	return &index, err
}

func (h entryHandlers) set(r *Request) error {
	cas, err := expectedIndex(r)
	if err != nil {
		return err
	}
	var body *document.Node
	if err := r.Decode(&body); err != nil {
		return err
	}
	e, err := entry.Decode(body)
	if err != nil {
		return err
	}
	written, err := h.writer.Set(r.Context(), r.Caller, e, cas)
	if err != nil {
		return err
	}
	return r.JSON(written)
}

func (h entryHandlers) delete(r *Request) error {
	kind, name, _ := strings.Cut(r.Rest, "/")
	if name == "" {
		return model.NotFound("Must provide both a kind and name to delete")
	}
	cas, err := expectedIndex(r)
	if err != nil {
		return err
	}
	deleted, err := h.writer.Delete(r.Context(), r.Caller, kind, name, cas)
	switch {
	case err != nil:
		return err
	case cas == nil:
		return r.JSON(struct{}{})
	default:
		return r.JSON(deleted)
	}
}

type chainReply struct{ Chain *chain.Chain }

func (h entryHandlers) chain(r *Request) (ops.Read[chainReply], error) {
	service, err := r.Name("chain name")
	if err != nil {
		return ops.Read[chainReply]{}, err
	}
	var overrides chain.Overrides
	if r.HTTP.Method == http.MethodPost {
		if err := r.Decode(&overrides); err != nil {
			return ops.Read[chainReply]{}, err
		}
		r.varies += fmt.Sprintf("\x00%q", overrides)
	}
	read, err := entries.Chain(service, cmp.Or(r.Query.Get("compile-dc"), h.datacenter), overrides)
	return ops.Map(read, func(c *chain.Chain) (chainReply, error) { return chainReply{c}, nil }), err
}

func (h entryHandlers) assignIPs(r *Request) error {
	var request api.AssignServiceManualVIPsRequest
	if err := r.Decode(&request); err != nil {
		return err
	}
	reply, err := h.writer.AssignIPs(r.Context(), r.Caller, request)
	if err != nil {
		return err
	}
	return r.JSON(reply)
}
