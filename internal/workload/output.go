package workload

import (
	"bytes"
	"io"
	"sync"
)

// maxLine bounds what is held back of a line that has no end yet.
const maxLine = 64 << 10

// output joins the tasks' streams, in whole lines.
type output struct {
	mu             sync.Mutex
	stdout, stderr io.Writer
}

func (o *output) writers(label string) (stdout, stderr *lineWriter) {
	prefix := "[" + label + "] "
	return &lineWriter{mu: &o.mu, to: o.stdout, prefix: prefix}, &lineWriter{mu: &o.mu, to: o.stderr, prefix: prefix}
}

// A lineWriter puts a prefix before each line of one stream. It is not safe for concurrent use.
type lineWriter struct {
	mu      *sync.Mutex
	to      io.Writer
	prefix  string
	partial []byte
}

// Write never fails: a reader that has gone away is no reason for a task to die.
func (w *lineWriter) Write(p []byte) (int, error) {
	var lines []byte
	for piece := range bytes.Lines(p) {
		if w.partial = append(w.partial, piece...); piece[len(piece)-1] == '\n' || len(w.partial) >= maxLine {
			lines = w.takeLine(lines)
		}
	}
	w.emit(lines)
	return len(p), nil
}

func (w *lineWriter) flush() {
	if len(w.partial) > 0 {
		w.emit(w.takeLine(nil))
	}
}

func (w *lineWriter) takeLine(lines []byte) []byte {
	lines = append(append(lines, w.prefix...), bytes.TrimSuffix(w.partial, []byte("\n"))...)
	w.partial = w.partial[:0]
	return append(lines, '\n')
}

func (w *lineWriter) emit(lines []byte) {
	if len(lines) > 0 {
		w.mu.Lock()
		defer w.mu.Unlock()
		_, _ = w.to.Write(lines)
	}
}
