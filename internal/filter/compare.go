package filter

import (
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

type operator string

const (
	equals   operator = "=="
	contains operator = "contains"
	matches  operator = "matches"
	isEmpty  operator = "is empty"
)

// comparison is one selector, operator and value.
type comparison struct {
	selector string
	operator operator
	negated  bool
	value    string
	pattern  *regexp.Regexp // the value, for matches
}

// whenAbsent is the result for a key that a map lacks: it is empty, and equals nothing.
func (c comparison) whenAbsent() bool { return (c.operator == isEmpty) != c.negated }

// compare returns the test for the selected value, of type t.
func (c comparison) compare(t reflect.Type) (test, error) {
	holds, err := c.affirm(t)
	return func(v reflect.Value) bool { return holds(v) != c.negated }, err
}

func (c comparison) affirm(t reflect.Type) (test, error) {
	isText, isList := t.Kind() == reflect.String, t.Kind() == reflect.Slice
	switch {
	case c.operator == equals:
		return c.equal(t)
	case c.operator == isEmpty && (isText || isList || t.Kind() == reflect.Map):
		return func(v reflect.Value) bool { return v.Len() == 0 }, nil
	case c.operator == matches && isText:
		return func(v reflect.Value) bool { return c.pattern.MatchString(v.String()) }, nil
	case c.operator == contains && isText:
		return func(v reflect.Value) bool { return strings.Contains(v.String(), c.value) }, nil
	case c.operator == contains && isList:
		holds, err := comparison{selector: c.selector, operator: equals, value: c.value}.follow(t.Elem(), nil)
		return anyElement(holds), err
	case c.operator == contains && isKeyedByText(t):
		key := reflect.ValueOf(c.value).Convert(t.Key())
		return func(v reflect.Value) bool { return v.MapIndex(key).IsValid() }, nil
	}
	return nil, c.unsuited(t)
}

func (c comparison) equal(t reflect.Type) (test, error) {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String:
		return func(v reflect.Value) bool { return v.String() == c.value }, nil
	case t.Kind() == reflect.Bool:
		want, err := strconv.ParseBool(c.value)
		return func(v reflect.Value) bool { return v.Bool() == want }, c.coerced(err, "true or false")
	case zero.CanInt():
		want, err := strconv.ParseInt(c.value, 10, 64)
		return func(v reflect.Value) bool { return v.Int() == want }, c.coerced(err, "a whole number")
	case zero.CanUint():
		want, err := strconv.ParseUint(c.value, 10, 64)
		return func(v reflect.Value) bool { return v.Uint() == want }, c.coerced(err, "a whole number from 0 up")
	case zero.CanFloat():
		want, err := strconv.ParseFloat(c.value, t.Bits())
		return func(v reflect.Value) bool { return v.Float() == want }, c.coerced(err, "a number")
	}
	return nil, c.unsuited(t)
}

func (c comparison) coerced(err error, want string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("Failed to coerce value %.64q for selector %.100q: it must be %s", c.value, c.selector, want)
}

func (c comparison) unsuited(t reflect.Type) error {
	cure := "use == or !="
	switch t.Kind() {
	case reflect.Slice, reflect.Map:
		cure = "use in, contains or is empty"
	case reflect.Struct:
		cure = "select one of its fields"
	}
	return fmt.Errorf("Invalid match operator %q for selector %.100q: %s", c.operator, c.selector, cure)
}
