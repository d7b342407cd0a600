package datadir

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// tempPrefix starts the name of a file that is still being written.
const tempPrefix = ".legate-tmp-"

// ReplaceFile gives path, which may be anywhere, the bytes that write
// produces, with mode 0600. They are on disk when it returns. If write fails
// or the machine stops, path has its old content or the new, never a part.
func ReplaceFile(path string, write func(io.Writer) error) error {
	dir := filepath.Dir(path)
	temp, err := os.CreateTemp(dir, tempPrefix)
	if err != nil {
		return err
	}
	if err = write(temp); err == nil {
		err = temp.Sync()
	}
	if closeErr := temp.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return SyncDir(dir)
}

// makeDir creates path and its parents, durably.
func makeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if parent != path {
		if err := makeDir(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(parent)
}
