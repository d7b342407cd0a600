//go:build bench

package bench

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/legate-mesh/legate/e2e/harness"
)

// call is request for an answer that needs no check but its status.
func call(a *harness.Agent, method, path, token, body string) (uint64, error) {
	return request(context.Background(), a, method, path, token, body, func([]byte) error { return nil })
}

// holds returns the check that an answer has text in it so many times.
func holds(text string, times int) func([]byte) error {
	return func(answer []byte) error {
		if got := bytes.Count(answer, []byte(text)); got != times {
			return fmt.Errorf("the answer has %s %d times, want %d: %.300s", text, got, times, answer)
		}
		return nil
	}
}

// spread runs do for each number below n, on workers goroutines.
func spread(t *testing.T, workers, n int, do func(int) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	harness.Check(t, group.Wait())
}

// hammer runs do on workers goroutines for -span, each time with a new number.
// It returns how often, and how often a second.
func hammer(t *testing.T, workers int, do func(worker, n int) error) (count int, rate float64) {
	t.Helper()
	var started atomic.Int64
	began := time.Now()
	spread(t, workers, workers, func(worker int) error {
		for time.Since(began) < *span {
			if err := do(worker, int(started.Add(1))); err != nil {
				return err
			}
		}
		return nil
	})
	return int(started.Load()), float64(started.Load()) / time.Since(began).Seconds()
}

// cpuOf returns the CPU time, in microseconds, that the processes spend while work runs.
func cpuOf(t *testing.T, processes []*harness.Process, work func()) float64 {
	before := cpuSoFar(t, processes)
	work()
	return cpuSoFar(t, processes) - before
}

// cpuSoFar returns the CPU time, in microseconds, that the processes have spent since they started.
func cpuSoFar(t *testing.T, processes []*harness.Process) float64 {
	var nanoseconds float64
	for _, p := range processes {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.PID()))
		for _, thread := range threads {
			var spent float64
			text, _ := os.ReadFile(thread)
			_, _ = fmt.Sscan(string(text), &spent)
			nanoseconds += spent
		}
	}
	if nanoseconds == 0 {
		t.Fatal("the processes have ended, or this kernel has no /proc/PID/task/*/schedstat")
	}
	return nanoseconds / 1000
}

func processesOf(agents []*harness.Agent) (processes []*harness.Process) {
	for _, a := range agents {
		processes = append(processes, a.Process)
	}
	return processes
}

// cpuEach hammers a cluster, and returns its agents' CPU time for one call of do, in microseconds.
func cpuEach(t *testing.T, cluster *harness.Cluster, workers int, do func(worker, n int) error) float64 {
	t.Helper()
	defer profile(t, agentsOf(cluster), cpuProfile)()
	var count int
	spent := cpuOf(t, processesOf(cluster.Agents()), func() { count, _ = hammer(t, workers, do) })
	return spent / float64(count)
}

// settle waits until the processes have nearly stopped working.
func settle(t *testing.T, processes []*harness.Process) {
	t.Helper()
	const look = 200 * time.Millisecond
	harness.Within(t, 5*time.Minute, "the agents to fall idle", func() error {
		if spent := cpuOf(t, processes, func() { time.Sleep(look) }); spent > float64(look.Microseconds())/20 {
			return fmt.Errorf("they used %.0f µs of CPU in %s", spent, look)
		}
		return nil
	})
}

// memoryAtRest returns the processes' memory as soon as they are idle, and again after a few seconds of that.
func memoryAtRest(t *testing.T, processes []*harness.Process) (atOnce, rested float64) {
	settle(t, processes)
	atOnce = memoryOf(t, processes)
	time.Sleep(5 * time.Second)
	return atOnce, memoryOf(t, processes)
}

// memoryOf returns the processes' resident memory, in MB.
func memoryOf(t *testing.T, processes []*harness.Process) (megabytes float64) {
	for _, p := range processes {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.PID()))
		harness.Check(t, err)
		var size, resident float64
		_, err = fmt.Sscan(string(text), &size, &resident)
		harness.Check(t, err)
		megabytes += resident * float64(os.Getpagesize()) / 1e6
	}
	return megabytes
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
