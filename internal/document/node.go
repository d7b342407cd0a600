package document

import (
	"encoding/json"
	"strconv"
	"strings"
)

// Kind is the type of a Node.
type Kind uint8

// The kinds of node.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Object
)

// String names the kind as an error message would.
func (k Kind) String() string {
	return [...]string{"null", "true or false", "a number", "a string", "a list", "an object"}[k]
}

// Node is one value of a document. The HCL block `a "b" { c = 1 }` reads as
// the JSON {"a": {"b": {"c": 1}}} does.
type Node struct {
	Kind   Kind
	Line   int
	Text   string  // a String's value; a Number or Bool as JSON spells it
	Items  []*Node // of a List
	Fields []Field // of an Object, in order, with repeated keys kept

	labelled bool // made from a block's label, not from braces
}

// Field is one key of an object.
type Field struct {
	Key   string
	Line  int
	Value *Node
}

// Fold returns the form in which keys are compared, so that "ServiceID",
// "serviceid" and "service_id" are one key.
func Fold(key string) string {
	return strings.ToLower(strings.ReplaceAll(key, "_", ""))
}

// Get follows keys, compared by Fold, down through objects. It returns the
// last value that the path leads to, or nil. n may be nil.
func (n *Node) Get(path ...string) *Node {
	if n == nil || len(path) == 0 {
		return n
	}
	var found *Node
	key := Fold(path[0])
	for _, block := range n.Elements() {
		for _, field := range block.Fields {
			if Fold(field.Key) != key {
				continue
			}
			if value := field.Value.Get(path[1:]...); value != nil {
				found = value
			}
		}
	}
	return found
}

// Elements returns a list's items, nothing for null or a nil node, and any
// other node alone. HCL writes a list of objects as one block at a time.
func (n *Node) Elements() []*Node {
	switch {
	case n == nil || n.Kind == Null:
		return nil
	case n.Kind == List:
		return n.Items
	}
	return []*Node{n}
}

// Plain returns the node as maps, slices, strings, bools, int64 and float64,
// for settings that are stored without being understood. Repeated blocks
// become a list, or one object if they have labels.
func (n *Node) Plain() any {
	switch n.Kind {
	case Bool:
		return n.Text == "true"
	case String:
		return n.Text
	case Number:
		return plainNumber(n.Text)
	case List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.Plain()
		}
		return items
	case Object:
		values := make(map[string]any, len(n.Fields))
		for key, value := range joinRepeats(n.Fields) {
			values[key] = value.Plain()
		}
		return values
	}
	return nil
}

func plainNumber(text string) any {
	if i, err := strconv.ParseInt(text, 10, 64); err == nil {
		return i
	}
	if u, err := strconv.ParseUint(text, 10, 64); err == nil {
		return u
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		return f
	}
	return json.Number(text)
}

// joinRepeats returns one node for each distinct key.
func joinRepeats(fields []Field) map[string]*Node {
	repeats := make(map[string][]*Node, len(fields))
	for _, field := range fields {
		repeats[field.Key] = append(repeats[field.Key], field.Value)
	}
	joined := make(map[string]*Node, len(repeats))
	for key, values := range repeats {
		last := values[len(values)-1]
		switch {
		case len(values) == 1 || last.Kind < List:
			joined[key] = last
		case last.labelled:
			joined[key] = &Node{Kind: Object}
			for _, value := range values {
				joined[key].Fields = append(joined[key].Fields, value.Fields...)
			}
		default:
			joined[key] = &Node{Kind: List}
			for _, value := range values {
				joined[key].Items = append(joined[key].Items, value.Elements()...)
			}
		}
	}
	return joined
}

// MarshalJSON implements json.Marshaler, with repeated keys joined as by Plain.
func (n *Node) MarshalJSON() ([]byte, error) { return json.Marshal(n.Plain()) }
