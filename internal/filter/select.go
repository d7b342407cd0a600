package filter

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
)

// follow returns the comparison's test for a value of type t, from which path leads to what is compared.
func (c comparison) follow(t reflect.Type, path []string) (test, error) {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		holds, err := c.follow(t.Elem(), path)
		zero := reflect.Zero(t.Elem()) // a block that is left out reads as an empty one
		return func(v reflect.Value) bool {
			if v.IsNil() {
				return holds(zero)
			}
			return holds(v.Elem())
		}, err
	case kind == reflect.Interface:
		return c.followDynamic(path), nil
	case len(path) == 0:
		return c.compare(t)
	case kind == reflect.Struct:
		return c.followField(t, path)
	case kind == reflect.Slice:
		// As in Consul, Checks.Status != passing holds if it does for any one check.
		holds, err := c.follow(t.Elem(), path)
		return anyElement(holds), err
	case isKeyedByText(t):
		holds, err := c.follow(t.Elem(), path[1:])
		key := reflect.ValueOf(path[0]).Convert(t.Key())
		return func(v reflect.Value) bool {
			if found := v.MapIndex(key); found.IsValid() {
				return holds(found)
			}
			return c.whenAbsent()
		}, err
	}
	return nil, fmt.Errorf("Selector %.100q is not valid: nothing lies below the part before %.64q", c.selector, path[0])
}

func (c comparison) followField(t reflect.Type, path []string) (test, error) {
	var names []string
	for _, field := range reflect.VisibleFields(t) {
		name := cmp.Or(field.Tag.Get("bexpr"), field.Name)
		if field.Anonymous || !field.IsExported() || name == "-" {
			continue
		}
		if names = append(names, name); name != path[0] {
			continue
		}
		holds, err := c.follow(field.Type, path[1:])
		return func(v reflect.Value) bool {
			found, nilEmbedded := v.FieldByIndexErr(field.Index)
			if nilEmbedded != nil {
				return c.whenAbsent()
			}
			return holds(found)
		}, err
	}
	return nil, fmt.Errorf("Selector %.100q is not valid: %.64q is none of %s", c.selector, path[0], strings.Join(names, ", "))
}

// followDynamic is for free-form config, where a value that does not suit the comparison counts as absent.
func (c comparison) followDynamic(path []string) test {
	return func(v reflect.Value) bool {
		if !v.IsNil() {
			if holds, err := c.follow(v.Elem().Type(), path); err == nil {
				return holds(v.Elem())
			}
		}
		return c.whenAbsent()
	}
}

func isKeyedByText(t reflect.Type) bool {
	return t.Kind() == reflect.Map && t.Key().Kind() == reflect.String
}

func anyElement(holds test) test {
	return func(list reflect.Value) bool {
		for i := range list.Len() {
			if holds(list.Index(i)) {
				return true
			}
		}
		return false
	}
}
