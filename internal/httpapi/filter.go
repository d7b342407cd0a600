package httpapi

import (
	"github.com/legate-mesh/legate/internal/filter"
	"github.com/legate-mesh/legate/internal/ops"
)

// filterRead returns read with the request's ?filter= applied to its items.
func filterRead[T any](r *Request, read ops.Read[[]T]) ops.Read[[]T] {
	expression := r.Query.Get("filter")
	if expression == "" {
		return read
	}
	keep, err := filter.Compile[T](expression)
	return ops.Map(read, func(items []T) ([]T, error) {
		if err != nil {
			return nil, err
		}
		return ops.Keep(items, keep), nil
	})
}

// filterList returns the items that a ?filter= expression matches. An empty one matches all.
func filterList[T any](expression string, items []T) ([]T, error) {
	if expression == "" {
		return items, nil
	}
	keep, err := filter.Compile[T](expression)
	if err != nil {
		return nil, err
	}
	return ops.Keep(items, keep), nil
}
