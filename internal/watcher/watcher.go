// Package watcher runs Consul's watches: a blocking query through an agent's
// public API, and a program or URL that is given each new result.
package watcher

import (
	"bytes"
	"cmp"
	"encoding/json"
	"log/slog"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/config"
)

// Result is one answer of a watch.
type Result struct {
	Index uint64
	JSON  []byte // one line, with its line end
}

// New returns the query of a valid watch. It calls handle with the first
// result, and with each that differs from the one before. Changes that happen
// while handle runs are seen together, in the next result.
func New(client *api.Client, watch config.Watch, log *slog.Logger, handle func(Result)) *apiclient.Watch[Result] {
	q := &query{client: client, watch: watch}
	var last []byte
	return &apiclient.Watch[Result]{What: describe(watch), Log: log, Fetch: q.fetch, Publish: func(result Result) {
		// An answer of events holds only those that are new.
		noEvents := watch.Type == "event" && string(result.JSON) == "[]\n"
		if last == nil || !noEvents && !bytes.Equal(result.JSON, last) {
			last = result.JSON
			handle(result)
		}
	}}
}

// describe names a watch in the log.
func describe(w config.Watch) string {
	if subject := cmp.Or(w.Key, w.Prefix, w.Service, w.ServiceID, w.Name, w.State); subject != "" {
		return w.Type + " " + subject
	}
	return w.Type
}

type query struct {
	client    *api.Client
	watch     config.Watch
	lastEvent string // its ID
}

// fetch encodes the values of Consul's client, whose JSON is what handlers written for Consul expect.
func (q *query) fetch(options *api.QueryOptions) (Result, *api.QueryMeta, error) {
	client, w := q.client, &q.watch
	options.Datacenter, options.Token, options.AllowStale, options.Filter = w.Datacenter, string(w.Token), w.Stale, w.Filter
	switch w.Type {
	case "key":
		return encode(client.KV().Get(w.Key, options))
	case "keyprefix":
		return encode(client.KV().List(w.Prefix, options))
	case "services":
		return encode(client.Catalog().Services(options))
	case "nodes":
		return encode(client.Catalog().Nodes(options))
	case "service":
		return encode(client.Health().ServiceMultipleTags(w.Service, w.Tags, w.PassingOnly, options))
	case "checks":
		if w.Service != "" {
			return encode(client.Health().Checks(w.Service, options))
		}
		return encode(client.Health().State(cmp.Or(w.State, api.HealthAny), options))
	case "event":
		return encode(q.newEvents(options))
	case "connect_roots":
		return encode(client.Agent().ConnectCARoots(options))
	case "connect_leaf":
		return encode(client.Agent().ConnectCALeaf(w.Service, options))
	case "agent_service":
		return encode(client.Agent().Service(w.ServiceID, options))
	}
	return Result{}, nil, w.ValidateQuery()
}

// newEvents returns the events after the one that the last answer ended with.
func (q *query) newEvents(options *api.QueryOptions) ([]*api.UserEvent, *api.QueryMeta, error) {
	events, meta, err := q.client.Event().List(q.watch.Name, options)
	seen := slices.IndexFunc(events, func(event *api.UserEvent) bool { return event.ID == q.lastEvent })
	if len(events) > 0 {
		q.lastEvent = events[len(events)-1].ID
	}
	return events[seen+1:], meta, err
}

func encode[T any](answer T, meta *api.QueryMeta, err error) (Result, *api.QueryMeta, error) {
	if err != nil {
		return Result{}, nil, err
	}
	encoded, err := json.Marshal(answer)
	return Result{Index: meta.LastIndex, JSON: append(encoded, '\n')}, meta, err
}
