package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Format is the version of the layout that this build reads and writes.
const Format = 1

// These names and this text are part of the format.
const (
	markerFile = "legate-format"
	markerText = "legate data directory, format %d"
	lockFile   = "legate.lock"
)

// The reasons for which [Open] refuses a directory.
var (
	ErrInUse   = errors.New("is in use")
	ErrForeign = errors.New("is not Legate's")
	ErrNewer   = errors.New("was written by a newer Legate")
)

// consulEntries are at the top of a Consul agent's data directory.
var consulEntries = []string{"serf", "checkpoint-signature", "node-id", "raft"}

// recognize reports whether root carries our marker, and fails if it holds
// anything that this build must not touch. It only reads.
func recognize(root string) (marked bool, err error) {
	entries, err := os.ReadDir(root)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, unusable(root, err)
	}
	var strangers []string
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == markerFile:
			return true, checkMarker(root)
		case name != lockFile && !isClutter(name) && !strings.HasPrefix(name, tempPrefix):
			strangers = append(strangers, name)
		}
	}
	switch {
	case len(strangers) == 0:
		return false, nil
	case slices.ContainsFunc(strangers, func(name string) bool { return slices.Contains(consulEntries, name) }):
		return false, fmt.Errorf("data directory %q %w: it looks like Consul's, which Legate cannot read "+
			"(set -data-dir to an empty directory, and copy the data over from the running Consul with `legate import`)",
			root, ErrForeign)
	}
	return false, fmt.Errorf("data directory %q %w: it holds other files, such as %q (set -data-dir to an empty directory)",
		root, ErrForeign, strangers[0])
}

// isClutter reports whether a file system or a file manager puts name into a
// directory that its owner thinks of as empty.
func isClutter(name string) bool {
	switch name {
	case "lost+found", ".DS_Store", ".fseventsd", ".Spotlight-V100", ".Trashes", ".snapshot", ".zfs",
		".keep", ".gitkeep", "desktop.ini", "Thumbs.db", "System Volume Information", "$RECYCLE.BIN":
		return true
	}
	return false
}

func checkMarker(root string) error {
	path := filepath.Join(root, markerFile)
	text, err := readLine(path)
	if err != nil {
		return unusable(root, err)
	}
	var format int
	if _, err := fmt.Sscanf(text, markerText, &format); err != nil || format < 1 {
		return fmt.Errorf("%q %w (restore the data directory from a backup, or set -data-dir to an empty one)", path, ErrCorrupt)
	}
	if format > Format {
		return fmt.Errorf("data directory %q %w: it has format %d, and this build reads up to %d "+
			"(run the newer Legate, or set -data-dir to an empty directory)", root, ErrNewer, format, Format)
	}
	return nil
}

func writeMarker(root string) error {
	return writeLine(filepath.Join(root, markerFile), fmt.Sprintf(markerText, Format))
}

// readLine reads a short text file that a person may have saved with an editor.
func readLine(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, 256))
	return strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")), err
}

func writeLine(path, text string) error {
	return ReplaceFile(path, func(w io.Writer) error {
		_, err := io.WriteString(w, text+"\n")
		return err
	})
}
