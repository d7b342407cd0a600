// Package state is the cluster's replicated data and the commands that change it.
//
// It reads no clock, does no I/O of its own and uses no randomness: time and
// IDs arrive inside a command, so every server that applies the same log
// reaches the same state.
//
// The data is a set of copy-on-write B-trees. A View is one immutable version
// of them all, so readers take no lock, a failed command leaves no trace, and a
// snapshot is a pointer. Never change a row that a View holds.
package state

import (
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// View is the state after some command. The zero View is the empty state.
type View struct {
	applied uint64
	floor   uint64
	reaped  uint64        // the highest index among the marks that were dropped
	marks   table[uint64] // by Topic.key: the index of the topic's last change

	redacted bool

	catalogTables
	kvTables
	sessionTables
	eventTables
	queryTables
	caTables
	entryTables
	aclTables
	clusterTables
	autopilotTables
}

// Applied returns the Raft index of the last command in the view.
func (v *View) Applied() uint64 { return v.applied }

// Floor returns the lowest index that the view reports for anything. It rises
// with each restore, and only then.
func (v *View) Floor() uint64 { return v.floor }

// Redacted reports whether the view is an extract that was cut down to what one
// token may see, so that nothing made from it may be shared.
func (v *View) Redacted() bool { return v.redacted }

// txn is a View that one command is changing.
type txn struct {
	View
	index uint64    // of the command in the Raft log
	now   time.Time // the leader's clock when it issued the command

	syncing bool // the command is a node's own sync

	owner   *owner
	wrote   bool // it has changed a table
	touched []Topic
	results []model.TxnResult
}

func (v *View) begin(index uint64, now time.Time) *txn {
	return &txn{View: *v, index: index, now: now, owner: new(owner)}
}

// commit returns what the transaction made. tx must not be used afterwards.
func (tx *txn) commit() *View {
	tx.owner, tx.touched, tx.results = nil, nil, nil
	return &tx.View
}

// stamp returns the indexes for a row that is being written now. previous is
// those of the row that it replaces, or zero for a new one.
func (tx *txn) stamp(previous model.Indexes) model.Indexes {
	if previous.CreateIndex == 0 {
		previous.CreateIndex = tx.index
	}
	previous.ModifyIndex = tx.index
	return previous
}

// Restored returns the state that a cluster in state v has after it restores
// snapshot: the snapshot's data, but v's identities, and no index below floor.
func (v *View) Restored(snapshot *View, floor uint64) *View {
	tx := snapshot.begin(floor, time.Time{})
	tx.floor, tx.applied = floor, floor
	for _, keep := range schema.keepers {
		keep(tx, v)
	}
	return tx.commit()
}
