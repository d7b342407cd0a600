package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/e2e/history"
)

func registerClient(ctx context.Context, calls *history.History, id int, a *harness.Agent) {
	random := rand.New(rand.NewPCG(uint64(id), 1))
	for n := 0; ctx.Err() == nil; n++ {
		calls.Change(ctx, a, fmt.Sprint("register/", random.IntN(3)), fmt.Sprint(id, "-", n), random)
		time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond) // keeps the history short enough to check
	}
}

func registerWaitForWrites(t *testing.T, calls *history.History) {
	t.Helper()
	goal := calls.Writes() + 60
	harness.Eventually(t, "writes", func() error {
		if answered := calls.Writes(); answered < goal {
			return fmt.Errorf("%d of %d were answered", answered, goal)
		}
		return nil
	})
}

func TestKVIsLinearizableWhileLeadersAreKilledAndPaused(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 1, harness.Config{HCL: storageEager})
	calls := history.New()
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer cancel()
	for id, agent := range slices.Repeat(cluster.Agents(), 2) {
		clients.Go(func() { registerClient(ctx, calls, id, agent) })
	}

	for range 2 {
		registerWaitForWrites(t, calls)
		killed := cluster.Leader()
		killed.Kill()
		registerWaitForWrites(t, calls)
		killed.Start().WaitLeader()

		paused := cluster.Leader()
		paused.Pause()
		cluster.Leader(paused)
		registerWaitForWrites(t, calls)
		paused.Resume() // it wakes to requests that it may think it can answer
	}
	registerWaitForWrites(t, calls)
	cancel()
	clients.Wait()
	leader := cluster.Leader()
	readAll := func() {
		for key := range 3 {
			if _, ok := calls.Get(t.Context(), leader, fmt.Sprint("register/", key), history.Consistent); !ok {
				t.Fatal("the last read failed")
			}
		}
	}
	readAll()
	harness.Check(t, calls.Check())

	// The check can fail: a write that it does not know of breaks it.
	leader.CLI("kv", "delete", "-recurse", "register/").OK()
	readAll()
	if err := calls.Check(); !errors.Is(err, history.ErrNotLinearizable) {
		t.Errorf("with the keys deleted, the check says: %v", err)
	}
}
