//go:build linux

package faults

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

// mountDisk gives a server that has not started a small file system of its own.
func mountDisk(t testing.TB, a *harness.Agent) {
	disk := t.TempDir()
	harness.Check(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=32m"))
	t.Cleanup(func() { harness.Check(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	a.DataDir = filepath.Join(disk, "data")
}

// fill takes every free byte of a server's disk, until free is called.
func fill(t testing.TB, a *harness.Agent) (free func()) {
	path := filepath.Join(filepath.Dir(a.DataDir), "filler")
	filler, err := os.Create(path)
	harness.Check(t, err)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk of %s: %v", a.Name, err)
	}
	harness.Check(t, filler.Close())
	return func() { harness.Check(t, os.Remove(path)) }
}
