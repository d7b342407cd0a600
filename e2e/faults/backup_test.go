//go:build linux

package faults

import (
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/history"
)

func TestWhatARestoreMeansForAWrite(t *testing.T) {
	span := func(from, to int64) history.Span {
		return history.Span{Called: time.Unix(from, 0), Returned: time.Unix(to, 0)}
	}
	answered := &backup{saved: span(10, 20), restores: []history.Span{span(30, 40)}}
	unanswered := &backup{saved: span(10, 20), restores: []history.Span{{Called: time.Unix(30, 0)}}}
	for name, test := range map[string]struct {
		backup *backup
		write  history.Span
		want   fate
	}{
		"no restore":                  {nil, span(21, 22), kept},
		"before the save":             {answered, span(1, 9), kept},
		"during the save":             {answered, span(19, 21), either},
		"between the two":             {answered, span(21, 29), undone},
		"during the restore":          {answered, span(39, 41), either},
		"after the restore":           {answered, span(41, 42), kept},
		"before an unanswered one":    {unanswered, span(21, 29), either},
		"long after one, too":         {unanswered, span(90, 91), either},
		"before the save of one, too": {unanswered, span(1, 9), kept},
	} {
		if got := test.backup.fateOf(test.write); got != test.want {
			t.Errorf("%s: fate %d, want %d", name, got, test.want)
		}
	}
}
