package datadir

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// ErrCorrupt marks a file whose content is not what was written.
var ErrCorrupt = errors.New("is damaged")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// header is a file's first line. It is text, so that the rest can be read
// with ordinary tools.
func header(content []byte) []byte {
	return fmt.Appendf(nil, "legate1 crc32c=%08x bytes=%d\n", crc32.Checksum(content, castagnoli), len(content))
}

// FileName turns any text, such as a service ID, into a name that is safe and
// distinct on every file system.
func FileName(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// Write replaces the file name with content and its checksum, as
// [ReplaceFile] does. It creates the directories on the way.
func (d *Dir) Write(name string, content []byte) error {
	file, err := d.resolve(name)
	if err != nil || !d.Durable() {
		return err
	}
	if err = makeDir(filepath.Dir(file)); err == nil {
		err = ReplaceFile(file, func(w io.Writer) error {
			_, err := w.Write(append(header(content), content...))
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("saving %s: %w", name, err)
	}
	return nil
}

// Read returns what Write stored. Its error matches [fs.ErrNotExist] or
// [ErrCorrupt] when the file is missing or damaged.
func (d *Dir) Read(name string) ([]byte, error) {
	file, err := d.resolve(name)
	if err != nil {
		return nil, err
	}
	if !d.Durable() {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	stored, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	split := bytes.IndexByte(stored, '\n') + 1
	content := stored[split:]
	if !bytes.Equal(stored[:split], header(content)) {
		return nil, fmt.Errorf("%q %w: its checksum does not match (restore it from a backup, or remove it)", file, ErrCorrupt)
	}
	return content, nil
}

// Remove deletes the file name durably. A missing file is no error.
func (d *Dir) Remove(name string) error {
	file, err := d.resolve(name)
	if err != nil || !d.Durable() {
		return err
	}
	if err := os.Remove(file); err != nil {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	return SyncDir(filepath.Dir(file))
}

// List returns the sorted names of the files in the directory dir, each with
// dir in front, ready for Read. A missing directory has none.
func (d *Dir) List(dir string) ([]string, error) {
	location, err := d.resolve(dir)
	if err != nil || !d.Durable() {
		return nil, err
	}
	entries, err := os.ReadDir(location)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() && !isClutter(name) && !strings.HasPrefix(name, tempPrefix) {
			names = append(names, path.Join(dir, name))
		}
	}
	return names, nil
}

// Save writes value to the file name as JSON.
func Save[T any](d *Dir, name string, value T) error {
	content, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("saving %s: %w", name, err)
	}
	return d.Write(name, content)
}

// Load reads what Save wrote. A missing file gives found == false and no error.
func Load[T any](d *Dir, name string) (value T, found bool, err error) {
	content, err := d.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return value, false, nil
	}
	if err != nil {
		return value, false, err
	}
	if err := json.Unmarshal(content, &value); err != nil {
		return value, false, fmt.Errorf("%q %w: %w", d.Path(name), ErrCorrupt, err)
	}
	return value, true, nil
}
