// Package datadir keeps an agent's files: one process at a time, in a known
// format, and with every write either whole or absent after a crash.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
)

// Dir is an open data directory. It is safe for concurrent use.
//
// Names are slash-separated and relative, such as "services/ab12". Make one
// from a user's text with [FileName].
type Dir struct {
	root string   // empty when nothing is kept
	lock *os.File // held until Close
}

// Ephemeral returns the directory of a -dev agent: every write succeeds and
// is dropped, and every read finds nothing.
func Ephemeral() *Dir { return &Dir{} }

// Open locks the directory at path, and creates it if it is missing or empty.
// One that is in use, foreign or newer is refused as it was found.
func Open(path string) (*Dir, error) {
	if path == "" {
		return nil, errors.New("no data directory is set (set -data-dir, or use -dev to keep nothing)")
	}
	root, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("data directory %q: %w", path, err)
	}
	// The first look comes before the lock, because locking creates a file.
	if _, err := recognize(root); err != nil {
		return nil, err
	}
	if err := makeDir(root); err != nil {
		return nil, unusable(root, err)
	}
	lock, err := acquireLock(root)
	if err != nil {
		return nil, err
	}
	if err := prepare(root); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &Dir{root: root, lock: lock}, nil
}

// prepare marks a new directory as ours, and clears what a crash left behind.
func prepare(root string) error {
	marked, err := recognize(root)
	if err != nil {
		return err
	}
	if !marked {
		if err := writeMarker(root); err != nil {
			return unusable(root, err)
		}
	}
	// The separator makes the walk follow a root that is a symbolic link.
	top := root + string(filepath.Separator)
	err = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && isClutter(entry.Name()) && path != top:
			return fs.SkipDir
		case !entry.IsDir() && strings.HasPrefix(entry.Name(), tempPrefix):
			return os.Remove(path)
		}
		return nil
	})
	if err != nil {
		return unusable(root, err)
	}
	return nil
}

// Close releases the directory to the next process.
func (d *Dir) Close() error {
	if !d.Durable() {
		return nil
	}
	return d.lock.Close()
}

// Durable reports whether writes are kept. It is false for [Ephemeral].
func (d *Dir) Durable() bool { return d.root != "" }

// Path returns where name is on disk, or "" if the directory is not durable.
func (d *Dir) Path(name string) string {
	if !d.Durable() {
		return ""
	}
	return filepath.Join(d.root, filepath.FromSlash(name))
}

// Subdir creates the directory name for a part that has a file format of its
// own, and returns its path.
func (d *Dir) Subdir(name string) (string, error) {
	if !d.Durable() {
		return "", fmt.Errorf("creating %q: this agent has no data directory", name)
	}
	path, err := d.resolve(name)
	if err != nil {
		return "", err
	}
	return path, makeDir(path)
}

// resolve returns the path of name, which must stay inside the directory.
func (d *Dir) resolve(name string) (string, error) {
	local, err := filepath.Localize(name)
	if err != nil {
		return "", fmt.Errorf("%q is not a name inside the data directory", name)
	}
	return filepath.Join(d.root, local), nil
}

func unusable(root string, cause error) error {
	return fmt.Errorf("data directory %q cannot be used: %w (set -data-dir to a directory that this user can write)", root, cause)
}

// Space is the size of a disk, and how much of it this user may still write, in bytes.
type Space struct{ Total, Free uint64 }

// Space measures the directory's disk. A directory that keeps nothing has no limit.
func (d *Dir) Space() (Space, error) {
	if !d.Durable() {
		return Space{math.MaxUint64, math.MaxUint64}, nil
	}
	return diskSpace(d.root)
}
