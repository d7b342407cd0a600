package consensus

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"
)

func TestZeroingAheadChangesNoAppendAndGrowsNoSegment(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(r *rapid.T) {
		reserved := rapid.IntRange(0, 3*zeroAhead).Draw(r, "reserved")
		path := filepath.Join(dir, "segment")
		check(t, os.WriteFile(path, make([]byte, reserved), 0o600))
		var want []byte
		for _, appends := range rapid.SliceOfN(rapid.SliceOf(rapid.IntRange(1, zeroAhead/4)), 1, 2).Draw(r, "appends of each start") {
			f, err := os.OpenFile(path, os.O_RDWR, 0)
			check(t, err)
			segment := newSegmentFile(f)
			for _, size := range appends {
				entry := bytes.Repeat([]byte{byte(size) | 1}, size)
				_, err := segment.WriteAt(entry, int64(len(want)))
				check(t, err)
				want = append(want, entry...)
			}
			check(t, segment.Close())
		}
		want = append(want, make([]byte, max(reserved-len(want), 0))...)
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
			r.Fatalf("the segment has %d bytes, and differs from the %d that it should: %v", len(got), len(want), err)
		}
	})
}
