package consensus

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/datadir"
)

func TestZeroingAheadChangesNoAppendAndGrowsNoSegment(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(r *rapid.T) {
		reserved := rapid.IntRange(0, 3*zeroAhead).Draw(r, "reserved")
		path := filepath.Join(dir, "segment")
		check(t, os.WriteFile(path, make([]byte, reserved), 0o600))
		var want []byte
		f, err := os.OpenFile(path, os.O_RDWR, 0)
		check(t, err)
		segment := newSegment(f)
		for _, size := range rapid.SliceOf(rapid.IntRange(1, zeroAhead/4)).Draw(r, "appends") {
			entry := bytes.Repeat([]byte{byte(size) | 1}, size)
			_, err := segment.WriteAt(entry, int64(len(want)))
			check(t, err)
			want = append(want, entry...)
		}
		check(t, segment.Close())
		want = append(want, make([]byte, max(reserved-len(want), 0))...)
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
			r.Fatalf("the segment has %d bytes, and differs from the %d that it should: %v", len(got), len(want), err)
		}
	})
}

// The process stops after the seal, and again before finishRotation has saved the list.
func TestAnInterruptedMendOfARotationLosesNothing(t *testing.T) {
	dir, err := datadir.Open(t.TempDir())
	check(t, err)
	defer func() { check(t, dir.Close()) }()
	d := &disk{dir: dir, log: slog.New(slog.DiscardHandler), space: dir.Space, reserve: minReserve}
	l, err := openWAL(d)
	check(t, err)
	list, err := os.ReadFile(dir.Path(segmentsFile))
	check(t, err)
	const acked = 7 // the seventh seals a segment of 64 KiB
	for i := uint64(1); i <= acked; i++ {
		check(t, l.StoreLog(&raft.Log{Index: i, Term: 1, Data: bytes.Repeat([]byte{1}, 10000)}))
	}
	check(t, l.Close())
	for start := 1; start <= 2; start++ {
		check(t, os.WriteFile(dir.Path(segmentsFile), list, 0o600)) // the new list was not saved
		names, err := walFiles{}.ListDir(l.path)
		check(t, err)
		for _, name := range names[1:] {
			check(t, walFiles{}.Delete(l.path, name))
		}
		l, err = openWAL(d)
		check(t, err)
		if last, _ := l.LastIndex(); last != acked {
			t.Errorf("start %d: the log ends at %d, and %d was acknowledged", start, last, acked)
		}
		check(t, l.Close())
	}
}
