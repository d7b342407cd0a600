package workload

import "os"

// tryLock returns nil: Windows cannot lock a directory, so none is swept.
func tryLock(string) *os.File { return nil }
