package filter

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/legate-mesh/legate/internal/model"
)

// parser compiles as it reads. "not" binds tightest, then "and", then "or".
type parser struct {
	scanner
	subject reflect.Type
	depth   int
	// patternSize is that of all the regular expressions so far.
	patternSize int
}

func parse(expression string, subject reflect.Type) (test, error) {
	p := &parser{scanner: scanner{text: expression}, subject: subject}
	holds, err := p.disjunction()
	if err == nil && p.rest() != "" {
		err = p.expected(`"and", "or" or the end (put a value that is not one word in quotes)`)
	}
	return holds, err
}

func (p *parser) disjunction() (test, error) { return p.series("or", true, p.conjunction) }
func (p *parser) conjunction() (test, error) { return p.series("and", false, p.term) }

// series reads terms with a keyword between them. The first that gives decisive settles the result.
func (p *parser) series(keyword string, decisive bool, read func() (test, error)) (test, error) {
	var terms []test
	for more := true; more; more = p.keyword(keyword) {
		term, err := read()
		if err != nil {
			return nil, err
		}
		terms = append(terms, term)
	}
	if len(terms) == 1 {
		return terms[0], nil
	}
	return func(v reflect.Value) bool {
		return slices.ContainsFunc(terms, func(term test) bool { return term(v) == decisive }) == decisive
	}, nil
}

func (p *parser) term() (test, error) {
	negated := false
	for p.keyword("not") {
		negated = !negated
	}
	read := p.comparison
	if p.symbol("(") {
		read = p.group
	}
	holds, err := read()
	if err != nil || !negated {
		return holds, err
	}
	return func(v reflect.Value) bool { return !holds(v) }, nil
}

func (p *parser) group() (test, error) {
	if p.depth++; p.depth > model.MaxNesting {
		return nil, fmt.Errorf("brackets nest deeper than the fixed limit of %d", model.MaxNesting)
	}
	holds, err := p.disjunction()
	if p.depth--; err == nil && !p.symbol(")") {
		err = p.expected(`")"`)
	}
	return holds, err
}

func (p *parser) comparison() (test, error) {
	selector, err := p.operand("a selector")
	if err != nil {
		return nil, err
	}
	c, reversed, err := p.operator()
	var value operand
	if err == nil && c.operator != isEmpty {
		value, err = p.operand("a value")
	}
	if err != nil {
		return nil, err
	}
	if reversed {
		selector, value = value, selector
	}
	if c.selector, c.value = selector.text, value.text; selector.path == nil {
		return nil, fmt.Errorf("%.64q stands where a selector must: write a field's name, without quotes", c.selector)
	}
	if c.operator == matches {
		if c.pattern, err = p.compilePattern(c.value); err != nil {
			return nil, err
		}
	}
	return c.follow(p.subject, selector.path)
}

// operator reads one. reversed says that its value comes first and its selector second.
func (p *parser) operator() (c comparison, reversed bool, err error) {
	switch {
	case p.symbol("=="):
		return comparison{operator: equals}, false, nil
	case p.symbol("!="):
		return comparison{operator: equals, negated: true}, false, nil
	case p.keyword("is"):
		if c = (comparison{operator: isEmpty, negated: p.keyword("not")}); !p.keyword("empty") {
			err = p.expected(`"empty"`)
		}
		return c, false, err
	}
	switch c.negated = p.keyword("not"); {
	case p.keyword("in"):
		c.operator, reversed = contains, true
	case p.keyword("contains"):
		c.operator = contains
	case p.keyword("matches"):
		c.operator = matches
	default:
		err = p.expected("==, !=, in, contains, matches or is empty")
	}
	return c, reversed, err
}
