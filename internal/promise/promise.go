// Package promise lets a test hold a package to the names that it has
// published. Each list is a file under names/, with one name a line.
package promise

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// recordVariable is set by `scripts/promises names`.
const recordVariable = "PROMISES_RECORD_NAMES"

// Keep fails the test for each name of the list that is not among the present
// ones. A new name is no fault, and is promised once it has been recorded.
// Names that have moved to a stronger list count as present, and are not recorded.
func Keep(t testing.TB, list string, present []string, moved ...string) {
	t.Helper()
	path, err := listPath(list)
	if err != nil {
		t.Fatal(err)
	}
	gone, err := compare(path, present, os.Getenv(recordVariable) != "")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.DeleteFunc(gone, func(name string) bool { return slices.Contains(moved, name) }) {
		t.Errorf("%q is gone, and somebody's program may use it. Bring it back or, if no release had it, take it out of internal/promise/names/%s.txt", name, list)
	}
}

// compare returns the promised names that are gone. Recording only ever adds, so it cannot hide one.
func compare(path string, present []string, record bool) (gone []string, err error) {
	text, err := os.ReadFile(path)
	if err != nil && (!record || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}
	var promised []string
	for line := range strings.Lines(string(text)) {
		if name := strings.TrimSpace(line); name != "" {
			promised = append(promised, name)
			if !slices.Contains(present, name) {
				gone = append(gone, name)
			}
		}
	}
	if record {
		promised = slices.Compact(slices.Sorted(slices.Values(append(promised, present...))))
		err = os.WriteFile(path, []byte(strings.Join(promised, "\n")+"\n"), 0o644)
	}
	if len(promised) == 0 {
		return nil, errors.New(path + " promises nothing")
	}
	return gone, err
}

// listPath looks upward from the test's directory, since -trimpath hides this file's own.
func listPath(list string) (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, missing := os.Stat(filepath.Join(dir, "go.mod")); missing == nil {
			return filepath.Join(dir, "internal", "promise", "names", list+".txt"), nil
		}
	}
	return "", errors.Join(errors.New("the test runs outside the module"), err)
}
