package httpapi

import (
	"net/http"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops/event"
)

// EventRoutes returns the routes of user events.
func EventRoutes(ring event.Ring) []Route {
	return []Route{
		{
			Method: http.MethodPut, Path: "/v1/event/fire/", Place: OnLeader, Access: Checked,
			Limit: Limit{Bytes: model.MaxEventSize},
			Serve: func(r *Request) error {
				payload, err := r.Body()
				if err != nil {
					return err
				}
				fired, err := ring.Fire(r.Context(), r.Caller, model.Event{
					Name: r.Rest, Payload: payload,
					NodeFilter: r.Query.Get("node"), ServiceFilter: r.Query.Get("service"), TagFilter: r.Query.Get("tag"),
				})
				if err != nil {
					return err
				}
				return r.JSON(fired)
			},
		},
		{Method: http.MethodGet, Path: "/v1/event/list", Place: ByConsistency, Access: Filtered, Serve: func(r *Request) error {
			listing, err := ring.List(r.Context(), r.Caller, r.Query.Get("name"), r.Index, r.Deadline)
			if err != nil {
				return err
			}
			r.SetIndex(listing.Index)
			if listing.Filtered {
				r.SetFiltered()
			}
			return r.JSON(listing.Events)
		}},
	}
}
