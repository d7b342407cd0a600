package consensus

import (
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
	"github.com/hashicorp/raft-wal/segment"
)

// walLog is raft-wal, made to outlive a full disk. If the library cannot start
// the next segment when it has sealed one, it never tries again and refuses
// every append. So the log is then opened anew, which starts that segment.
type walLog struct {
	path string
	disk *disk

	mu    sync.RWMutex // locked only to replace files, by the one goroutine that appends
	files *wal.WAL
}

func openWAL(d *disk) (*walLog, error) {
	path, err := d.dir.Subdir("raft/log")
	if err != nil {
		return nil, err
	}
	l := &walLog{path: path, disk: d}
	l.files, err = l.open()
	return l, err
}

func (l *walLog) open() (*wal.WAL, error) {
	filer := segment.NewFiler(l.path, walFiles{})
	return wal.Open(l.path, wal.WithSegmentFiler(filer), wal.WithSegmentSize(l.disk.segmentSize()),
		wal.WithMetaStore(&walMeta{disk: l.disk, filer: filer}), wal.WithLogger(newLibraryLog(l.disk.log)))
}

func (l *walLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *walLog) StoreLogs(entries []*raft.Log) error {
	if err := l.files.StoreLogs(entries); !errors.Is(err, wal.ErrSealed) {
		return err
	}
	if err := l.reopen(); err != nil {
		return fmt.Errorf("starting a new segment of the log: %w", err)
	}
	return l.files.StoreLogs(entries)
}

func (l *walLog) reopen() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The old files stay open until the new are, since Raft cannot do without reads.
	files, err := l.open()
	if err != nil {
		return err
	}
	_ = l.files.Close() // it has nothing to flush
	l.files = files
	return nil
}

func (l *walLog) DeleteRange(from, to uint64) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.files.DeleteRange(from, to)
}

func (l *walLog) GetLog(index uint64, entry *raft.Log) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.files.GetLog(index, entry)
}

func (l *walLog) FirstIndex() (uint64, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.files.FirstIndex()
}

func (l *walLog) LastIndex() (uint64, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.files.LastIndex()
}

func (l *walLog) Close() error { return l.files.Close() }
