package filter

import (
	"fmt"
	"regexp"
	"regexp/syntax"

	"github.com/legate-mesh/legate/internal/model"
)

// maxPatternSize bounds a filter's regular expressions once their counted
// repeats are spelt out, which is what their memory and time grow with.
const maxPatternSize = 2 * model.MaxFilterLength

func (p *parser) compilePattern(text string) (*regexp.Regexp, error) {
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if p.patternSize += expandedSize(tree); p.patternSize > maxPatternSize {
		return nil, fmt.Errorf("the regular expressions expand past the fixed limit of %d steps: use fewer or smaller {n} repeats", maxPatternSize)
	}
	return regexp.Compile(text)
}

func expandedSize(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, part := range tree.Sub {
		size += expandedSize(part)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(tree.Min, tree.Max, 1)
	}
	return size
}
