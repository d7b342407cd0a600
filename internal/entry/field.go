package entry

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/consul/api"
)

// Every check here returns an error that starts with the name of a field, so
// that in, each and optional can put the path to it in front.

func in(field string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s.%w", field, err)
}

func each[T any](field string, items []T, check func(*T) error) error {
	for i := range items {
		if err := check(&items[i]); err != nil {
			return in(fmt.Sprintf("%s[%d]", field, i), err)
		}
	}
	return nil
}

func eachPointer[T any](field string, items []*T, check func(*T) error) error {
	if i := slices.Index(items, nil); i >= 0 {
		return fmt.Errorf("%s[%d] must not be null", field, i)
	}
	return each(field, items, func(item **T) error { return check(*item) })
}

func eachKey[T any](field string, items map[string]T, check func(key string, item T) error) error {
	for _, key := range slices.Sorted(maps.Keys(items)) {
		if err := check(key, items[key]); err != nil {
			return in(fmt.Sprintf("%s[%.80q]", field, key), err)
		}
	}
	return nil
}

func optional[T any](field string, value *T, check func(*T) error) error {
	if value == nil {
		return nil
	}
	return in(field, check(value))
}

// refuse returns an error with that text if wrong is true.
func refuse(wrong bool, text string) error {
	if wrong {
		return errors.New(text)
	}
	return nil
}

func required(field, value string) error {
	return refuse(strings.TrimSpace(value) == "", field+" must be set")
}

// oneOf accepts the empty value too: add required where that is wrong.
func oneOf[T ~string](field string, value T, allowed ...T) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s %.80q is unknown: use one of %q", field, value, allowed)
}

func allOf(field string, values []string, allowed ...string) error {
	for i, value := range values {
		name := fmt.Sprintf("%s[%d]", field, i)
		if err := cmp.Or(required(name, value), oneOf(name, value, allowed...)); err != nil {
			return err
		}
	}
	return nil
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

func notNegative[T int | float64 | time.Duration](field string, value T) error {
	if value < 0 {
		return fmt.Errorf("%s must not be negative, and is %v", field, value)
	}
	return nil
}

func port(field string, value, lowest int) error {
	if value < lowest || value > 65535 {
		return fmt.Errorf("%s %d is out of range: use %d to 65535", field, value, lowest)
	}
	return nil
}

// valueOf returns what p points to, or the zero value.
func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// seen finds values that a list repeats.
type seen[T comparable] map[T]bool

// again records value, and reports whether it was there already.
func (s seen[T]) again(value T) bool {
	repeated := s[value]
	s[value] = true
	return repeated
}

// serviceName accepts the name of one service, or none.
func serviceName(field, name string) error {
	return refuse(name == Wildcard, field+" must be the name of one service, not the wildcard")
}

// servicePattern accepts the name of one service, or the wildcard.
func servicePattern(field, name string) error {
	return cmp.Or(
		required(field, name),
		refuse(name != Wildcard && strings.Contains(name, Wildcard), field+": wildcard character '*' cannot be used with partial values"),
	)
}

// checkText looks at every string under v. None may hold what keys and JSON
// cannot, or name a namespace or partition that this cluster lacks.
func checkText(v reflect.Value) error {
	switch v.Kind() {
	case reflect.Pointer:
		return checkText(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			if err := checkText(v.Index(i)); err != nil {
				return in(fmt.Sprintf("[%d]", i), err)
			}
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if err := checkFieldText(v, i); err != nil {
				return err
			}
		}
	default:
	}
	return nil
}

// The structs whose Partition is somebody else's.
var foreignScopes = []reflect.Type{reflect.TypeFor[api.ServiceConsumer](), reflect.TypeFor[api.SamenessGroupMember]()}

func checkFieldText(parent reflect.Value, i int) error {
	field, value := parent.Type().Field(i), parent.Field(i)
	switch {
	case !field.IsExported():
		return nil
	case value.Kind() == reflect.Slice:
		if err := checkText(value); err != nil {
			return fmt.Errorf("%s%w", field.Name, err)
		}
		return nil
	case value.Kind() != reflect.String:
		return in(field.Name, checkText(value))
	}
	text := value.String()
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s must be UTF-8 text with no NUL byte", field.Name)
	}
	isScope := (field.Name == "Namespace" || field.Name == "Partition") && !slices.Contains(foreignScopes, parent.Type())
	if isScope && text != "" && text != api.IntentionDefaultNamespace {
		return fmt.Errorf("%s %.80q does not exist: Legate has only the default one, so leave it out", field.Name, text)
	}
	return nil
}
