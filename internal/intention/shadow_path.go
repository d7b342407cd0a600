package intention

import (
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

// maxPieces bounds the pieces of one pattern.
const maxPieces = 64

// piece is some of the paths that a permission matches: those that start with text, and go on as rest says.
type piece struct {
	text string
	rest rest
}

type rest int

const (
	nothing rest = iota
	anything
	unknown // some endings and not others
)

// piecesOf returns pieces that together hold every path of match.
func piecesOf(match *api.IntentionHTTPPermission) []piece {
	switch {
	case match.PathExact != "":
		return []piece{{match.PathExact, nothing}}
	case match.PathPrefix != "":
		return []piece{{match.PathPrefix, anything}}
	case match.PathRegex == "":
		return []piece{{"/", anything}}
	}
	pattern, err := syntax.Parse(match.PathRegex, syntax.Perl)
	if err != nil {
		return []piece{{"/", unknown}}
	}
	pieces := spell(unanchored(pattern))
	for i, p := range pieces {
		if p.text == "" && p.rest != nothing {
			pieces[i].text = "/" // as every path starts
		}
	}
	return pieces
}

// unanchored drops a leading ^ and a final $, since a pattern must match the whole path anyway.
func unanchored(pattern *syntax.Regexp) *syntax.Regexp {
	if pattern.Op != syntax.OpConcat {
		return pattern
	}
	parts := pattern.Sub
	if parts[0].Op == syntax.OpBeginText {
		parts = parts[1:]
	}
	if parts[len(parts)-1].Op == syntax.OpEndText {
		parts = parts[:len(parts)-1]
	}
	return &syntax.Regexp{Op: syntax.OpConcat, Sub: parts}
}

// spell writes out a pattern's literals and choices, as far as it has no more than maxPieces.
func spell(pattern *syntax.Regexp) (pieces []piece) {
	switch pattern.Op {
	case syntax.OpEmptyMatch:
		return []piece{{}}
	case syntax.OpLiteral:
		if pattern.Flags&syntax.FoldCase == 0 {
			return []piece{{text: string(pattern.Rune)}}
		}
	case syntax.OpCapture:
		return spell(pattern.Sub[0])
	case syntax.OpStar:
		if op := pattern.Sub[0].Op; op == syntax.OpAnyChar || op == syntax.OpAnyCharNotNL {
			return []piece{{rest: anything}}
		}
	case syntax.OpQuest:
		pieces = append(spell(pattern.Sub[0]), piece{})
	case syntax.OpCharClass:
		for span := range slices.Chunk(pattern.Rune, 2) {
			for r := span[0]; r <= span[1] && len(pieces) <= maxPieces; r++ {
				pieces = append(pieces, piece{text: string(r)})
			}
		}
	case syntax.OpAlternate:
		for _, choice := range pattern.Sub {
			pieces = append(pieces, spell(choice)...)
		}
	case syntax.OpConcat:
		pieces = []piece{{}}
		for _, part := range pattern.Sub {
			if pieces = join(pieces, spell(part)); len(pieces) > maxPieces {
				break
			}
		}
	}
	if len(pieces) == 0 || len(pieces) > maxPieces {
		return []piece{{rest: unknown}}
	}
	return pieces
}

func join(starts, ends []piece) (joined []piece) {
	for _, start := range starts {
		if start.rest != nothing {
			joined = append(joined, piece{start.text, unknown})
			continue
		}
		for _, end := range ends {
			joined = append(joined, piece{start.text + end.text, end.rest})
		}
	}
	return joined
}

// pathCover is the paths that a deny surely matches.
type pathCover struct {
	test     textTest // of one path
	pattern  string
	prefixes []string // under which it matches all
}

func newPathCover(match *api.IntentionHTTPPermission) pathCover {
	cover := pathCover{test: newPermission(&api.IntentionPermission{HTTP: match}).path, pattern: match.PathRegex}
	if strings.TrimSuffix(strings.TrimPrefix(match.PathRegex, "^"), "$") == ".+" {
		cover.prefixes = []string{"/"} // no path is empty
	}
	for _, p := range piecesOf(match) {
		if p.rest == anything {
			cover.prefixes = append(cover.prefixes, p.text)
		}
	}
	return cover
}

// covers reports whether all of a piece is matched. The piece comes from pattern, if from any.
func (c pathCover) covers(p piece, pattern string) bool {
	switch {
	case c.test == nil, pattern != "" && pattern == c.pattern:
		return true
	case p.rest == nothing:
		return !strings.HasPrefix(p.text, "/") || c.test(p.text)
	}
	return slices.ContainsFunc(c.prefixes, func(prefix string) bool { return strings.HasPrefix(p.text, prefix) })
}
