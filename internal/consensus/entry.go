package consensus

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/hashicorp/raft"

	"github.com/legate-mesh/legate/internal/state"
)

// entryKind says what the data of a log entry is. The values are part of the
// data directory's format.
type entryKind byte

const (
	kindCommand      entryKind = 1 // one encoded state.Command
	kindRestoreStart entryKind = 2 // no data
	kindRestorePart  entryKind = 3 // the next bytes of a snapshot archive
	kindRestoreEnd   entryKind = 4 // no data
	kindCommands     entryKind = 5 // several commands, each after its length as a varint
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// newEntry labels data with its kind and a checksum, which travels from the
// leader's memory to every disk. raft-wal verifies only its last batch.
func newEntry(kind entryKind, data []byte) raft.Log {
	label := append(make([]byte, 0, 5), byte(kind))
	sum := crc32.Update(uint32(kind), castagnoli, data)
	return raft.Log{Data: data, Extensions: binary.BigEndian.AppendUint32(label, sum)}
}

// newCommandsEntry returns the entry that holds commands, of which there is at least one.
func newCommandsEntry(commands []state.Entry) raft.Log {
	if len(commands) == 1 {
		return newEntry(kindCommand, commands[0].Data)
	}
	size := 0
	for _, c := range commands {
		size += binary.MaxVarintLen32 + len(c.Data)
	}
	data := make([]byte, 0, size)
	for _, c := range commands {
		data = append(binary.AppendUvarint(data, uint64(len(c.Data))), c.Data...)
	}
	return newEntry(kindCommands, data)
}

// commandsIn returns an entry's commands, without their indexes, or nil if it is of
// another kind. What cannot be split comes back as a command that cannot be decoded.
func commandsIn(entry *raft.Log) (commands []state.Entry) {
	switch kind := kindOf(entry); {
	case entry.Type != raft.LogCommand || kind != kindCommand && kind != kindCommands:
		return nil
	case kind == kindCommand:
		return []state.Entry{{Data: entry.Data}}
	}
	for rest := entry.Data; len(rest) > 0 || commands == nil; {
		size, width := binary.Uvarint(rest)
		if width <= 0 || size > uint64(len(rest[width:])) {
			return append(commands, state.Entry{})
		}
		rest = rest[width:]
		commands, rest = append(commands, state.Entry{Data: rest[:size]}), rest[size:]
	}
	return commands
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
