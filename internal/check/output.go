package check

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Clip returns output as valid UTF-8 of at most limit bytes, so that it reads
// the same on the agent, on disk and in the catalog.
func Clip(output string, limit int) string {
	output = strings.ToValidUTF8(output, string(utf8.RuneError))
	if len(output) <= limit {
		return output
	}
	for limit > 0 && !utf8.RuneStart(output[limit]) {
		limit--
	}
	return strings.Clone(output[:limit]) // the rest must not stay in memory
}

// tail is a writer that keeps the end of a program's output, where its verdict usually is.
type tail struct {
	limit int
	kept  []byte
	total int64
}

func (t *tail) Write(p []byte) (int, error) {
	t.total += int64(len(p))
	t.kept = append(t.kept, p[max(0, len(p)-t.limit):]...)
	t.kept = t.kept[max(0, len(t.kept)-t.limit):]
	return len(p), nil
}

// String says how much was dropped, if that leaves room for any output.
func (t *tail) String() string {
	notice := fmt.Sprintf("Captured the end of %d bytes\n...\n", t.total)
	if t.total <= int64(t.limit) || len(notice) >= t.limit {
		return string(t.kept)
	}
	rest := t.kept[len(notice):]
	for len(rest) > 0 && !utf8.RuneStart(rest[0]) {
		rest = rest[1:]
	}
	return notice + string(rest)
}
