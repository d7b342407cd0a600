package consensus

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/datadir"
)

// The newest entries stay in memory, for replication and for followers' applies.
const (
	recentEntries = 4096
	recentBytes   = 16 << 20
)

// logStore adds a cache, checksums and guards to Raft's log.
type logStore struct {
	raft.LogStore
	snapshots raft.SnapshotStore
	disk      *disk

	// Totals since the start, from which compaction learns the entries' size.
	storedBytes, storedEntries atomic.Uint64

	mu         sync.RWMutex
	recent     []*raft.Log // consecutive, ending at the last entry
	recentSize int
	dropped    droppedLog
}

// droppedLog describes a log that an installed snapshot has replaced.
//
// This guards against hashicorp/raft issue 697. IsMonotonic makes the library
// delete the old log, but it goes on believing in that log's last index. If
// that lies past the snapshot, it looks for entries that are gone, rejects
// every append, and is sent the snapshot for ever. So until the next append
// the store answers for those indexes: with the snapshot's own position, and
// after it with entries of no term, which Raft replaces as conflicts.
type droppedLog struct {
	snapshotIndex, snapshotTerm, last uint64
}

// IsMonotonic tells Raft that the log can have no gaps.
func (s *logStore) IsMonotonic() bool { return true }

func (s *logStore) GetLog(index uint64, entry *raft.Log) error {
	if s.getFromMemory(index, entry) {
		return nil
	}
	if err := s.LogStore.GetLog(index, entry); err != nil {
		return err
	}
	if entry.Index != index || entry.Type == raft.LogCommand && !isIntact(entry) {
		return fmt.Errorf("entry %d of the log %w", index, datadir.ErrCorrupt)
	}
	return nil
}

func (s *logStore) getFromMemory(index uint64, entry *raft.Log) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	switch d := s.dropped; {
	case len(s.recent) > 0 && index-s.recent[0].Index < uint64(len(s.recent)):
		*entry = *s.recent[index-s.recent[0].Index]
	case d.last == 0 || index < d.snapshotIndex || index > d.last:
		return false
	case index == d.snapshotIndex:
		*entry = raft.Log{Index: index, Term: d.snapshotTerm, Type: raft.LogNoop}
	default:
		*entry = raft.Log{Index: index, Type: raft.LogNoop}
	}
	return true
}

func (s *logStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *logStore) StoreLogs(entries []*raft.Log) error {
	isCommand := func(e *raft.Log) bool { return e.Type == raft.LogCommand }
	if slices.ContainsFunc(entries, isCommand) && !s.disk.canLog() {
		return errDiskFull
	}
	if err := s.LogStore.StoreLogs(entries); err != nil {
		return err
	}
	s.disk.remeasure()
	size := 0
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range entries {
		// A copy, since the original is part of a future that holds its result.
		cached := *e
		s.recent = append(s.recent, &cached)
		size += len(e.Data)
	}
	s.recentSize += size
	for len(s.recent) > recentEntries || s.recentSize > recentBytes {
		s.recentSize -= len(s.recent[0].Data)
		s.recent[0] = nil
		s.recent = s.recent[1:]
	}
	s.dropped = droppedLog{}
	s.storedBytes.Add(uint64(size))
	s.storedEntries.Add(uint64(len(entries)))
	return nil
}

func (s *logStore) DeleteRange(from, to uint64) error {
	first, last, err := s.bounds()
	if err != nil || last == 0 {
		return err
	}
	var dropped droppedLog
	if from <= first && to >= last {
		snapshot, err := newestSnapshot(s.snapshots)
		if err != nil {
			return err
		}
		if snapshot.Index > 0 && snapshot.Index <= last {
			dropped = droppedLog{snapshot.Index, snapshot.Term, last}
		}
	}
	s.mu.Lock()
	if len(s.recent) > 0 && to >= s.recent[0].Index {
		s.recent, s.recentSize = nil, 0
	}
	s.dropped = dropped
	s.mu.Unlock()
	return s.LogStore.DeleteRange(from, to)
}

func (s *logStore) bounds() (first, last uint64, err error) {
	if first, err = s.FirstIndex(); err == nil {
		last, err = s.LastIndex()
	}
	return first, last, err
}

// dropIfSuperseded finishes the install of a snapshot that a crash cut short,
// by deleting a log that does not lead up to that snapshot.
func (s *logStore) dropIfSuperseded() error {
	snapshot, err := newestSnapshot(s.snapshots)
	if err != nil {
		return err
	}
	first, last, err := s.bounds()
	if err != nil || last == 0 || snapshot.Index < first {
		return err
	}
	if snapshot.Index <= last {
		var entry raft.Log
		if err := s.GetLog(snapshot.Index, &entry); err != nil || entry.Term == snapshot.Term {
			return err
		}
	}
	return s.LogStore.DeleteRange(first, last)
}
