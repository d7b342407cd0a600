package consensus

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/datadir"
)

const retainedSnapshots = 2

// storage is everything that Raft keeps.
type storage struct {
	log       *logStore
	votes     *votes
	snapshots raft.SnapshotStore
	disk      *disk
	close     func() error

	noting    sync.Mutex
	committed uint64 // as last saved
}

func openStorage(dir *datadir.Dir, log *slog.Logger) (s *storage, err error) {
	s = &storage{disk: newDisk(dir, log)}
	if s.votes, err = openVotes(s.disk); err != nil {
		return nil, err
	}
	if !dir.Durable() {
		s.snapshots, s.close = raft.NewInmemSnapshotStore(), func() error { return nil }
		s.log = &logStore{LogStore: raft.NewInmemStore(), snapshots: s.snapshots, disk: s.disk}
		return s, nil
	}
	if s.snapshots, err = openSnapshots(dir, log); err != nil {
		return nil, err
	}
	files, err := openWAL(s.disk)
	if err != nil {
		return nil, err
	}
	s.log, s.close = &logStore{LogStore: files, snapshots: s.snapshots, disk: s.disk}, files.Close
	if err := s.log.dropIfSuperseded(); err != nil {
		return nil, errors.Join(err, files.Close())
	}
	s.disk.takeBallast()
	return s, nil
}

// hasState reports whether this server has ever been part of a cluster.
func (s *storage) hasState() (bool, error) {
	last, err := s.log.LastIndex()
	if err != nil || last > 0 {
		return last > 0, err
	}
	snapshot, err := newestSnapshot(s.snapshots)
	return snapshot.Index > 0, err
}

// newestSnapshot returns the zero value when there is none.
func newestSnapshot(store raft.SnapshotStore) (raft.SnapshotMeta, error) {
	list, err := store.List()
	if err != nil || len(list) == 0 {
		return raft.SnapshotMeta{}, err
	}
	return *list[0], nil
}

// unfinishedSuffix ends the directory of a snapshot that Raft is still writing.
const unfinishedSuffix = ".tmp"

func openSnapshots(dir *datadir.Dir, log *slog.Logger) (raft.SnapshotStore, error) {
	path, err := dir.Subdir("raft/snapshots")
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), unfinishedSuffix) {
			if err := os.RemoveAll(filepath.Join(path, entry.Name())); err != nil {
				return nil, err
			}
		}
	}
	files, err := raft.NewFileSnapshotStoreWithLogger(filepath.Dir(path), retainedSnapshots, newLibraryLog(log))
	return privateSnapshots{files, path}, err
}

// privateSnapshots gives mode 0600 to Raft's snapshots, which hold secrets.
type privateSnapshots struct {
	*raft.FileSnapshotStore
	path string
}

func (s privateSnapshots) Create(version raft.SnapshotVersion, index, term uint64,
	servers raft.Configuration, serversIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := s.FileSnapshotStore.Create(version, index, term, servers, serversIndex, transport)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(filepath.Join(s.path, sink.ID()+unfinishedSuffix, "state.bin"), 0o600); err != nil {
		return nil, errors.Join(fmt.Errorf("making a snapshot private: %w", err), sink.Cancel())
	}
	return sink, nil
}

// foundCluster makes self the only voter of a new cluster. Unlike Raft's own
// bootstrap it is one write, so a crash cannot leave it half done.
func (s *storage) foundCluster(self raft.ServerID) error {
	return s.log.StoreLog(&raft.Log{
		Index: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(allVoters([]string{string(self)})),
	})
}
