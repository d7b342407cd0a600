package e2e

import (
	"net/http"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/legate-mesh/legate/e2e/harness"
)

// storageFill writes large values until one fails, and returns that failure.
func storageFill(t *testing.T, ledger *storageLedger, server *harness.Agent) error {
	for range 500 {
		if err := ledger.write(t.Context(), server, 100<<10); err != nil {
			return err
		}
	}
	t.Fatal("every write succeeded")
	return nil
}

// A limit on the size of files fails a write halfway, with no warning from the
// count of free space.
func TestAWriteThatTheDiskRefusesFailsAndCorruptsNothing(t *testing.T) {
	t.Parallel()
	server := harness.Server(t, harness.Config{})
	var unlimited unix.Rlimit
	harness.Check(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &unlimited))
	harness.Check(t, unix.Prlimit(server.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1 << 20, Max: unlimited.Max}, nil))

	ledger := newStorageLedger()
	t.Log(storageFill(t, ledger, server))
	ledger.verify(t, server)
	server.Put("/v1/kv/large", string(make([]byte, 200<<10))).Want(http.StatusInternalServerError, "file too large")

	harness.Check(t, unix.Prlimit(server.PID(), unix.RLIMIT_FSIZE, &unlimited, nil))
	harness.Check(t, ledger.write(t.Context(), server, 10))
	server.Kill()
	server.Start().WaitLeader()
	ledger.verify(t, server)
	server.Get("/v1/kv/large").Want(http.StatusNotFound)
	harness.Check(t, ledger.write(t.Context(), server, 100<<10))
}
