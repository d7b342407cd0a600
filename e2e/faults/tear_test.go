//go:build linux

package faults

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"

	"github.com/legate-mesh/legate/e2e/harness"
)

// The library is the judge of where its log ends.
func TestATearBeginsWhereTheNextAppendWould(t *testing.T) {
	dataDir := t.TempDir()
	dir := filepath.Join(dataDir, "raft/log")
	harness.Check(t, os.MkdirAll(dir, 0o700))
	log, err := wal.Open(dir, wal.WithSegmentSize(64<<10))
	harness.Check(t, err)
	defer func() { harness.Check(t, log.Close()) }()
	segment := func() []byte {
		paths, _ := filepath.Glob(filepath.Join(dir, "*.wal"))
		content, err := os.ReadFile(paths[0])
		harness.Check(t, err)
		return content
	}
	firstChange := func(change func()) int {
		before := segment()
		change()
		after := segment()
		at := 0
		for at < len(before) && before[at] == after[at] {
			at++
		}
		return at
	}
	appendEntry := func(index uint64) {
		harness.Check(t, log.StoreLog(&raft.Log{Index: index, Data: bytes.Repeat([]byte{commitFrame}, int(index)*13)}))
	}

	appendEntry(1)
	for index := uint64(2); index < 10; index++ {
		end, sealed := committedEnd(segment())
		if at := firstChange(func() { appendEntry(index) }); at != end || sealed {
			t.Fatalf("entry %d went to offset %d; the end was taken for %d, sealed %v", index, at, end, sealed)
		}
	}
	end, _ := committedEnd(segment())
	at := firstChange(func() { harness.Check(t, tear(dataDir, rand.New(rand.NewPCG(1, 1)))) })
	if at < end || at == len(segment()) {
		t.Errorf("the log ends at %d, and the tear's first change is at %d of %d", end, at, len(segment()))
	}
}
