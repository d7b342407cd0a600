package consensus

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/model"
)

const (
	// A leader refuses writes while less than leaderReserve is free. It does so
	// before Raft sees them, because Raft answers a failed append by giving up
	// the lead, which would stop reads too. What is left carries elections.
	leaderReserve = 32 << 20
	// The log itself holds out longer, so that it takes what a leader admitted.
	logReserve = 16 << 20

	// The ballast is given up when a vote cannot be saved, which Raft treats
	// as fatal.
	ballastFile = "raft/ballast"
	ballastSize = 256 << 10

	diskReadingLife = 100 * time.Millisecond
)

var errDiskFull = model.Refused("the server's disk is full (free some space on the volume of its -data-dir)")

// disk tracks the free space under the data directory.
type disk struct {
	dir *datadir.Dir
	log *slog.Logger

	mu     sync.Mutex
	free   uint64 // at the last reading, less what was logged since
	readAt time.Time
	low    bool
}

// has reports whether at least reserve bytes are free.
func (d *disk) has(reserve uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.readAt) > diskReadingLife {
		d.measureLocked()
	}
	return d.free >= reserve
}

func (d *disk) measureLocked() {
	free, err := d.dir.FreeSpace()
	if err != nil {
		// Some file systems cannot tell. Their writes speak for themselves.
		free = 1 << 62
	}
	d.free, d.readAt = free, time.Now()
	switch low := free < leaderReserve; {
	case low && !d.low:
		d.log.Error("the disk is nearly full, so this server takes no writes; free some space",
			"dir", d.dir.Path(""), "free_bytes", free, "needed_bytes", leaderReserve)
		d.low = true
	case !low && d.low:
		d.log.Info("the disk has room again")
		d.low = false
		d.takeBallast()
	}
}

// spent counts bytes that were written since the last reading.
func (d *disk) spent(bytes int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.free -= min(d.free, uint64(bytes))
}

// takeBallast is best effort: a server on a full disk must still start.
func (d *disk) takeBallast() {
	path := d.dir.Path(ballastFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
			if preallocate(f, ballastSize) != nil {
				_, _ = f.Write(make([]byte, ballastSize))
			}
			_ = f.Close()
		}
	}
}

// saveVital writes a small file that Raft cannot do without.
func saveVital[T any](d *disk, name string, value T) error {
	err := datadir.Save(d.dir, name, value)
	if err != nil && d.dir.Remove(ballastFile) == nil {
		err = datadir.Save(d.dir, name, value)
	}
	return err
}
