package consensus

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/retry"
)

// Compaction says when the log is replaced by a snapshot. Each zero field
// takes its default.
type Compaction struct {
	Interval     time.Duration // between looks at the log; 1 s
	Threshold    uint64        // new commands that call for a snapshot; 16,384
	TrailingLogs uint64        // entries kept for slow followers; as many as fill 64 MiB
}

const (
	defaultThreshold = 16384
	logBudget        = 64 << 20 // new bytes that call for a snapshot, however few the entries
	memoryLogBudget  = 8 << 20
	maxTrailingLogs  = 1 << 17
	entryOverhead    = 64

	// After a snapshot, the next waits for this many times as long as it took,
	// so that a large state under many writes is not saved all the time.
	restFactor = 20
	// A snapshot that failed, most likely for want of space, is not tried again at once.
	restAfterFailure = 30 * time.Second
)

// compact bounds the log by bytes as well as by entries, which Raft cannot.
func (n *Node) compact(ctx context.Context, c Compaction) {
	log, budget := n.storage.log, uint64(logBudget)
	if !n.storage.disk.dir.Durable() {
		budget = memoryLogBudget
	}
	base, _ := newestSnapshot(n.storage.snapshots) // Open has read it
	var bytesThen, entriesThen uint64
	var notBefore time.Time
	appliedThen := n.machine.store.View().Applied()
	for retry.Sleep(ctx, cmp.Or(c.Interval, time.Second)) {
		position, applied := n.machine.position.Load(), n.machine.store.View().Applied()
		n.storage.noteCommitted(position)
		bytesNow, entriesNow := log.storedBytes.Load(), log.storedEntries.Load()
		threshold := cmp.Or(c.Threshold, defaultThreshold)
		due := position >= base.Index+threshold || applied >= appliedThen+threshold || bytesNow-bytesThen >= budget
		if !due || time.Now().Before(notBefore) {
			continue
		}
		entrySize := (bytesNow-bytesThen)/max(entriesNow-entriesThen, 1) + entryOverhead
		trailing := cmp.Or(c.TrailingLogs, min(budget/entrySize+1, maxTrailingLogs))
		n.retune(func(settings *raft.ReloadableConfig) { settings.TrailingLogs = trailing })

		began := time.Now()
		switch err := n.raft.Snapshot().Error(); {
		case err == nil:
			snapshotTime.Since(began)
			base.Index, appliedThen, bytesThen, entriesThen = position, applied, bytesNow, entriesNow
			notBefore = time.Now().Add(restFactor * time.Since(began))
		case !isPremature(err):
			n.log.Warn("could not compact the Raft log, which goes on growing", "error", err)
			notBefore = time.Now().Add(restAfterFailure)
		}
	}
}

// isPremature reports whether a snapshot failed only because of its moment.
// Raft passes these errors on as text.
func isPremature(err error) bool {
	return errors.Is(err, raft.ErrNothingNewToSnapshot) || errors.Is(err, raft.ErrLeadershipTransferInProgress) ||
		strings.Contains(err.Error(), errSnapshotLater.Error()) || strings.Contains(err.Error(), "cannot take snapshot now")
}
