//go:build unix

package workload

import (
	"os"
	"syscall"
)

// tryLock returns nil if another process holds the directory. Closing the result lets go of it.
func tryLock(path string) *os.File {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = dir.Close()
		return nil
	}
	return dir
}
