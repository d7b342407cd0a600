package jobspec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/legate-mesh/legate/internal/document"
)

// maxFaults bounds what is reported of a file that is no job file at all.
const maxFaults = 100

// Faults is all that is wrong with a job file, by line.
type Faults []*document.Error

func (f Faults) Error() string {
	lines := make([]string, len(f))
	for i, fault := range f {
		lines[i] = fault.Error()
	}
	return strings.Join(lines, "\n")
}

// file is one job file while it is being read.
type file struct {
	name   string
	text   []byte
	values *hcl.EvalContext // var, local and the functions
	faults Faults
	// claimed has the fixed ports so far, each with what takes it. It is nil once the file has been checked.
	claimed map[int]string
}

func (f *file) faultf(line int, format string, args ...any) {
	fault := &document.Error{File: f.name, Line: line, Err: fmt.Errorf(format, args...)}
	if len(f.faults) < maxFaults && !slices.ContainsFunc(f.faults, func(old *document.Error) bool { return old.Error() == fault.Error() }) {
		f.faults = append(f.faults, fault)
	}
}

// diagnose notes HCL's errors, at line if they have no place, and reports whether there were any.
func (f *file) diagnose(line int, diagnostics hcl.Diagnostics) bool {
	for _, d := range diagnostics {
		if d.Subject != nil {
			line = d.Subject.Start.Line
		}
		if d.Severity == hcl.DiagError {
			f.faultf(line, "%s: %s", d.Summary, strings.Join(strings.Fields(d.Detail), " "))
		}
	}
	return diagnostics.HasErrors()
}

func (f *file) takeFaults() error {
	faults := f.faults
	if f.faults = nil; len(faults) == 0 {
		return nil
	}
	slices.SortStableFunc(faults, func(a, b *document.Error) int { return cmp.Compare(a.Line, b.Line) })
	return faults
}

func (f *file) where(line int) string { return fmt.Sprintf("%s:%d", f.name, line) }

// claim notes a fixed port, which count instances would each listen on.
func (f *file) claim(line, port, count int, what string) {
	switch other, taken := f.claimed[port]; {
	case f.claimed == nil || port == 0 || count == 0:
	case count > 1:
		f.faultf(line, "%s is fixed at %d, which %d instances cannot share on one machine: use a dynamic port, or count = 1", what, port, count)
	case taken:
		f.faultf(line, "%s is fixed at %d, which %s has too", what, port, other)
	default:
		f.claimed[port] = fmt.Sprintf("%s on line %d", what, line)
	}
}
