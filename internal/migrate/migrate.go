// Package migrate copies a running Consul cluster into Legate, over the HTTP
// API of both. It only reads the source. Each run starts by comparing the two
// sides, so one that was cut off is finished by the next.
package migrate

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
)

// Options describe one import.
type Options struct {
	From, To *api.Config // each with its HttpClient
	DryRun   bool        // change nothing, and report what would be done
	Force    bool        // overwrite what differs
	// Progress hears how many of a kind's pending objects have been written.
	Progress func(kind string, done, total int)
}

// Report is what came of an import.
type Report struct {
	Tallies  []Tally
	Notes    []string  // what was left alone on purpose
	Problems []Problem // what is not equal on both sides, and why
}

// Tally counts one kind of object. Under DryRun, Copied and Replaced are what would be.
type Tally struct {
	Kind      string
	Found     int
	Copied    int
	Replaced  int
	Equal     int // already, or counted so
	NotCopied int
}

// Problem is one thing that could not be copied. With no Name it is about a whole kind.
type Problem struct {
	Kind   string
	Name   string
	Reason string
}

// importer is one run.
type importer struct {
	Options
	from, to side
	own      ownToken
	report   Report
}

// step copies one kind of object, and returns the comparison to make at the end.
type step func(context.Context) (compare func(context.Context) error, err error)

// Run imports. An error means that it was cut off; the report then covers what was done.
func Run(ctx context.Context, options Options) (Report, error) {
	m := &importer{Options: options}
	err := m.run(ctx)
	return m.report, err
}

func (m *importer) run(ctx context.Context) (err error) {
	if m.from, err = connect(ctx, "the source", m.From); err != nil {
		if missed, ok := errors.AsType[*apiclient.UnreachableError](err); ok { // its cure names the destination's flags
			return fmt.Errorf("cannot reach the source at %s: %w (check -from and its scheme, and for HTTPS -from-ca-file and -from-client-cert)", missed.Address, missed.Err)
		}
		return err
	}
	if m.to, err = connect(ctx, "the destination", m.To); err != nil {
		return err
	}
	steps, err := m.aclSteps(ctx)
	if err != nil {
		return err
	}
	steps = append(steps, copying(m, m.entries()), copying(m, m.intentions()), copying(m, m.queries()),
		copying(m, m.externalNodes()), copying(m, m.externalServices()), copying(m, m.keys()))

	var comparisons []func(context.Context) error
	for _, step := range steps {
		compare, err := step(ctx)
		if err != nil {
			return err
		}
		if compare != nil && !m.DryRun {
			comparisons = append(comparisons, compare)
		}
	}
	for _, compare := range comparisons {
		if err := compare(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (m *importer) note(format string, args ...any) {
	m.report.Notes = append(m.report.Notes, fmt.Sprintf(format, args...))
}

func (m *importer) problem(kind, name string, reason error) {
	m.report.Problems = append(m.report.Problems, Problem{Kind: kind, Name: name, Reason: reasonOf(reason)})
}
