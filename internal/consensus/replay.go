package consensus

import (
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/state"
)

// committedFile holds a log index that is known to be committed. It may lag.
const committedFile = "raft/committed"

const replayBatch = 256

// load brings m to the newest state that is known to be committed. Raft would
// stop at the snapshot until a leader is elected, and a server without a
// majority would answer ?stale reads from long ago.
func (s *storage) load(m *machine) error {
	// It is only a hint, so the server can do without a damaged one.
	s.committed, _, _ = datadir.Load[uint64](s.disk.dir, committedFile)
	err := s.loadThrough(s.committed, m)
	m.beforeApply = s.noteRevocations
	return err
}

// loadThrough applies the newest snapshot, and the log up to committed. It
// checks the rest too, because Raft panics at an entry that it cannot read.
func (s *storage) loadThrough(committed uint64, m *machine) error {
	base, err := newestSnapshot(s.snapshots)
	if err != nil {
		return err
	}
	if base.Index > 0 {
		_, content, err := s.snapshots.Open(base.ID)
		if err == nil {
			err = m.Restore(content)
			_ = content.Close()
		}
		if err != nil {
			return fmt.Errorf("snapshot %s: %w", base.ID, err)
		}
	}
	first, last, err := s.log.bounds()
	if err != nil {
		return err
	}
	if first > base.Index+1 {
		return fmt.Errorf("the log starts at entry %d, and the snapshot of what came before is missing", first)
	}
	m.position.Store(base.Index)
	var batch []*raft.Log
	for index := base.Index + 1; index <= last; index++ {
		entry := new(raft.Log)
		if err := s.log.GetLog(index, entry); err != nil {
			return fmt.Errorf("reading log entry %d: %w", index, err)
		}
		if index > committed {
			continue
		}
		if batch = append(batch, entry); len(batch) == replayBatch || index == min(committed, last) {
			m.ApplyBatch(batch)
			batch = batch[:0]
		}
	}
	m.replayed = m.position.Load()
	m.raftBehind = m.replayed > base.Index
	fault, _ := m.fault.Get()
	return fault
}

// noteCommitted moves the hint forward. A failure costs only freshness after
// a restart, and the full disk that causes one is reported elsewhere.
func (s *storage) noteCommitted(index uint64) {
	s.noting.Lock()
	defer s.noting.Unlock()
	if index > s.committed && datadir.Save(s.disk.dir, committedFile, index) == nil {
		s.committed = index
	}
}

// noteRevocations moves the hint past entries that are about to be applied, if
// one may take a right away. A server that crashed and has no majority would
// otherwise honour again a token that it had begun to refuse.
func (s *storage) noteRevocations(entries []*raft.Log) {
	if !slices.ContainsFunc(entries, mayRevoke) {
		return
	}
	s.noting.Lock()
	defer s.noting.Unlock()
	if last := entries[len(entries)-1].Index; last > s.committed && saveVital(s.disk, committedFile, last) == nil {
		s.committed = last
	}
}

func mayRevoke(entry *raft.Log) bool {
	return entry.Type == raft.LogCommand && kindOf(entry) == kindRestoreEnd ||
		slices.ContainsFunc(commandsIn(entry), func(c state.Entry) bool { return state.MayRevoke(c.Data) })
}
