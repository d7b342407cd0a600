package consensus

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft-wal/types"

	"github.com/legate-mesh/legate/internal/datadir"
)

// walFiles is raft-wal's access to its segment files. Unlike the library's
// own, it makes them private, runs on Windows, and survives a full disk.
type walFiles struct{}

func (walFiles) ListDir(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (walFiles) Create(dir, name string, size uint64) (types.WritableFile, error) {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_CREATE|os.O_EXCL|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	// raft-wal takes no more appends after a failed Create, so a segment
	// without its space reserved is the lesser evil.
	_ = preallocate(f, int64(size))
	if err := datadir.SyncDir(dir); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return newSegment(f), nil
}

func (walFiles) Delete(dir, name string) error {
	// No sync: the next start removes any segment that comes back.
	return os.Remove(filepath.Join(dir, name))
}

func (walFiles) OpenReader(dir, name string) (types.ReadableFile, error) {
	return os.Open(filepath.Join(dir, name))
}

func (walFiles) OpenWriter(dir, name string) (types.WritableFile, error) {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	// A killed process may have left entries that only the page cache holds,
	// and this one is about to vouch for them.
	if err := errors.Join(syncData(f), datadir.SyncDir(dir)); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &segmentFile{File: f}, nil
}

// zeroAhead is how much of a segment is written at a time with the zeros that it
// already reads as. Space that is only reserved costs each sync an update of the
// file's metadata, which doubles its time.
const zeroAhead = 256 << 10

var zeros [zeroAhead]byte

// segmentFile is a segment that is open for writing.
type segmentFile struct {
	*os.File
	// Only a file that this process made is zeroed ahead, up to reserved. In an
	// older one, what lies past a write may be a commit frame: see finishRotation.
	reserved, zeroed int64
}

// newSegment takes an empty file, which gets only appends.
func newSegment(f *os.File) *segmentFile {
	s := &segmentFile{File: f}
	if info, err := f.Stat(); err == nil {
		s.reserved = info.Size()
	}
	return s
}

func (f *segmentFile) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.File.WriteAt(p, offset)
	end := offset + int64(len(p))
	// For large appends it would only double what is written.
	if err == nil && end > f.zeroed && end < f.reserved && len(p) < zeroAhead/8 {
		f.zeroed = min(end+zeroAhead, f.reserved)
		_, _ = f.File.WriteAt(zeros[:f.zeroed-end], end) // a failure costs only speed
	}
	return n, err
}

func (f *segmentFile) Sync() error { return syncData(f.File) }
