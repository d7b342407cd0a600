package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *Dir {
	t.Helper()
	d, err := Open(path)
	must(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func populate(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return root
}

// fingerprint describes everything under root, so that any change shows.
func fingerprint(t *testing.T, root string) map[string]string {
	t.Helper()
	seen := map[string]string{}
	must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			seen[path] = fmt.Sprint(info.Mode(), info.Size(), info.ModTime())
		}
		return err
	}))
	return seen
}

func TestRefusedDirectoryIsUntouched(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  error
		words string
	}{
		"Consul":         {map[string]string{"node-id": "x", "serf/local.snapshot": "", "raft/raft.db": ""}, ErrForeign, "Consul's"},
		"unrelated":      {map[string]string{"thesis.tex": "x"}, ErrForeign, "thesis.tex"},
		"newer":          {map[string]string{markerFile: "legate data directory, format 2\n"}, ErrNewer, "format 2"},
		"damaged marker": {map[string]string{markerFile: "\x00\x00"}, ErrCorrupt, "backup"},
	} {
		t.Run(name, func(t *testing.T) {
			root := populate(t, c.files)
			before := fingerprint(t, root)
			_, err := Open(root)
			if !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.words) || !strings.Contains(err.Error(), "-data-dir") {
				t.Errorf("Open = %v, want %q with %q and the next step", err, c.want, c.words)
			}
			if after := fingerprint(t, root); !maps.Equal(before, after) {
				t.Errorf("the directory changed from %v to %v", before, after)
			}
		})
	}
}

func TestOneProcessAtATime(t *testing.T) {
	root := filepath.Join(t.TempDir(), "not", "yet")
	first := open(t, root)
	before := fingerprint(t, root)
	_, err := Open(root)
	if !errors.Is(err, ErrInUse) || !strings.Contains(err.Error(), fmt.Sprint("process ", os.Getpid())) {
		t.Errorf("second Open = %v, want it in use by this process", err)
	}
	if !maps.Equal(before, fingerprint(t, root)) {
		t.Error("the refused Open changed the directory")
	}
	must(t, first.Close())
	open(t, root)
}

func TestFreshVolumeAndCrashedFirstStartCountAsEmpty(t *testing.T) {
	root := populate(t, map[string]string{"lost+found/1": "", ".DS_Store": "", lockFile: "12", tempPrefix + "1": "legate da"})
	open(t, root)
	if _, err := os.Stat(filepath.Join(root, tempPrefix+"1")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the half-written file is still there: %v", err)
	}
}

func TestFilesSurviveAReopen(t *testing.T) {
	root := t.TempDir()
	d := open(t, root)
	kept, removed := "services/"+FileName("../a"), "services/"+FileName("../A")
	must(t, Save(d, kept, []int{1}))
	must(t, Save(d, kept, []int{2}))
	must(t, d.Write(removed, nil))
	must(t, d.Remove(removed))
	must(t, d.Remove(removed))
	must(t, d.Close())

	d = open(t, root)
	if names, err := d.List("services"); err != nil || !slices.Equal(names, []string{kept}) {
		t.Errorf("List = %v, %v; want only %s", names, err, kept)
	}
	if got, found, err := Load[[]int](d, kept); err != nil || !found || !slices.Equal(got, []int{2}) {
		t.Errorf("Load = %v, %v, %v; want [2]", got, found, err)
	}
	if _, found, err := Load[int](d, removed); found || err != nil {
		t.Errorf("Load of a removed file = %v, %v", found, err)
	}
	info, err := os.Stat(d.Path(kept))
	must(t, err)
	if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("mode = %v, want 0600", info.Mode())
	}
	if err := d.Write("../escape", nil); err == nil {
		t.Error("a name outside the directory was written")
	}
}

func TestEveryCutAndFlipIsDetected(t *testing.T) {
	d := open(t, t.TempDir())
	must(t, d.Write("f", []byte("two\nlines")))
	good, err := os.ReadFile(d.Path("f"))
	must(t, err)
	for i := range good {
		flipped := slices.Clone(good)
		flipped[i] ^= 0x20
		for _, bad := range [][]byte{good[:i], flipped} {
			must(t, os.WriteFile(d.Path("f"), bad, 0o600))
			if _, err := d.Read("f"); !errors.Is(err, ErrCorrupt) {
				t.Errorf("Read of %q = %v, want ErrCorrupt", bad, err)
			}
		}
	}
}

func TestFailedReplaceKeepsTheOldContent(t *testing.T) {
	root := populate(t, map[string]string{"f": "old"})
	err := ReplaceFile(filepath.Join(root, "f"), func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return io.ErrShortWrite
	})
	content, _ := os.ReadFile(filepath.Join(root, "f"))
	entries, _ := os.ReadDir(root)
	if !errors.Is(err, io.ErrShortWrite) || string(content) != "old" || len(entries) != 1 {
		t.Errorf("error %v, content %q, %d files; want the writer's error, the old content and one file", err, content, len(entries))
	}
}

func TestEphemeralKeepsNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	d := Ephemeral()
	must(t, d.Write("a/b", []byte("x")))
	_, err := d.NodeID("")
	must(t, err)
	if _, err := d.Read("a/b"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Read = %v, want ErrNotExist", err)
	}
	if entries, _ := os.ReadDir("."); len(entries) != 0 {
		t.Errorf("it wrote %v", entries)
	}
}

func TestNodeIDStaysWithItsDirectory(t *testing.T) {
	d := open(t, t.TempDir())
	first, err := d.NodeID("")
	must(t, err)
	must(t, os.WriteFile(d.Path(nodeIDFile), []byte("\ufeff"+first+"\r\n"), 0o600))
	for _, configured := range []string{"", strings.ToUpper(first)} {
		if got, err := d.NodeID(configured); got != first || err != nil {
			t.Errorf("NodeID(%q) = %q, %v; want %q", configured, got, err, first)
		}
	}
	if _, err := d.NodeID("11111111-2222-3333-4444-555555555555"); err == nil || !strings.Contains(err.Error(), first) {
		t.Errorf("another node_id gave %v, want a refusal that names %s", err, first)
	}
}
