//go:build linux

package faults

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// A segment of raft-wal is a header and then frames. A frame is its type, three
// zeros, a length or a checksum, and a body that is padded to eight bytes.
const (
	segmentHeader, frameHeader = 32, 8

	entryFrame, indexFrame, commitFrame = 1, 2, 3
)

var errSealed = errors.New("the last segment takes no more appends")

// tear leaves in a stopped server's log what a power cut leaves: part of an
// append that was never acknowledged. A kill alone does not, since the kernel
// finishes the write.
func tear(dataDir string, random *rand.Rand) error {
	segments, err := filepath.Glob(filepath.Join(dataDir, "raft/log/*.wal"))
	if err != nil || len(segments) == 0 {
		return errors.Join(fmt.Errorf("%s has no log", dataDir), err)
	}
	last := segments[len(segments)-1] // names start with the first index
	content, err := os.ReadFile(last)
	if err != nil {
		return err
	}
	end, sealed := committedEnd(content)
	if sealed {
		return errSealed
	}
	f, err := os.OpenFile(last, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(tornAppend(random), int64(end))
	return errors.Join(err, f.Close())
}

// committedEnd returns the offset at which a segment's next append would go.
func committedEnd(segment []byte) (end int, sealed bool) {
	end = segmentHeader
	for at := end; at+frameHeader <= len(segment); {
		switch length := int(binary.LittleEndian.Uint32(segment[at+4:])); segment[at] {
		case commitFrame:
			at += frameHeader
			end = at
		case entryFrame:
			at += frameHeader + padded(length)
		default:
			return end, segment[at] == indexFrame
		}
	}
	return end, false
}

func padded(length int) int { return (length + 7) &^ 7 }

// tornAppend returns a batch of entries as it may have reached the disk: cut
// short, with a hole, or whole in shape and wrong in content.
func tornAppend(random *rand.Rand) []byte {
	var batch []byte
	for range 1 + random.IntN(4) {
		length := 40 + random.IntN(600)
		batch = binary.LittleEndian.AppendUint32(append(batch, entryFrame, 0, 0, 0), uint32(length))
		for range padded(length) / 8 {
			batch = binary.LittleEndian.AppendUint64(batch, random.Uint64())
		}
	}
	batch = binary.LittleEndian.AppendUint32(append(batch, commitFrame, 0, 0, 0), random.Uint32())
	cut := 1 + random.IntN(len(batch)-1)
	switch random.IntN(3) {
	case 0:
		return batch[:cut]
	case 1:
		clear(batch[:cut])
	}
	return batch
}
