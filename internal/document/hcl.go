package document

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/hcl/scanner"
	hclstrconv "github.com/hashicorp/hcl/hcl/strconv"
	"github.com/hashicorp/hcl/hcl/token"
)

// HeredocRule explains a faulty start of a heredoc, which is often a space that cannot be seen.
const HeredocRule = "a heredoc starts with <<WORD and nothing more on that line, not even a space"

// hclParser builds a tree from the tokens of HCL v1's scanner. That library's
// own parser recurses without a bound, and drops without a word a key that has
// no value, so it is not used.
type hclParser struct {
	scanner *scanner.Scanner
	current token.Token
	scanErr error
}

func parseHCL(text []byte) (*Node, error) {
	// The scanner ends a heredoc only at a line end.
	p := &hclParser{scanner: scanner.New(append(text[:len(text):len(text)], '\n'))}
	p.scanner.Error = func(at token.Pos, message string) {
		switch message {
		case "illegal char":
			message = illegalCharacter(text[min(at.Offset, len(text)):])
		case "invalid characters in heredoc anchor":
			message = HeredocRule
		}
		if p.scanErr == nil {
			p.scanErr = errorAt(max(at.Line, 1), "not valid HCL: %s", message)
		}
	}
	p.advance()
	root, err := p.object(token.EOF, 1, 1)
	if p.scanErr != nil {
		return nil, p.scanErr
	}
	return root, err
}

// illegalCharacter names the character that rest starts with. It is often one
// that came with text pasted from a web page, and that cannot be told by eye.
func illegalCharacter(rest []byte) string {
	switch r, _ := utf8.DecodeRune(rest); {
	case unicode.IsSpace(r):
		return fmt.Sprintf("the special space %U cannot stand here: use a plain one", r)
	case unicode.Is(unicode.Quotation_Mark, r):
		return fmt.Sprintf(`%q cannot quote a string: use the plain "`, r)
	default:
		return fmt.Sprintf("the character %q cannot stand here", r)
	}
}

// advance returns the current token and moves to the next one.
func (p *hclParser) advance() token.Token {
	previous := p.current
	for p.current = p.scanner.Scan(); p.current.Type == token.COMMENT; {
		p.current = p.scanner.Scan()
	}
	if p.scanErr != nil {
		p.current.Type = token.EOF
	}
	return previous
}

func (p *hclParser) expected(what string) error {
	var found string
	switch p.current.Type {
	case token.EOF:
		found = "the end of the text"
	case token.STRING, token.HEREDOC:
		found = "a string"
	case token.NUMBER, token.FLOAT:
		found = "a number"
	case token.IDENT:
		found = "a word without quotes"
	default:
		found = strconv.Quote(p.current.Text)
	}
	return errorAt(max(p.current.Pos.Line, 1), "not valid HCL: expected %s, found %s", what, found)
}

func (p *hclParser) object(end token.Type, line, depth int) (*Node, error) {
	if depth > MaxDepth {
		return nil, tooDeep(line)
	}
	node := &Node{Kind: Object, Line: line}
	for p.current.Type != end {
		if p.current.Type == token.EOF {
			return nil, errorAt(line, "not valid HCL: the { on this line is never closed")
		}
		field, err := p.field(depth, false)
		if err != nil {
			return nil, err
		}
		node.Fields = append(node.Fields, field)
		if p.current.Type == token.COMMA {
			p.advance()
		}
	}
	p.advance()
	return node, nil
}

// field reads `key = value`, `key { ... }` or `key label ... { ... }`.
func (p *hclParser) field(depth int, isLabel bool) (field Field, err error) {
	if !p.atKey() {
		return field, p.expected("a key")
	}
	field.Line = p.current.Pos.Line
	if depth > MaxDepth {
		return field, tooDeep(field.Line)
	}
	if field.Key, err = stringOf(p.advance()); err != nil {
		return field, err
	}
	switch {
	case p.current.Type == token.ASSIGN && !isLabel:
		p.advance()
		field.Value, err = p.value(depth)
	case p.current.Type == token.LBRACE:
		field.Value, err = p.value(depth)
	case p.atKey():
		var label Field
		label, err = p.field(depth+1, true)
		field.Value = &Node{Kind: Object, Line: field.Line, Fields: []Field{label}, labelled: true}
	default:
		err = errorAt(field.Line, "not valid HCL: expected `key = value` or `key { ... }`")
	}
	return field, err
}

func (p *hclParser) atKey() bool {
	return p.current.Type == token.IDENT || p.current.Type == token.STRING
}

func (p *hclParser) value(depth int) (*Node, error) {
	line := p.current.Pos.Line
	switch p.current.Type {
	case token.LBRACE:
		p.advance()
		return p.object(token.RBRACE, line, depth+1)
	case token.LBRACK:
		p.advance()
		return p.list(line, depth+1)
	case token.BOOL:
		return &Node{Kind: Bool, Line: line, Text: p.advance().Text}, nil
	case token.NUMBER, token.FLOAT:
		text, err := numberOf(p.advance())
		return &Node{Kind: Number, Line: line, Text: text}, err
	case token.STRING, token.HEREDOC:
		text, err := stringOf(p.advance())
		return &Node{Kind: String, Line: line, Text: text}, err
	}
	return nil, p.expected("a value")
}

func (p *hclParser) list(line, depth int) (*Node, error) {
	if depth > MaxDepth {
		return nil, tooDeep(line)
	}
	node := &Node{Kind: List, Line: line}
	for p.current.Type != token.RBRACK {
		item, err := p.value(depth)
		if err != nil {
			return nil, err
		}
		node.Items = append(node.Items, item)
		if p.current.Type != token.COMMA && p.current.Type != token.RBRACK {
			return nil, p.expected(`"," or "]"`)
		}
		for p.current.Type == token.COMMA {
			p.advance()
		}
	}
	p.advance()
	return node, nil
}

// numberOf spells an HCL number, which may be hexadecimal or octal, as JSON does.
func numberOf(t token.Token) (string, error) {
	if t.Type == token.FLOAT {
		if f, err := strconv.ParseFloat(t.Text, 64); err == nil {
			return strconv.FormatFloat(f, 'g', -1, 64), nil
		}
	} else if i, err := strconv.ParseInt(t.Text, 0, 64); err == nil {
		return strconv.FormatInt(i, 10), nil
	} else if u, err := strconv.ParseUint(t.Text, 0, 64); err == nil {
		return strconv.FormatUint(u, 10), nil
	}
	return "", errorAt(t.Pos.Line, "not valid HCL: the number is malformed or out of range")
}

func stringOf(t token.Token) (string, error) {
	switch t.Type {
	case token.STRING:
		text, err := hclstrconv.Unquote(t.Text)
		if err != nil {
			return "", errorAt(t.Pos.Line, `not valid HCL: malformed string (write a backslash as \\)`)
		}
		return text, nil
	case token.HEREDOC:
		return heredocBody(t.Text), nil
	}
	return t.Text, nil
}

// heredocBody strips the markers. With <<-, it also strips the closing
// marker's indent, if every line has it.
func heredocBody(text string) string {
	opening, rest, _ := strings.Cut(strings.TrimSuffix(text, "\n"), "\n")
	end := strings.LastIndexByte(rest, '\n') + 1
	body, closing := rest[:end], rest[end:]
	if !strings.HasPrefix(opening, "<<-") {
		return body
	}
	indent := closing[:len(closing)-len(strings.TrimLeft(closing, " \t"))]
	var unindented strings.Builder
	for line := range strings.Lines(body) {
		stripped, ok := strings.CutPrefix(line, indent)
		if !ok && line != "\n" {
			return body
		}
		unindented.WriteString(stripped)
	}
	return unindented.String()
}
