// Package filter is Consul's expression language, as ?filter=, a resolver's
// subsets and a binding rule's selector use it.
//
// The go-bexpr library does not serve here: its parser takes exponential time
// in nested brackets, it no longer follows a selector through a list, as in
// Checks.Status, and it finds a misspelt selector only when it has an item.
package filter

import (
	"reflect"
	"strings"

	"github.com/legate-mesh/legate/internal/model"
)

// Compile returns the test that an expression stands for. It fails if the
// expression does not suit T, whatever the items will be. A blank one keeps all.
//
// A field is selected by its name, or by its bexpr tag, which may hide it with "-".
func Compile[T any](expression string) (func(T) bool, error) {
	return compile[T](expression, reflect.TypeFor[T]())
}

// CompileLike is Compile for an interface whose items all have the dynamic type of sample.
func CompileLike[T any](expression string, sample T) (func(T) bool, error) {
	return compile[T](expression, reflect.TypeOf(sample))
}

func compile[T any](expression string, subject reflect.Type) (func(T) bool, error) {
	const failed = "Failed to create boolean expression evaluator"
	if len(expression) > model.MaxFilterLength {
		return nil, model.Invalid("%s: the filter is %d bytes, over the fixed limit of %d", failed, len(expression), model.MaxFilterLength)
	}
	if strings.TrimSpace(expression) == "" {
		return func(T) bool { return true }, nil
	}
	holds, err := parse(expression, subject)
	if err != nil {
		return nil, model.Invalid("%s: %.400s", failed, err.Error())
	}
	return func(item T) bool { return holds(reflect.ValueOf(item)) }, nil
}

// test reports whether an expression holds for a value of the type that it was compiled for.
type test func(reflect.Value) bool
