//go:build interop

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

// storageSmallDisk mounts a small file system in a namespace of its own. It
// returns the mount point inside that, the same as the test sees it, and a
// command that enters the namespace.
func storageSmallDisk(t *testing.T) (inside, outside string, enter []string) {
	inside = t.TempDir()
	holder := harness.Start(t, harness.Command{Path: harness.Tool(t, "unshare"), Args: []string{
		"--user", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=16m tmpfs "$0" && echo mounted && exec sleep 600`, inside,
	}})
	holder.WaitLog("mounted")
	enter = []string{harness.Tool(t, "nsenter"), "--target", strconv.Itoa(holder.PID()), "--user", "--mount", "--preserve-credentials"}
	return inside, fmt.Sprintf("/proc/%d/root%s", holder.PID(), inside), enter
}

func TestInteropAFullDiskFailsWritesAndNothingElse(t *testing.T) {
	t.Parallel()
	inside, outside, enter := storageSmallDisk(t)
	server := harness.New(t, harness.Config{Args: []string{"-server", "-bootstrap-expect=1"}, Wrap: enter})
	server.DataDir = filepath.Join(inside, "data")
	server.Start().WaitLeader()
	neighbour := filepath.Join(outside, "neighbour")
	harness.Check(t, os.WriteFile(neighbour, make([]byte, 8<<20), 0o600))

	ledger := newStorageLedger()
	if err := storageFill(t, ledger, server); !strings.Contains(err.Error(), "disk is full") {
		t.Errorf("the write failed with: %v", err)
	}
	ledger.verify(t, server)

	// Another program takes the very last byte, and the server crashes.
	if err := os.WriteFile(neighbour+"2", make([]byte, 16<<20), 0o600); err == nil {
		t.Fatal("the disk did not fill")
	}
	harness.Eventually(t, "a refusal", func() error { return server.Put("/v1/kv/k", "v").Is(http.StatusInternalServerError, "disk is full") })
	server.Kill()
	server.Start().WaitLeader()
	ledger.verify(t, server)

	harness.Check(t, os.Remove(neighbour))
	harness.Eventually(t, "a write", func() error { return ledger.write(t.Context(), server, 100<<10) })
	server.Restart().WaitLeader()
	ledger.verify(t, server)
}
