package promise

import (
	"cmp"
	"encoding"
	"reflect"
	"slices"
	"strings"
)

// StoredFields returns the path and kind of each value that an encoder stores
// for a type. A field is named by the first of the tags that it has.
func StoredFields(path string, stored reflect.Type, tags ...string) []string {
	return fieldsWithin(nil, path, stored, tags)
}

func fieldsWithin(outer []reflect.Type, path string, stored reflect.Type, tags []string) (names []string) {
	switch kind := stored.Kind(); {
	case kind == reflect.Pointer:
		return fieldsWithin(outer, path, stored.Elem(), tags)
	case encodesItself(stored), slices.Contains(outer, stored):
		return []string{path}
	case kind == reflect.Slice, kind == reflect.Array:
		return fieldsWithin(outer, path+"[]", stored.Elem(), tags)
	case kind == reflect.Map:
		return fieldsWithin(outer, path+"{}", stored.Elem(), tags)
	case kind != reflect.Struct:
		return []string{path + " " + kind.String()}
	}
	for field := range stored.Fields() {
		inner, name := path, taggedName(field, tags)
		if name == "-" || !field.IsExported() && !field.Anonymous {
			continue
		}
		if name != "" || !field.Anonymous {
			inner += "." + cmp.Or(name, field.Name)
		}
		names = append(names, fieldsWithin(append(outer, stored), inner, field.Type, tags)...)
	}
	return names
}

func encodesItself(stored reflect.Type) bool {
	return reflect.PointerTo(stored).Implements(reflect.TypeFor[encoding.BinaryMarshaler]())
}

func taggedName(field reflect.StructField, tags []string) string {
	for _, tag := range tags {
		if text, ok := field.Tag.Lookup(tag); ok {
			name, _, _ := strings.Cut(text, ",")
			return name
		}
	}
	return ""
}
