package promise

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlyARemovalBreaksThePromise(t *testing.T) {
	const list = "a\r\nc\r\n"
	for name, test := range map[string]struct {
		present, gone []string
		record        bool
		after         string
	}{
		"no change":            {present: []string{"c", "a"}, after: list},
		"an addition":          {present: []string{"a", "b", "c"}, after: list},
		"a removal":            {present: []string{"a", "b"}, gone: []string{"c"}, after: list},
		"a recorded addition":  {present: []string{"c", "b", "a"}, record: true, after: "a\nb\nc\n"},
		"recording hides none": {present: []string{"a", "b"}, gone: []string{"c"}, record: true, after: "a\nb\nc\n"},
	} {
		path := filepath.Join(t.TempDir(), "list.txt")
		if err := os.WriteFile(path, []byte(list), 0o600); err != nil {
			t.Fatal(err)
		}
		gone, err := compare(path, test.present, test.record)
		after, _ := os.ReadFile(path)
		if err != nil || !slices.Equal(gone, test.gone) || string(after) != test.after {
			t.Errorf("%s: gone %q, the list %q, error %v", name, gone, after, err)
		}
	}
	if _, err := compare(filepath.Join(t.TempDir(), "missing.txt"), []string{"a"}, false); err == nil {
		t.Error("a missing list passed")
	}
}
