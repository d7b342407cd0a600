package snapshot

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// A scheduled snapshot is named for its time in UTC, so that names sort by age.
const (
	namePrefix = "legate-"
	nameTime   = "20060102T150405.000Z"
	nameSuffix = ".snap"

	retryAfter = 10 * time.Second
)

// Schedule saves snapshots to a directory at an interval.
type Schedule struct {
	Dir      string
	Interval time.Duration
	Retain   int // how many to keep; 0 keeps all
	// Take returns the present state, or false if that may be out of date.
	Take   func() (Snapshot, bool)
	Logger *slog.Logger
}

// Run saves snapshots until ctx ends. It counts from the newest one in the
// directory, so that a server which restarts often still saves.
func (s Schedule) Run(ctx context.Context) {
	var wait time.Duration
	if saved, _ := s.list(); len(saved) > 0 {
		wait = s.Interval - min(max(time.Since(saved[len(saved)-1]), 0), s.Interval)
	}
	var trouble telemetry.Trouble
	for retry.Sleep(ctx, wait) {
		current, ok := s.Take()
		if !ok {
			wait = min(s.Interval, time.Second)
			continue
		}
		err := s.save(current)
		if wait = s.Interval; err != nil {
			wait = min(s.Interval, retryAfter)
		}
		// The path of a temporary file would make each failure look new.
		if trouble.Changed(cause(err)) && err != nil {
			s.Logger.Error("could not save a scheduled snapshot; check snapshot.path", "error", err)
		}
	}
}

func cause(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// save deletes no old snapshot before the new one is on the disk.
func (s Schedule) save(current Snapshot) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	path := s.path(current.Created)
	if err := datadir.ReplaceFile(path, current.Write); err != nil {
		return err
	}
	s.Logger.Debug("saved a scheduled snapshot", "path", path, "index", current.Index)
	saved, err := s.list()
	if err != nil || s.Retain == 0 {
		return err
	}
	for _, at := range saved[:max(len(saved)-s.Retain, 0)] {
		if old := s.path(at); old != path { // the clock may have gone back
			err = errors.Join(err, os.Remove(old))
		}
	}
	return err
}

func (s Schedule) path(at time.Time) string {
	return filepath.Join(s.Dir, namePrefix+at.UTC().Format(nameTime)+nameSuffix)
}

// list returns the times of the scheduled snapshots, oldest first. Any other
// file in the directory is not ours to delete.
func (s Schedule) list() ([]time.Time, error) {
	entries, err := os.ReadDir(s.Dir)
	var times []time.Time
	for _, entry := range entries {
		stamp := strings.TrimSuffix(strings.TrimPrefix(entry.Name(), namePrefix), nameSuffix)
		if at, err := time.Parse(nameTime, stamp); err == nil && filepath.Base(s.path(at)) == entry.Name() {
			times = append(times, at)
		}
	}
	return times, err
}
