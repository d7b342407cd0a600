package consensus

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/snapshot"
)

const restorePartSize = 512 << 10

// Snapshot returns this server's state as it is now. It costs nothing until it
// is written.
func (n *Node) Snapshot() snapshot.Snapshot {
	return snapshot.Of(n.machine.store.View(), n.raft.CurrentTerm())
}

// CurrentSnapshot is Snapshot, and reports whether this server is in touch with
// a leader, so that its state is recent.
func (n *Node) CurrentSnapshot() (snapshot.Snapshot, bool) {
	leader, _ := n.Leader()
	saved := n.Snapshot()
	return saved, leader != "" && saved.Index > 0 && n.LastContact() < n.timeout
}

// Restore replaces the whole cluster's state with the archive that r yields.
// Only the leader can do so, and any other server says so before it reads r.
//
// The archive is decoded whole first, so a bad one changes nothing. It then
// travels through the log like any write. Raft's own restore is not used: it
// changes the leader before the others know, and a crash then splits them.
func (n *Node) Restore(ctx context.Context, r io.Reader) error {
	t := n.currentTerm()
	if t == nil {
		return errNotLeader
	}
	archive, err := snapshot.Receive(r, n.restoreLimit)
	if errors.Is(err, snapshot.ErrTooLarge) {
		return model.TooLarge("%w: it unpacks past the limit of %d bytes; raise limits.restore_max_size if the servers have the memory", err, n.restoreLimit)
	}
	if err != nil {
		return err
	}
	// With every slot, no other write can come between the parts.
	return n.await(ctx, t, maxInFlight, func() error { return n.sendArchive(ctx, t, archive) })
}

func (n *Node) sendArchive(ctx context.Context, t *term, archive []byte) error {
	// The log holds the archive until a snapshot of the same size replaces it.
	if !n.storage.disk.admits(2 * len(archive)) {
		return errDiskFull
	}
	entries := []raft.Log{newEntry(kindRestoreStart, nil)}
	for part := range slices.Chunk(archive, restorePartSize) {
		entries = append(entries, newEntry(kindRestorePart, part))
	}
	for _, entry := range entries {
		if ctx.Err() != nil || t.ctx.Err() != nil || n.raft.ApplyLog(entry, 0).Error() != nil {
			return errRestoreInterrupted
		}
	}
	future := n.raft.ApplyLog(newEntry(kindRestoreEnd, nil), 0)
	if err := future.Error(); err != nil {
		return err
	}
	outcome, err := outcomeOf(future)
	if err != nil {
		return err
	}
	t.followers.announce()
	t.restores.Set(outcome.Index)
	n.log.Info("restored a snapshot", "index", outcome.Index, "bytes", len(archive))
	return nil
}
