package httpapi

import (
	"net/http"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/entries"
)

// IntentionRoutes returns the routes that write intentions, read them and decide by them.
func IntentionRoutes(writer entries.Writer, decider entries.Decider) []Route {
	const base = "/v1/connect/intentions"
	h := intentionHandlers{writer, decider}
	write := func(method, path string, serve func(*Request) error) Route {
		return Route{Method: method, Path: base + path, Place: OnLeader, Access: Checked, Serve: serve}
	}
	return []Route{
		readRoute(base, Filtered, func(r *Request) (ops.Read[[]*api.Intention], error) {
			return filterRead(r, entries.Intentions()), nil
		}),
		write(http.MethodPost, "", h.create),

		readRoute(base+"/", Checked, func(r *Request) (ops.Read[*api.Intention], error) { return entries.IntentionByID(r.Rest) }),
		write(http.MethodPut, "/", h.update),
		write(http.MethodDelete, "/", h.deleteByID),

		readRoute(base+"/exact", Checked, func(r *Request) (ops.Read[*api.Intention], error) {
			pair, err := intentionPair(r)
			return entries.IntentionBetween(pair), err
		}),
		write(http.MethodPut, "/exact", h.put),
		write(http.MethodDelete, "/exact", h.delete),

		readRoute(base+"/match", Checked, func(r *Request) (ops.Read[entries.Matches], error) {
			return entries.Match(api.IntentionMatchType(r.Query.Get("by")), r.Query["name"])
		}),
		readRoute(base+"/check", Checked, h.check),
		{Method: http.MethodPost, Path: "/v1/agent/connect/authorize", Place: OnAgent, Access: Checked, Serve: h.authorize},
		{Method: http.MethodGet, Path: "/v1/agent/connect/default-intention", Place: OnAgent, Access: AnyToken, Serve: h.defaultPolicy},
	}
}

type intentionHandlers struct {
	writer  entries.Writer
	decider entries.Decider
}

type intentionID struct{ ID string }

func intentionPair(r *Request) (entries.Pair, error) {
	return entries.ParsePair(r.Query.Get("source"), r.Query.Get("destination"))
}

func (h intentionHandlers) create(r *Request) error {
	var i api.Intention
	if err := r.Decode(&i); err != nil {
		return err
	}
	id, err := h.writer.CreateIntention(r.Context(), r.Caller, &i)
	if err != nil {
		return err
	}
	return r.JSON(intentionID{id})
}

func (h intentionHandlers) update(r *Request) error {
	var i api.Intention
	if err := r.Decode(&i); err != nil {
		return err
	}
	if err := h.writer.UpdateIntention(r.Context(), r.Caller, r.Rest, &i); err != nil {
		return err
	}
	return r.JSON(intentionID{r.Rest})
}

func (h intentionHandlers) deleteByID(r *Request) error {
	if err := h.writer.DeleteIntentionByID(r.Context(), r.Caller, r.Rest); err != nil {
		return err
	}
	return r.JSON(true)
}

func (h intentionHandlers) put(r *Request) error {
	pair, err := intentionPair(r)
	if err != nil {
		return err
	}
	var i api.Intention
	if err := r.Decode(&i); err != nil {
		return err
	}
	if err := h.writer.PutIntention(r.Context(), r.Caller, pair, i); err != nil {
		return err
	}
	return r.JSON(true)
}

func (h intentionHandlers) delete(r *Request) error {
	pair, err := intentionPair(r)
	if err != nil {
		return err
	}
	if err := h.writer.DeleteIntention(r.Context(), r.Caller, pair); err != nil {
		return err
	}
	return r.JSON(true)
}

func (h intentionHandlers) check(r *Request) (ops.Read[entries.Verdict], error) {
	pair, err := intentionPair(r)
	if err != nil {
		return ops.Read[entries.Verdict]{}, err
	}
	if kind := api.IntentionSourceType(r.Query.Get("source-type")); kind != "" && kind != api.IntentionSourceConsul {
		return ops.Read[entries.Verdict]{}, model.Invalid(`unsupported source-type %.80q: use "consul", or leave it out`, kind)
	}
	return h.decider.Check(pair)
}

func (h intentionHandlers) authorize(r *Request) error {
	var params api.AgentAuthorizeParams
	if err := r.Decode(&params); err != nil {
		return err
	}
	decision, err := h.decider.Authorize(r.Context(), r.Caller, params)
	if err != nil {
		return err
	}
	return r.JSON(decision)
}

func (h intentionHandlers) defaultPolicy(r *Request) error {
	return r.JSON(entries.Verdict{Allowed: h.decider.DefaultAllow})
}
