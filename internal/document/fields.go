package document

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// structField is one settable field of a struct, or of a struct it embeds.
type structField struct {
	name  string // as a user would write it
	index []int
	id    int // distinct within the struct
}

// structFields maps each folded key, and each name as declared, to its field.
type structFields map[string]*structField

// fieldsByType is bounded by the number of struct types in the program.
var fieldsByType sync.Map

func fieldsOf(t reflect.Type) structFields {
	if cached, ok := fieldsByType.Load(t); ok {
		return cached.(structFields)
	}
	fields := structFields{}
	for id, field := range reflect.VisibleFields(t) {
		names := namesOf(field)
		if len(names) == 0 {
			continue
		}
		entry := &structField{name: names[0], index: field.Index, id: id}
		for _, name := range names {
			for _, key := range []string{name, Fold(name)} {
				// As in Go, a field hides one that is embedded more deeply.
				if other := fields[key]; other == nil || len(other.index) > len(entry.index) {
					fields[key] = entry
				}
			}
		}
	}
	fieldsByType.Store(t, fields)
	return fields
}

func namesOf(field reflect.StructField) []string {
	if !field.IsExported() || field.Anonymous && pointee(field.Type).Kind() == reflect.Struct {
		return nil
	}
	if keys, ok := field.Tag.Lookup("key"); ok {
		if keys == "-" {
			return nil
		}
		return strings.Split(keys, ",")
	}
	names := []string{field.Name}
	switch jsonName, _, _ := strings.Cut(field.Tag.Get("json"), ","); jsonName {
	case "-":
		return nil
	case "":
	default:
		names = []string{jsonName, field.Name}
	}
	if aliases := field.Tag.Get("alias"); aliases != "" {
		names = append(names, strings.Split(aliases, ",")...)
	}
	return names
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

func (f structFields) find(key string) *structField {
	if field := f[key]; field != nil {
		return field
	}
	return f[Fold(key)]
}

// nearest returns the name of the field that key may be a slip for, or "".
func (f structFields) nearest(key string) string {
	if near := Nearest(Fold(key), slices.Sorted(maps.Keys(f))); near != "" {
		return f[near].name
	}
	return ""
}

// Nearest returns the candidate that word is most likely a slip for, or "".
func Nearest(word string, candidates []string) string {
	best, bestDistance := "", min(len(word)/3, 2)+1
	for _, candidate := range candidates {
		if max(len(word)-len(candidate), len(candidate)-len(word)) >= bestDistance {
			continue
		}
		if distance := editDistance(word, candidate); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := 1; i <= len(a); i++ {
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := previous[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			row[j] = min(change, previous[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
		older, previous, row = previous, row, older
	}
	return previous[len(b)]
}
