package consensus

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/hashicorp/raft"
)

// entryKind says what the data of a log entry is. The values are part of the
// data directory's format.
type entryKind byte

const (
	kindCommand      entryKind = 1 // one encoded state.Command
	kindRestoreStart entryKind = 2 // no data
	kindRestorePart  entryKind = 3 // the next bytes of a snapshot archive
	kindRestoreEnd   entryKind = 4 // no data
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// newEntry labels data with its kind and a checksum, which travels from the
// leader's memory to every disk. raft-wal verifies only its last batch.
func newEntry(kind entryKind, data []byte) raft.Log {
	label := append(make([]byte, 0, 5), byte(kind))
	sum := crc32.Update(uint32(kind), castagnoli, data)
	return raft.Log{Data: data, Extensions: binary.BigEndian.AppendUint32(label, sum)}
}

func kindOf(entry *raft.Log) entryKind {
	if len(entry.Extensions) == 0 {
		return 0
	}
	return entryKind(entry.Extensions[0])
}

func isIntact(entry *raft.Log) bool {
	return bytes.Equal(entry.Extensions, newEntry(kindOf(entry), entry.Data).Extensions)
}
