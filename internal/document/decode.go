package document

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// ErrUnknownKey is wrapped by the error for a key that the struct lacks.
var ErrUnknownKey = errors.New("unknown key")

// Decoder fills Go values from a tree. The zero Decoder is strict.
//
// A key matches a field when Fold makes it equal to the field's name, its json
// tag, or one of the names in its alias tag. A key tag, such as
// `key:"args,script_args"` or `key:"-"`, overrides all three.
//
// Fields that the document does not set, or sets to null, keep their values.
// A block fills a struct or a map, or adds one element to a slice. Repeated
// blocks merge, repeated lists join, and of repeated scalars the last counts.
// A time.Duration reads "10s" or nanoseconds, a []byte reads base64, a *Node
// keeps the subtree, and an empty interface gets Node.Plain. Other types may
// implement Unmarshaler, encoding.TextUnmarshaler or json.Unmarshaler; the
// last is not used for an object that fills a struct.
type Decoder struct {
	// IgnoreUnknown skips keys that match no field, instead of failing.
	IgnoreUnknown bool
	// Weak also reads a number or bool from a string, a string from a number
	// or bool, and a list from a single value.
	Weak bool
	// Append adds to slices that were filled before this call, instead of
	// replacing them. It is how several files make one configuration.
	Append bool
	// Repeated, if set, hears of each scalar that overrides one in its object.
	Repeated func(Field)
}

// Unmarshaler is a type that reads itself from a tree.
type Unmarshaler interface {
	UnmarshalDocument(node *Node, decoder Decoder) error
}

// Decode fills what target points to, strictly. See Decoder.
func Decode(node *Node, target any) error { return Decoder{}.Decode(node, target) }

// DecodeJSON parses a JSON body and decodes it strictly.
func DecodeJSON(data []byte, target any) error { return Decoder{}.DecodeJSON(data, target) }

// DecodeJSON parses a JSON body and decodes it.
func (d Decoder) DecodeJSON(data []byte, target any) error {
	root, err := ParseJSON(data)
	if err != nil {
		return err
	}
	return d.Decode(root, target)
}

// Decode fills what target points to. A nil node sets nothing.
func (d Decoder) Decode(node *Node, target any) error {
	pointer := reflect.ValueOf(target)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("document: cannot decode into %T", target)
	}
	if node == nil {
		return nil
	}
	return d.value(node, pointer.Elem())
}

var nodeType = reflect.TypeFor[*Node]()

func (d Decoder) value(node *Node, v reflect.Value) error {
	if node.Kind == Null {
		return nil
	}
	if v.Type() == nodeType {
		v.Set(reflect.ValueOf(node))
		return nil
	}
	if handled, err := d.custom(node, v); handled {
		if err != nil {
			return asError(err, node.Line)
		}
		return nil
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return d.value(node, v.Elem())
	case reflect.Interface:
		if v.NumMethod() > 0 {
			return errorAt(node.Line, "cannot be set")
		}
		v.Set(reflect.ValueOf(node.Plain()))
		return nil
	case reflect.Struct, reflect.Map:
		return d.blocks(node, v)
	case reflect.Slice:
		return d.slice(node, v)
	}
	return d.scalar(node, v)
}

// custom lets a type that can read itself do so.
func (d Decoder) custom(node *Node, v reflect.Value) (handled bool, err error) {
	if v.Type().PkgPath() == "" || !v.CanInterface() {
		return false, nil
	}
	target := v.Addr().Interface()
	if self, ok := target.(Unmarshaler); ok {
		return true, self.UnmarshalDocument(node, d)
	}
	if self, ok := target.(encoding.TextUnmarshaler); ok && node.Kind == String {
		return true, self.UnmarshalText([]byte(node.Text))
	}
	if self, ok := target.(json.Unmarshaler); ok && (v.Kind() != reflect.Struct || node.Kind < List) {
		data, err := node.MarshalJSON()
		if err == nil {
			err = self.UnmarshalJSON(data)
		}
		return true, err
	}
	return false, nil
}

// blocks fills a struct or map from an object, or from a list of them, which
// is how tools that turn HCL into JSON write a block.
func (d Decoder) blocks(node *Node, v reflect.Value) error {
	fields := node.Fields
	for _, block := range node.Elements() {
		if block.Kind != Object {
			return mismatch(node, Object)
		}
		if node.Kind == List {
			fields = append(fields, block.Fields...)
		}
	}
	if v.Kind() == reflect.Map {
		return d.mapEntries(fields, v)
	}
	return d.structFields(fields, v)
}

func (d Decoder) structFields(fields []Field, v reflect.Value) error {
	known := fieldsOf(v.Type())
	seen := map[int]bool{}
	for _, field := range fields {
		target := known.find(field.Key)
		if target == nil {
			if d.IgnoreUnknown {
				continue
			}
			return unknownKey(field, known)
		}
		if err := d.again(seen[target.id], field).value(field.Value, fieldAt(v, target.index)); err != nil {
			return under(field.Key, err)
		}
		seen[target.id] = seen[target.id] || field.Value.Kind != Null
	}
	return nil
}

// again returns the decoder for a field that may repeat an earlier one.
func (d Decoder) again(repeated bool, field Field) Decoder {
	if repeated {
		d.Append = true
		if kind := field.Value.Kind; d.Repeated != nil && kind != Null && kind < List {
			d.Repeated(field)
		}
	}
	return d
}

// fieldAt is FieldByIndex, but allocates embedded pointers on its way.
func fieldAt(v reflect.Value, index []int) reflect.Value {
	for _, i := range index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	return v
}

func unknownKey(field Field, known structFields) error {
	err := ErrUnknownKey
	if near := known.nearest(field.Key); near != "" {
		err = fmt.Errorf("%w (did you mean %q?)", err, near)
	}
	return under(field.Key, &Error{Line: field.Line, Err: err})
}

func (d Decoder) mapEntries(fields []Field, v reflect.Value) error {
	if v.Type().Key().Kind() != reflect.String {
		return fmt.Errorf("document: cannot decode into %s", v.Type())
	}
	if v.IsNil() {
		v.Set(reflect.MakeMapWithSize(v.Type(), len(fields)))
	}
	var joined map[string]*Node
	if v.Type().Elem().Kind() == reflect.Interface {
		joined = joinRepeats(fields)
	}
	seen := make(map[string]bool, len(fields))
	for _, field := range fields {
		if joined != nil {
			if seen[field.Key] {
				continue
			}
			field.Value = joined[field.Key]
		}
		key := reflect.ValueOf(field.Key).Convert(v.Type().Key())
		element := reflect.New(v.Type().Elem()).Elem()
		if earlier := v.MapIndex(key); earlier.IsValid() {
			element.Set(earlier)
		}
		if err := d.again(seen[field.Key], field).value(field.Value, element); err != nil {
			return under(field.Key, err)
		}
		v.SetMapIndex(key, element)
		seen[field.Key] = true
	}
	return nil
}

func (d Decoder) slice(node *Node, v reflect.Value) error {
	if v.Type().Elem().Kind() == reflect.Uint8 && node.Kind == String {
		return decodeBase64(node, v)
	}
	if node.Kind < List && !d.Weak {
		return mismatch(node, List)
	}
	items := node.Elements()
	if !d.Append || v.IsNil() {
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	}
	for _, item := range items {
		// A null among pointers would be a trap for every caller.
		if item.Kind == Null && v.Type().Elem().Kind() != reflect.Interface {
			continue
		}
		i := v.Len()
		v.Grow(1)
		v.SetLen(i + 1)
		v.Index(i).SetZero()
		if err := d.value(item, v.Index(i)); err != nil {
			return under("["+strconv.Itoa(i)+"]", err)
		}
	}
	return nil
}

func mismatch(node *Node, want Kind) error {
	return errorAt(node.Line, "expected %s, found %s", want, node.Kind)
}

// under puts step in front of the key path of err.
func under(step string, err error) error {
	const longestKey = 80
	if len(step) > longestKey || strings.ContainsFunc(step, func(r rune) bool { return !strconv.IsPrint(r) }) || step == "" {
		step = fmt.Sprintf("%.*q", longestKey, step)
	}
	located := asError(err, 0)
	if located.Key != "" && located.Key[0] != '[' {
		step += "."
	}
	located.Key = step + located.Key
	return located
}
