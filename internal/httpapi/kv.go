package httpapi

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/kv"
)

// KVRoutes returns the routes of the key-value store.
func KVRoutes(store kv.Store) []Route {
	const path = "/v1/kv/"
	write := func(parse func(*Request) (model.KVOp, error)) func(*Request) error {
		return func(r *Request) error {
			op, err := parse(r)
			if err != nil {
				return err
			}
			written, err := store.Write(r.Context(), r.Caller, op)
			if err != nil {
				return err
			}
			r.Writer.Header()["X-Consul-Index"] = []string{strconv.FormatUint(written.Index, 10)}
			return r.JSON(written.OK)
		}
	}
	return []Route{
		{
			Method: http.MethodGet, Path: path, Place: ByConsistency, Access: Checked,
			Read: func(r *Request) (ops.Read[[]byte], error) { return readKV(r, store) },
			ContentType: func(r *Request) string {
				if wantsRawValue(r) {
					return textType
				}
				return jsonType
			},
		},
		{
			Method: http.MethodPut, Path: path, Place: OnLeader, Access: Checked, Serve: write(parseKVPut),
			Limit: Limit{Bytes: store.MaxValueSize, Setting: "limits.kv_max_value_size"},
		},
		{Method: http.MethodDelete, Path: path, Place: OnLeader, Access: Checked, Serve: write(parseKVDelete)},
	}
}

func wantsRawValue(r *Request) bool {
	return r.Query.Has("raw") && !r.Query.Has("recurse") && !r.Query.Has("keys")
}

func readKV(r *Request, store kv.Store) (ops.Read[[]byte], error) {
	switch {
	case r.Query.Has("keys"):
		keys := store.Keys(r.Rest, cmp.Or(r.Query.Get("separator"), r.Query.Get("seperator"))) //nolint:misspell // an old slip that Consul still takes
		if r.Rest == "" {
			return asJSON(r, keys), nil
		}
		return asJSON(r, ops.Map(keys, notEmpty)), nil
	case r.Query.Has("recurse"):
		return asJSON(r, ops.Map(store.List(r.Rest), notEmpty)), nil
	}
	key, err := r.Name("key name")
	entries := ops.Map(store.Get(key), func(e *model.KVEntry) ([]*model.KVEntry, error) {
		if e == nil {
			return nil, errNoBody
		}
		return []*model.KVEntry{e}, nil
	})
	if wantsRawValue(r) {
		return ops.Map(entries, func(found []*model.KVEntry) ([]byte, error) { return found[0].Value, nil }), err
	}
	return asJSON(r, entries), err
}

func notEmpty[T any](items []T) ([]T, error) {
	if len(items) == 0 {
		return nil, errNoBody
	}
	return items, nil
}

// verbOf returns the verb of the one query parameter among choices that is
// present, or otherwise if none is.
func verbOf(r *Request, otherwise model.Verb, choices ...verbChoice) (model.Verb, error) {
	chosen := verbChoice{verb: otherwise}
	for _, choice := range choices {
		if !r.Query.Has(choice.parameter) {
			continue
		}
		if chosen.parameter != "" {
			return "", model.Invalid("Conflicting flags: ?%s and ?%s cannot be used together", chosen.parameter, choice.parameter)
		}
		chosen = choice
	}
	return chosen.verb, nil
}

type verbChoice struct {
	parameter string
	verb      model.Verb
}

func parseKVPut(r *Request) (model.KVOp, error) {
	verb, verbErr := verbOf(r, model.VerbSet,
		verbChoice{"cas", model.VerbCAS}, verbChoice{"acquire", model.VerbLock}, verbChoice{"release", model.VerbUnlock})
	flags, flagsErr := r.Uint("flags")
	index, indexErr := r.Uint("cas")
	ttl, ttlErr := r.Duration("ttl")
	if ttlErr == nil && ttl <= 0 && r.Query.Has("ttl") {
		ttlErr = model.Invalid(`Invalid ttl: it must be positive, such as "30s"; leave it out to keep the key`)
	}
	value, valueErr := r.Body()
	return model.KVOp{
		Verb: verb, Key: r.Rest, Value: value, Flags: flags, Index: index, TTL: model.Duration(ttl),
		Session: cmp.Or(r.Query.Get("acquire"), r.Query.Get("release")),
	}, cmp.Or(verbErr, flagsErr, indexErr, ttlErr, valueErr)
}

func parseKVDelete(r *Request) (model.KVOp, error) {
	verb, verbErr := verbOf(r, model.VerbDelete, verbChoice{"cas", model.VerbDeleteCAS}, verbChoice{"recurse", model.VerbDeleteTree})
	index, indexErr := r.Uint("cas")
	return model.KVOp{Verb: verb, Key: r.Rest, Index: index}, cmp.Or(verbErr, indexErr)
}
