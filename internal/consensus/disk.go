package consensus

import (
	"encoding/json"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/model"
)

const (
	// The reserve is a sixteenth of the disk, within these bounds.
	minReserve, maxReserve = 256 << 10, 32 << 20

	// The ballast takes a vote that cannot be saved otherwise, which Raft treats
	// as fatal. Merely freeing it would not do: whatever fills the disk is quicker.
	ballastFile = "raft/ballast"
	ballastSize = 64 << 10

	diskReadingLife = 100 * time.Millisecond
)

var errDiskFull = model.Refused("the server's disk is full (free some space on the volume of its -data-dir)")

// disk tracks the free space under the data directory.
type disk struct {
	dir     *datadir.Dir
	log     *slog.Logger
	reserve uint64
	ballast sync.Mutex // held while that file is written

	mu     sync.Mutex
	space  func() (datadir.Space, error)
	free   uint64 // at the last reading
	readAt time.Time
	low    bool
}

func newDisk(dir *datadir.Dir, log *slog.Logger) *disk {
	d := &disk{dir: dir, log: log, space: dir.Space, reserve: maxReserve}
	if space, err := dir.Space(); err == nil && space.Total > 0 {
		d.reserve = min(max(space.Total/16, minReserve), maxReserve)
	}
	return d
}

// admits reports whether a leader may take a write of the given size. It
// refuses before Raft sees the write, because Raft answers a failed append by
// giving up the lead, which would stop reads too.
func (d *disk) admits(size int) bool { return d.has(d.reserve + uint64(size)) }

// canLog reports whether the log may grow. It holds out for longer, so that it
// takes what a leader has admitted. What is left then carries elections.
func (d *disk) canLog() bool { return d.has(d.reserve / 2) }

// segmentSize is small enough that starting a segment cannot use up the reserve.
func (d *disk) segmentSize() int { return int(d.reserve / 4) }

func (d *disk) has(bytes uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.readAt) > diskReadingLife {
		d.measureLocked()
	}
	return d.free >= bytes
}

func (d *disk) measureLocked() {
	space, err := d.space()
	free := space.Free
	if err != nil || space.Total == 0 {
		// Some file systems cannot tell. Their writes speak for themselves.
		free = 1 << 62
	}
	d.free, d.readAt = free, time.Now()
	switch low := free < d.reserve; {
	case low && !d.low:
		d.log.Error("the disk is nearly full, so this server takes no writes; free some space",
			"dir", d.dir.Path(""), "free_bytes", free, "needed_bytes", d.reserve)
		d.low = true
	case !low && d.low:
		d.log.Info("the disk has room again")
		d.low = false
		d.takeBallast()
	}
}

// remeasure follows each append. Beside its fsync that costs nothing, and a quick
// writer could else use up the reserve on one reading.
func (d *disk) remeasure() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.measureLocked()
}

// takeBallast is best effort: a server on a full disk must still start.
func (d *disk) takeBallast() {
	d.ballast.Lock()
	defer d.ballast.Unlock()
	path := d.dir.Path(ballastFile)
	if info, err := os.Stat(path); err != nil || info.Size() < ballastSize {
		if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
			if preallocate(f, ballastSize) != nil {
				_, _ = f.Write(make([]byte, ballastSize))
			}
			_ = f.Close()
		}
	}
}

// saveVital writes a small file that Raft cannot do without, as datadir.Save does.
func saveVital[T any](d *disk, name string, value T) error {
	err := datadir.Save(d.dir, name, value)
	if err == nil {
		return nil
	}
	d.ballast.Lock()
	defer d.ballast.Unlock()
	if content, encodeErr := json.Marshal(value); encodeErr == nil && d.dir.WriteInto(ballastFile, name, content) == nil {
		return nil
	}
	return err
}
