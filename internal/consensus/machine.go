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
// command's if that is higher. It is higher once commands have shared an entry,
// and after a restore from a cluster with a longer history, which thus needs no gap in the log.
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

// ApplyBatch returns a []state.Outcome for each entry: one for each of its commands, or else just one.
func (m *machine) ApplyBatch(entries []*raft.Log) []any {
	if m.beforeApply != nil {
		m.beforeApply(entries)
	}
	responses := make([]any, 0, len(entries))
	for len(responses) < len(entries) {
		for _, outcomes := range m.applySome(entries[len(responses):]) {
			responses = append(responses, outcomes)
		}
	}
	m.applied.Set(m.store.View().Applied())
	return responses
}

// applySome applies the first entry, with any commands that follow commands, and returns the outcomes of each.
func (m *machine) applySome(entries []*raft.Log) [][]state.Outcome {
	entry := entries[0]
	if fault, _ := m.fault.Get(); fault != nil {
		return [][]state.Outcome{{{Err: fault}}}
	}
	if entry.Index <= m.replayed {
		m.raftBehind = entry.Index < m.replayed
		return [][]state.Outcome{{{}}}
	}
	m.raftBehind = false
	applied := m.applyCommands(entries)
	if applied == nil {
		applied = [][]state.Outcome{{m.applyOther(entry)}}
	}
	for i, outcomes := range applied {
		for _, outcome := range outcomes {
			if errors.Is(outcome.Err, state.ErrUndecodable) {
				m.fault.Set(fmt.Errorf("entry %d: %w", entries[i].Index, outcome.Err))
				return applied
			}
		}
	}
	m.position.Store(entries[len(applied)-1].Index)
	return applied
}

// applyCommands applies the entries up to the first that holds no command.
func (m *machine) applyCommands(entries []*raft.Log) (applied [][]state.Outcome) {
	var commands []state.Entry
	var counts []int
	index := m.store.View().Applied()
	for _, entry := range entries {
		held := m.handoff.take(entry.Data)
		if held == nil {
			held = commandsIn(entry)
		}
		if held == nil {
			break
		}
		for _, command := range held {
			index = max(index+1, entry.Index)
			command.Index = index
			commands = append(commands, command)
		}
		counts = append(counts, len(held))
	}
	if commands == nil {
		return nil
	}
	// A leader sends no command during a restore, so this one was given up.
	m.abandonRestore()
	outcomes := m.store.Apply(commands)
	for _, count := range counts {
		applied, outcomes = append(applied, outcomes[:count]), outcomes[count:]
	}
	return applied
}

func (m *machine) applyOther(entry *raft.Log) (outcome state.Outcome) {
	switch kind := kindOf(entry); {
	case entry.Type != raft.LogCommand:
	case kind == kindRestoreStart:
		m.restoring, m.archive = true, nil
	case kind != kindRestorePart && kind != kindRestoreEnd:
		outcome.Err = state.ErrUndecodable
	case !m.restoring:
		outcome.Err = errRestoreInterrupted
	case kind == kindRestorePart:
		m.archive = append(m.archive, entry.Data)
	default:
		outcome = m.finishRestore(entry)
	}
	return outcome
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
