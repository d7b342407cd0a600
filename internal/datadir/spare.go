package datadir

import (
	"errors"
	"os"
	"path/filepath"
)

// WriteInto is Write for a full disk. It needs no new space, which another
// program might take first: it fills the file spare, in name's directory, and
// puts that in name's place. The file that it replaces becomes the next spare.
// Calls must not overlap with any other write of name or spare.
func (d *Dir) WriteInto(spare, name string, content []byte) error {
	spare, name = d.Path(spare), d.Path(name)
	if err := overwrite(spare, append(header(content), content...)); err != nil {
		return err
	}
	next := spare + ".next"
	_ = os.Remove(next) // a crash may have left it
	kept := os.Link(name, next) == nil
	if err := os.Rename(spare, name); err != nil {
		return err
	}
	// Only once this is durable may the old file be written to.
	if err := SyncDir(filepath.Dir(name)); err != nil {
		return err
	}
	if kept {
		_ = os.Rename(next, spare) // without a spare, the next call fails
	}
	return nil
}

// overwrite gives an existing file new content, in the blocks that it has.
func overwrite(path string, content []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Truncate(int64(len(content))), f.Sync(), f.Close())
}
