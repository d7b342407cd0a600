package consensus

import (
	"os"

	"golang.org/x/sys/unix"
)

func preallocate(f *os.File, size int64) error { return unix.Fallocate(int(f.Fd()), 0, 0, size) }

// syncData makes f's content and size durable, without waiting for its times.
func syncData(f *os.File) error { return unix.Fdatasync(int(f.Fd())) }
