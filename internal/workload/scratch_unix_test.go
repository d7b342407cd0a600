//go:build unix

package workload

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestARunSweepsOnlyTheDirectoriesOfRunsThatDied(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	log := slog.New(slog.DiscardHandler)
	var live, killed, next scratch
	users := filepath.Join(os.TempDir(), scratchPrefix+"notes")
	for _, s := range []*scratch{&live, &killed} {
		if _, err := s.dir(); err != nil {
			t.Fatal(err)
		}
	}
	defer live.remove(log)
	_ = killed.lock.Close()
	_ = os.Mkdir(users, 0o700)
	want := map[string]bool{live.path: true, users: true, killed.path: false}
	for path := range want {
		if err := os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := next.dir(); err != nil {
		t.Fatal(err)
	}
	defer next.remove(log)
	for path, stays := range want {
		if _, err := os.Stat(path); (err == nil) != stays {
			t.Errorf("%s: %v, want it to stay: %v", path, err, stays)
		}
	}
}
