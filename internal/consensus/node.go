// Package consensus replicates the state with Raft, and hides Raft from the
// rest of Legate. Servers are known by their node IDs alone; a [Network] finds
// them.
package consensus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"

	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/watch"
)

// baseTimeout is how long a leader may be silent before it is replaced.
const baseTimeout = time.Second

// Config describes one server.
type Config struct {
	ID      string
	Dir     *datadir.Dir // with an ephemeral one, the log is in memory
	Store   *state.Store // empty; only the Node may change it
	Network Network      // nil for a server that is alone
	Logger  *slog.Logger

	// Bootstrap makes a server that has never been in a cluster start its own.
	Bootstrap bool
	// Multiplier stretches the timeouts, for a slow network. Zero means 1.
	Multiplier int
	Compaction Compaction
	// RestoreLimit bounds the bytes of a snapshot to restore, unpacked. Zero means model.MaxRestoreSize.
	RestoreLimit int64
}

// Node is one server's part in the consensus. It is safe for concurrent use.
type Node struct {
	id        raft.ServerID
	log       *slog.Logger
	timeout   time.Duration
	raft      *raft.Raft
	machine   *machine
	storage   *storage
	transport *transport

	restoreLimit int64

	leader watch.Value[string] // names this server only after its barrier
	term   watch.Value[*term]  // nil unless leader names this server

	// Raft's futures cannot be cancelled, and some never resolve once it has
	// shut down. So each holds a slot, and Close collects the slots first.
	slots *semaphore.Weighted

	tuning   sync.Mutex // serializes changes to Raft's settings
	ctx      context.Context
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	couriers sync.WaitGroup // of every term; they end with the transport
	close    func() error
}

// Open loads the state from the directory into the store, and starts to take
// part in the cluster. A server that is the only voter leads within moments.
// The caller must Close the result.
func Open(c Config) (*Node, error) {
	return open(c, baseTimeout*time.Duration(max(c.Multiplier, 1)))
}

func open(c Config, timeout time.Duration) (*Node, error) {
	n := &Node{
		id: raft.ServerID(c.ID), log: c.Logger, timeout: timeout, restoreLimit: cmp.Or(c.RestoreLimit, model.MaxRestoreSize),
		machine: &machine{store: c.Store}, slots: semaphore.NewWeighted(maxInFlight),
	}
	if n.log == nil {
		n.log = slog.New(slog.DiscardHandler)
	}
	var err error
	if n.storage, err = openStorage(c.Dir, n.log); err != nil {
		return nil, unreadable(c.Dir, err)
	}
	n.transport = newTransport(c.ID, c.Network, timeout, n.log)
	if err := n.startRaft(c); err != nil {
		return nil, errors.Join(err, n.transport.Close(), n.storage.close())
	}

	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.close = sync.OnceValue(n.shutDown)
	changes := n.observe()
	n.workers.Go(func() { n.followLeadership(n.ctx, changes) })
	n.workers.Go(func() { n.watchLeader(n.ctx) })
	n.workers.Go(func() { n.compact(n.ctx, c.Compaction) })
	n.workers.Go(func() { n.handOverIfFull(n.ctx) })
	n.hurryElection()
	return n, nil
}

func (n *Node) startRaft(c Config) error {
	s := n.storage
	if err := s.recoverFromPeersFile(n.id, n.machine, n.transport); err != nil {
		return err
	}
	if err := s.load(n.machine); err != nil {
		return unreadable(c.Dir, err)
	}
	hasState, err := s.hasState()
	if err != nil {
		return unreadable(c.Dir, err)
	}
	switch {
	case hasState:
	case c.Bootstrap:
		err = s.foundCluster(n.id)
	default:
		err = s.votes.forgetUnusedTerm()
	}
	if err != nil {
		return fmt.Errorf("preparing the Raft log: %w", err)
	}
	n.raft, err = raft.NewRaft(n.raftSettings(), n.machine, s.log, s.votes, s.snapshots, n.transport)
	return err
}

func unreadable(dir *datadir.Dir, cause error) error {
	if errors.Is(cause, state.ErrUndecodable) {
		return cause
	}
	return fmt.Errorf("the Raft data in %q cannot be loaded: %w (if the other servers are healthy, start this one with an empty data directory; if not, do that and restore a snapshot)",
		dir.Path("raft"), cause)
}

func (n *Node) raftSettings() *raft.Config {
	return &raft.Config{
		ProtocolVersion:    raft.ProtocolVersionMax,
		LocalID:            n.id,
		Logger:             newLibraryLog(n.log),
		HeartbeatTimeout:   n.timeout,
		ElectionTimeout:    n.timeout,
		LeaderLeaseTimeout: n.timeout,
		CommitTimeout:      n.timeout / 2, // only a fallback: followers announces commits
		MaxAppendEntries:   256,
		BatchApplyCh:       true,
		NoLegacyTelemetry:  true,

		// load and compact do this work.
		NoSnapshotRestoreOnStart: true,
		SnapshotInterval:         time.Hour,
		SnapshotThreshold:        math.MaxUint64,
	}
}

// retune changes the settings that Raft can take while it runs.
func (n *Node) retune(change func(*raft.ReloadableConfig)) {
	n.tuning.Lock()
	defer n.tuning.Unlock()
	settings := n.raft.ReloadableConfig()
	change(&settings)
	if err := n.raft.ReloadConfig(settings); err != nil {
		n.log.Error("Raft refused a setting", "error", err)
	}
}

// Wait returns nil when ctx ends. It returns an error sooner if this server can
// no longer follow the log, and then the agent must stop.
func (n *Node) Wait(ctx context.Context) error {
	for {
		fault, changed := n.machine.fault.Get()
		if fault != nil {
			return fault
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// Close stops this server, which stays a member of the cluster. It closes the
// Network's listener.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.cancel()
	n.workers.Wait()
	// Cut off, a leader steps down, which settles what it could not commit.
	err := n.transport.Close()
	n.couriers.Wait()
	_ = n.slots.Acquire(context.Background(), maxInFlight)
	err = errors.Join(err, n.raft.Shutdown().Error())
	n.storage.noteCommitted(n.machine.position.Load())
	return errors.Join(err, n.storage.close())
}

// Stats returns Raft's figures, under the names that `legate info` prints.
func (n *Node) Stats() map[string]string { return n.raft.Stats() }

// WaitApplied returns nil once the store holds the change with the given index.
func (n *Node) WaitApplied(ctx context.Context, index uint64) error {
	for {
		applied, changed := n.machine.applied.Get()
		if applied >= index {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-n.ctx.Done():
			return errStopping
		}
	}
}
