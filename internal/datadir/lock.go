package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// acquireLock takes the directory's lock. The system releases it when the
// file is closed or the process dies, so it is never stale.
func acquireLock(root string) (*os.File, error) {
	path := filepath.Join(root, lockFile)
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, unusable(root, err)
	}
	locked, err := tryLock(f)
	if err != nil {
		return nil, errors.Join(unusable(root, fmt.Errorf("locking it: %w", err)), f.Close())
	}
	if !locked {
		refusal := fmt.Errorf("data directory %q %w by %s (stop that agent, or give this one its own -data-dir)", root, ErrInUse, holder(path))
		return nil, errors.Join(refusal, f.Close())
	}
	// The process ID only improves the message above, so a full disk must not
	// stop the start here. The fixed width covers any earlier ID.
	_, _ = fmt.Fprintf(f, "%-10d\n", os.Getpid())
	return f, nil
}

func holder(lockPath string) string {
	text, err := readLine(lockPath)
	if pid, parseErr := strconv.Atoi(text); err == nil && parseErr == nil {
		return fmt.Sprintf("process %d", pid)
	}
	return "another process"
}
