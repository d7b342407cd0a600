package filter

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// scanner reads an expression's pieces from left to right, and never goes back.
type scanner struct {
	text string
	at   int
}

var (
	namePattern   = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_/]*`)
	keyPattern    = regexp.MustCompile(`^\.[a-zA-Z0-9][a-zA-Z0-9_/]*`)
	numberPattern = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?`)
)

// rest skips white space and returns what is left.
func (s *scanner) rest() string {
	rest := strings.TrimLeft(s.text[s.at:], " \t\r\n")
	s.at = len(s.text) - len(rest)
	return rest
}

// symbol consumes a bracket or a sign, if it is next.
func (s *scanner) symbol(symbol string) bool {
	found := strings.HasPrefix(s.rest(), symbol)
	if found {
		s.at += len(symbol)
	}
	return found
}

// keyword consumes a whole word, if it is next.
func (s *scanner) keyword(word string) bool {
	rest := s.rest()
	return strings.HasPrefix(rest, word) && namePattern.FindString(rest) == word && s.symbol(word)
}

// take consumes what pattern matches right here.
func (s *scanner) take(pattern *regexp.Regexp) string {
	found := pattern.FindString(s.text[s.at:])
	s.at += len(found)
	return found
}

func (s *scanner) expected(what string) error {
	if s.rest() == "" {
		return fmt.Errorf("expected %s, but the filter ends", what)
	}
	return fmt.Errorf("expected %s at byte %d, found %.20q", what, s.at+1, s.rest())
}

// operand is a value or a selector: only the operator beside it tells which.
type operand struct {
	text string
	path []string // nil if it can only be a value
}

func (s *scanner) operand(what string) (operand, error) {
	if s.atQuote() {
		text, err := s.quoted()
		return operand{text: text}, err
	}
	if number := s.take(numberPattern); number != "" {
		return operand{text: number}, nil
	}
	path := []string{s.take(namePattern)}
	if path[0] == "" {
		return operand{}, s.expected(what)
	}
	for {
		if key := s.take(keyPattern); key != "" {
			path = append(path, key[1:])
			continue
		}
		if !s.symbol("[") {
			return operand{text: strings.Join(path, "."), path: path}, nil
		}
		key, err := s.quoted()
		if err != nil {
			return operand{}, err
		}
		if !s.symbol("]") {
			return operand{}, s.expected(`"]"`)
		}
		path = append(path, key)
	}
}

func (s *scanner) atQuote() bool {
	return strings.HasPrefix(s.rest(), `"`) || strings.HasPrefix(s.rest(), "`")
}

func (s *scanner) quoted() (string, error) {
	literal, err := strconv.QuotedPrefix(s.rest())
	if err != nil || !s.atQuote() {
		return "", s.expected("a closed string (between double quotes, double each backslash)")
	}
	s.at += len(literal)
	return strconv.Unquote(literal)
}
