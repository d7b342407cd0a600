package consensus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"

	"github.com/legate-mesh/legate/internal/datadir"
)

const segmentsFile = "raft/segments"

// walMeta keeps raft-wal's list of segments in a checksummed file of
// the data directory.
type walMeta struct {
	disk  *disk
	filer *segment.Filer
}

func (m *walMeta) Load(dir string) (types.PersistentState, error) {
	list, listed, err := datadir.Load[types.PersistentState](m.disk.dir, segmentsFile)
	if err != nil {
		return list, err
	}
	if !listed {
		// raft-wal would take the segments for leftovers and delete them.
		if segments, err := m.filer.List(); err != nil || len(segments) > 0 {
			return list, fmt.Errorf("%q is missing", m.disk.dir.Path(segmentsFile))
		}
		return list, nil
	}
	return m.finishRotation(dir, list)
}

// finishRotation mends a log whose process stopped after it had sealed the
// last segment and before it had listed the next. raft-wal v0.4.2 opens such a
// log, and then refuses every append.
func (m *walMeta) finishRotation(dir string, list types.PersistentState) (types.PersistentState, error) {
	if len(list.Segments) == 0 {
		return list, nil
	}
	tail := &list.Segments[len(list.Segments)-1]
	recovered, err := m.filer.RecoverTail(*tail)
	if errors.Is(err, fs.ErrNotExist) {
		return list, nil // raft-wal creates it
	}
	if err != nil {
		return list, err
	}
	sealed, indexStart, err := recovered.Sealed()
	last := recovered.LastIndex()
	var index []byte
	if writer, ok := recovered.(*segment.Writer); ok && sealed {
		index = segmentIndex(writer, tail.BaseIndex, last)
	}
	if err := errors.Join(err, recovered.Close()); err != nil || !sealed {
		return list, err
	}
	if last == 0 {
		return list, m.filer.Delete(tail.BaseIndex, tail.ID)
	}

	// The write that sealed the segment may have been torn.
	f, err := walFiles{}.OpenWriter(dir, segment.FileName(*tail))
	if err != nil {
		return list, err
	}
	_, err = f.WriteAt(index, int64(indexStart))
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return list, err
	}
	next := types.SegmentInfo{
		ID: list.NextSegmentID, BaseIndex: last + 1, MinIndex: last + 1,
		Codec: tail.Codec, SizeLimit: tail.SizeLimit, CreateTime: time.Now(),
	}
	tail.SealTime, tail.MaxIndex, tail.IndexStart = time.Now(), last, indexStart
	list.Segments = append(list.Segments, next)
	list.NextSegmentID++
	return list, m.CommitState(list)
}

// segmentIndex returns the offsets of a segment's entries as its index block
// holds them.
func segmentIndex(w *segment.Writer, first, last uint64) []byte {
	var index []byte
	for i := first; i <= last; i++ {
		offset, _ := w.OffsetForFrame(i) // fails only for compacted entries, which nobody reads
		index = binary.LittleEndian.AppendUint32(index, offset)
	}
	return index
}

func (m *walMeta) CommitState(list types.PersistentState) error {
	return saveVital(m.disk, segmentsFile, list)
}

// Raft's term and vote are not kept through raft-wal: see votes.
func (*walMeta) GetStable([]byte) ([]byte, error) { return nil, errors.ErrUnsupported }
func (*walMeta) SetStable(_, _ []byte) error      { return errors.ErrUnsupported }

func (*walMeta) Close() error { return nil }
