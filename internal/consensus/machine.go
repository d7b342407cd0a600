package consensus

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/snapshot"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/watch"
)

var (
	errRestoreInterrupted = model.NotApplied("the restore was interrupted by a change of leader, and changed nothing; try it again")
	errSnapshotLater      = errors.New("the state is between two points at which it can be saved")
)

// machine feeds committed log entries to the state. Raft calls its methods
// from one goroutine.
//
// A command's index is that of its log entry, or one more than the last
// command's if that is higher. It is higher after a restore from a cluster
// with a longer history, which thus needs no gap in the log.
type machine struct {
	store *state.Store
	// beforeApply, if set, sees each batch before any reader can.
	beforeApply func([]*raft.Log)

	handoff handoff

	applied  watch.Value[uint64] // the state's index
	position atomic.Uint64       // the log index of the last entry that was applied
	fault    watch.Value[error]  // once set, nothing more is applied

	// replayed is how far the log was applied before Raft started. Raft offers
	// those entries again, and is behind the state until it has passed them.
	replayed   uint64
	raftBehind bool

	restoring bool
	archive   net.Buffers // the parts of a restore, so far
}

func (m *machine) Apply(entry *raft.Log) any { return m.ApplyBatch([]*raft.Log{entry})[0] }

// ApplyBatch returns a *state.Outcome for each entry.
func (m *machine) ApplyBatch(entries []*raft.Log) []any {
	if m.beforeApply != nil {
		m.beforeApply(entries)
	}
	outcomes := make([]state.Outcome, len(entries))
	for done := 0; done < len(entries); {
		done += m.applySome(entries[done:], outcomes[done:])
	}
	responses := make([]any, len(entries))
	for i := range outcomes {
		responses[i] = &outcomes[i]
	}
	m.applied.Set(m.store.View().Applied())
	return responses
}

// applySome applies the first entry, with any commands that follow a command,
// and returns how many that was.
func (m *machine) applySome(entries []*raft.Log, outcomes []state.Outcome) int {
	entry := entries[0]
	if fault, _ := m.fault.Get(); fault != nil {
		outcomes[0].Err = fault
		return 1
	}
	if entry.Index <= m.replayed {
		m.raftBehind = entry.Index < m.replayed
		return 1
	}
	m.raftBehind = false
	count := 1
	switch kind := kindOf(entry); {
	case entry.Type != raft.LogCommand:
	case kind == kindCommand:
		count = m.applyCommands(entries, outcomes)
	case kind == kindRestoreStart:
		m.restoring, m.archive = true, nil
	case kind != kindRestorePart && kind != kindRestoreEnd:
		outcomes[0].Err = state.ErrUndecodable
	case !m.restoring:
		outcomes[0].Err = errRestoreInterrupted
	case kind == kindRestorePart:
		m.archive = append(m.archive, entry.Data)
	default:
		outcomes[0] = m.finishRestore(entry)
	}
	for i, outcome := range outcomes[:count] {
		if errors.Is(outcome.Err, state.ErrUndecodable) {
			m.fault.Set(fmt.Errorf("entry %d: %w", entries[i].Index, outcome.Err))
			return count
		}
	}
	m.position.Store(entries[count-1].Index)
	return count
}

func (m *machine) applyCommands(entries []*raft.Log, outcomes []state.Outcome) int {
	// A leader sends no command during a restore, so this one was given up.
	m.abandonRestore()
	commands := make([]state.Entry, 0, len(entries))
	index := m.store.View().Applied()
	for _, entry := range entries {
		if entry.Type != raft.LogCommand || kindOf(entry) != kindCommand {
			break
		}
		index = max(index+1, entry.Index)
		commands = append(commands, state.Entry{Index: index, Data: entry.Data, Decoded: m.handoff.take(entry.Data)})
	}
	return copy(outcomes, m.store.Apply(commands))
}

func (m *machine) abandonRestore() { m.restoring, m.archive = false, nil }

func (m *machine) finishRestore(entry *raft.Log) state.Outcome {
	defer m.abandonRestore()
	saved, err := snapshot.Read(&m.archive)
	if err != nil {
		// The leader could read it, so the others have restored it.
		return state.Outcome{Err: fmt.Errorf("%w: %w", state.ErrUndecodable, err)}
	}
	running := m.store.View()
	floor := max(running.Applied()+1, saved.View.Applied()+1, entry.Index)
	restored := running.Restored(saved.View, floor)
	m.store.Replace(restored)
	return state.Outcome{Index: floor, View: restored}
}

// Snapshot captures the state for compaction.
func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	if fault, _ := m.fault.Get(); fault != nil || m.restoring || m.raftBehind {
		return nil, errSnapshotLater
	}
	return checkpoint{m.store.View()}, nil
}

// Restore loads one of Raft's own snapshots, from disk or from the leader.
func (m *machine) Restore(r io.ReadCloser) error {
	saved, err := snapshot.Read(r)
	if err != nil {
		return err
	}
	m.abandonRestore()
	m.replayed, m.raftBehind = 0, false
	m.store.Replace(saved.View)
	m.applied.Set(saved.View.Applied())
	return nil
}

// checkpoint is a state that waits to be written as one of Raft's snapshots.
type checkpoint struct{ view *state.View }

func (c checkpoint) Persist(sink raft.SnapshotSink) error {
	return snapshot.Of(c.view, 0).Write(sink) // Raft keeps the term, and closes the sink
}

func (checkpoint) Release() {}
