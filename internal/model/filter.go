package model

import (
	"github.com/hashicorp/go-bexpr"
)

// maxFilterSteps bounds the parser's work. It backtracks, so each nested
// bracket multiplies its time; this allows a few levels, or a flat expression
// of MaxFilterLength, and gives up within about a tenth of a second.
const maxFilterSteps = 500_000

// ParseFilter compiles a ?filter= expression or a binding rule's selector, in
// bounded time.
func ParseFilter(expression string, options ...bexpr.Option) (*bexpr.Evaluator, error) {
	const failed = "Failed to create boolean expression evaluator"
	if len(expression) > MaxFilterLength {
		return nil, Invalid("%s: the filter is %d bytes, over the fixed limit of %d", failed, len(expression), MaxFilterLength)
	}
	evaluator, err := bexpr.CreateEvaluator(expression, append([]bexpr.Option{bexpr.WithMaxExpressions(maxFilterSteps)}, options...)...)
	if err != nil {
		return nil, Invalid("%s: %.300s (check the filter's syntax; brackets may nest only a few levels deep)", failed, err.Error())
	}
	return evaluator, nil
}
