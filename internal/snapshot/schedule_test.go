package snapshot

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// runFor runs the schedule for a span of fake time, and returns the directory's names.
func runFor(t *testing.T, s Schedule, span time.Duration) []string {
	ctx, cancel := context.WithTimeout(t.Context(), span)
	defer cancel()
	s.Run(ctx)
	entries, _ := os.ReadDir(s.Dir)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func hourly(t *testing.T) Schedule {
	return Schedule{
		Dir: filepath.Join(t.TempDir(), "backups"), Interval: time.Hour, Retain: 2, Logger: slog.New(slog.DiscardHandler),
		Take: func() (Snapshot, bool) { return Of(stateWith(8), 1), true },
	}
}

func TestAScheduleKeepsItsNewestFilesAndNobodyElses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := hourly(t)
		runFor(t, s, time.Minute)
		if err := os.WriteFile(filepath.Join(s.Dir, "legate-before-upgrade.snap"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		// Restarts that come faster than the interval neither add snapshots nor starve them.
		var names []string
		for range 8 {
			names = runFor(t, s, 25*time.Minute)
		}
		want := []string{"legate-20000101T020000.000Z.snap", "legate-20000101T030000.000Z.snap", "legate-before-upgrade.snap"}
		if !slices.Equal(names, want) {
			t.Fatalf("files = %v, want %v", names, want)
		}
		saved, _ := os.ReadFile(filepath.Join(s.Dir, names[1]))
		if read, err := Read(bytes.NewReader(saved)); err != nil || read.View.Key("key/0") == nil {
			t.Errorf("the newest file does not hold the state: %v", err)
		}
	})
}

func TestAScheduleWaitsOutAServerThatIsOutOfTouch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, back := hourly(t), time.Now().Add(90*time.Second)
		s.Take = func() (Snapshot, bool) { return Of(stateWith(), 1), !time.Now().Before(back) }
		if names, want := runFor(t, s, 30*time.Minute), []string{"legate-20000101T000130.000Z.snap"}; !slices.Equal(names, want) {
			t.Errorf("files = %v, want %v", names, want)
		}
	})
}

func TestAScheduleThatCannotSaveSaysSoOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		s := hourly(t)
		s.Logger = slog.New(slog.NewTextHandler(&log, nil))
		if err := os.WriteFile(s.Dir, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		runFor(t, s, 10*time.Minute)
		if lines := strings.Count(log.String(), "snapshot.path"); lines != 1 {
			t.Errorf("logged %d lines, want 1:\n%s", lines, &log)
		}
	})
}
