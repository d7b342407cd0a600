package workload

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	scratchPrefix = "legate-run-"
	// scratchGrace keeps a sweep from taking a directory that its maker has yet to lock.
	scratchGrace = time.Minute
)

// scratch is the run's private directory. The zero value has none yet.
type scratch struct {
	path string
	lock *os.File // held while the run lives
}

// dir makes the directory on its first call.
func (s *scratch) dir() (string, error) {
	if s.path != "" {
		return s.path, nil
	}
	parent, err := filepath.Abs(os.TempDir())
	if err == nil {
		sweep(parent)
		s.path, err = os.MkdirTemp(parent, scratchPrefix)
	}
	if err != nil {
		return "", fmt.Errorf("making a private directory: %w (set TMPDIR to one that can be written)", err)
	}
	s.lock = tryLock(s.path)
	return s.path, nil
}

func (s *scratch) remove(log *slog.Logger) {
	if err := os.RemoveAll(s.path); err != nil {
		log.Warn("cannot remove the run's directory", "error", err)
	}
	if s.lock != nil {
		_ = s.lock.Close()
	}
}

// sweep removes the directories of runs that were killed, which may hold copies of a key.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		number, ours := strings.CutPrefix(entry.Name(), scratchPrefix)
		if !ours || !entry.IsDir() || strings.Trim(number, "0123456789") != "" {
			continue
		}
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < scratchGrace {
			continue
		}
		if lock := tryLock(filepath.Join(parent, entry.Name())); lock != nil {
			_ = os.RemoveAll(lock.Name())
			_ = lock.Close()
		}
	}
}
