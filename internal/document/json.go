package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
)

// parseJSON lets encoding/json judge the syntax, then walks the text for what
// that package does not keep: lines, order, repeated keys and exact numbers.
func parseJSON(text []byte) (*Node, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return &Node{Kind: Object, Line: 1}, nil
	}
	if !json.Valid(text) {
		return nil, jsonSyntaxError(text)
	}
	walker := jsonWalker{text: text, line: 1}
	return walker.value(0)
}

func jsonSyntaxError(text []byte) error {
	err := json.Unmarshal(text, new(json.RawMessage))
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return err
	}
	line := 1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))
	if strings.Contains(syntax.Error(), "exceeded max depth") {
		return tooDeep(line)
	}
	return errorAt(line, "not valid JSON: %w", err)
}

// jsonWalker reads text that is known to be valid JSON.
type jsonWalker struct {
	text []byte
	at   int
	line int
}

// peek skips space and separators, and returns the next byte.
func (w *jsonWalker) peek() byte {
	for ; ; w.at++ {
		switch c := w.text[w.at]; c {
		case '\n':
			w.line++
		case ' ', '\t', ',', ':':
		default:
			return c
		}
	}
}

func (w *jsonWalker) value(depth int) (*Node, error) {
	first := w.peek()
	node := &Node{Line: w.line}
	var err error
	switch first {
	case '{', '[':
		err = w.container(node, first, depth+1)
	case '"':
		node.Kind = String
		node.Text, err = w.quoted()
	case 'n':
		w.word()
	case 't', 'f':
		node.Kind, node.Text = Bool, w.word()
	default:
		node.Kind, node.Text = Number, w.word()
	}
	return node, err
}

func (w *jsonWalker) container(node *Node, open byte, depth int) (err error) {
	if depth > MaxDepth {
		return tooDeep(w.line)
	}
	node.Kind = List
	if open == '{' {
		node.Kind = Object
	}
	w.at++
	for next := w.peek(); next != '}' && next != ']'; next = w.peek() {
		field := Field{Line: w.line}
		if node.Kind == Object {
			if field.Key, err = w.quoted(); err != nil {
				return err
			}
		}
		if field.Value, err = w.value(depth); err != nil {
			return err
		}
		if node.Kind == Object {
			node.Fields = append(node.Fields, field)
		} else {
			node.Items = append(node.Items, field.Value)
		}
	}
	w.at++
	return nil
}

func (w *jsonWalker) word() string {
	rest := w.text[w.at:]
	if end := bytes.IndexAny(rest, ",]} \t\n"); end >= 0 {
		rest = rest[:end]
	}
	w.at += len(rest)
	return string(rest)
}

func (w *jsonWalker) quoted() (string, error) {
	start, escaped := w.at, false
	for w.at++; w.text[w.at] != '"'; w.at++ {
		if w.text[w.at] == '\\' {
			escaped = true
			w.at++
		}
	}
	w.at++
	if !escaped {
		return string(w.text[start+1 : w.at-1]), nil
	}
	var text string
	err := json.Unmarshal(w.text[start:w.at], &text)
	return text, err
}
