package httpapi

import (
	"maps"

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
	if expression == "" {
		return items, nil
	}
	matches, failure, err := matcher[T](expression)
	if err != nil {
		return nil, err
	}
	kept := ops.Keep(items, matches)
	return kept, *failure
}

// filterMap is filterList for a map's values. It changes the map.
func filterMap[T any](expression string, items map[string]T) (map[string]T, error) {
	if expression == "" {
		return items, nil
	}
	matches, failure, err := matcher[T](expression)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(items, func(_ string, item T) bool { return !matches(item) })
	return items, *failure
}

// matcher compiles expression. failure is set once it could not be evaluated on an item.
func matcher[T any](expression string) (matches func(T) bool, failure *error, err error) {
	evaluator, err := model.ParseFilter(expression)
	if err != nil {
		return nil, nil, err
	}
	failure = new(error)
	return func(item T) bool {
		if *failure != nil {
			return false
		}
		ok, err := evaluator.Evaluate(item)
		if err != nil {
			*failure = model.Invalid("Failed to create boolean expression evaluator: %.300s (check the selector's name, and that the operator suits its type)", err.Error())
		}
		return ok
	}, failure, nil
}
