package httpapi

import (
	"maps"
	"slices"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
)

// filterRead returns read with the request's ?filter= applied to its items.
func filterRead[T any](r *Request, read ops.Read[[]T]) ops.Read[[]T] {
	expression := r.Query.Get("filter")
	if expression == "" {
		return read
	}
	return ops.Map(read, func(items []T) ([]T, error) { return filterList(expression, items) })
}

// filterList returns the items that a ?filter= expression matches. An empty one matches all.
func filterList[T any](expression string, items []T) ([]T, error) {
	return filterBy(expression, items, func(item T) T { return item })
}

// filterMap is filterList for a map's values.
func filterMap[T any](expression string, items map[string]T) (map[string]T, error) {
	keys, err := filterBy(expression, slices.Collect(maps.Keys(items)), func(key string) T { return items[key] })
	kept := make(map[string]T, len(keys))
	for _, key := range keys {
		kept[key] = items[key]
	}
	return kept, err
}

// filterBy is filterList for an expression about what shape makes of each item.
func filterBy[T, S any](expression string, items []T, shape func(T) S) ([]T, error) {
	if expression == "" {
		return items, nil
	}
	evaluator, err := model.ParseFilter(expression)
	if err != nil {
		return nil, err
	}
	kept := []T{}
	for _, item := range items {
		matches, err := evaluator.Evaluate(shape(item))
		if err != nil {
			return nil, model.Invalid("Failed to create boolean expression evaluator: %.300s (check the selector's name, and that the operator suits its type)", err.Error())
		}
		if matches {
			kept = append(kept, item)
		}
	}
	return kept, nil
}
