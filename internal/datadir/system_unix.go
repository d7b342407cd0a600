//go:build unix

package datadir

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func tryLock(f *os.File) (bool, error) {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

// SyncDir makes the creations, renames and removals in a directory durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	err = dir.Sync()
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOTSUP) {
		err = nil // some network file systems cannot sync a directory
	}
	return errors.Join(err, dir.Close())
}

func diskSpace(path string) (Space, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	return Space{Total: stat.Blocks * uint64(stat.Bsize), Free: uint64(stat.Bavail) * uint64(stat.Bsize)}, err //nolint:unconvert // the types differ between systems
}
