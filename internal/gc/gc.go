// Package gc paces Go's collector for a process that runs for long: seldom while
// the process is busy, and with its spare memory given back once it is quiet.
package gc

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// Pace starts to pace the collector, unless the operator has set GOGC. stop puts Go's default back.
func Pace() (stop func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { keepHeadroom(ctx) })
	running.Go(func() { trimWhenQuiet(ctx, readHeap, trim) })
	return func() {
		cancel()
		running.Wait()
	}
}

// heap is the collector's figures at one moment, in bytes.
type heap struct {
	live      uint64 // found by the last collection
	roots     uint64 // stacks and globals, which count toward Go's target too
	resident  uint64 // objects, dead or alive, and free pages that the system has not got back
	allocated uint64 // since the start
}

func readHeap() heap {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/gc/scan/stack:bytes"},
		{Name: "/gc/scan/globals:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/gc/heap/allocs:bytes"},
	}
	metrics.Read(samples)
	at := func(i int) uint64 { return samples[i].Value.Uint64() }
	return heap{live: at(0), roots: at(1) + at(2), resident: at(3) + at(4), allocated: at(5)}
}

const (
	// minHeadroom is how much may be allocated between two collections. By default
	// that is the size of the live heap, and a small agent collects all the time.
	minHeadroom = 16 << 20
	// goMinHeap is the smallest target that Go sets, before it multiplies it by the percentage.
	goMinHeap      = 4 << 20
	defaultPercent = 100
)

// percent returns the GOGC that leaves minHeadroom, or Go's default if that leaves more.
func (h heap) percent() int {
	return max(defaultPercent, int(100*minHeadroom/max(h.live+h.roots, goMinHeap)))
}

// keepHeadroom adjusts after every collection, and not on a timer: a heap that
// grows fast must not go on with the percentage of a small one.
func keepHeadroom(ctx context.Context) {
	defer debug.SetGCPercent(defaultPercent)
	for current := defaultPercent; ; {
		collected := nextCollection()
		// Setting it stops the world, so a small difference is let be.
		if next := readHeap().percent(); next < current*9/10 || next > current*11/10 {
			debug.SetGCPercent(next)
			current = next
		}
		select {
		case <-collected:
		case <-ctx.Done():
			return
		}
	}
}

// nextCollection returns a channel that is closed after the collector has next run.
func nextCollection() <-chan struct{} {
	collected := make(chan struct{})
	// It holds a pointer, since Go packs small objects without one together.
	runtime.AddCleanup(new(*byte), func(c chan struct{}) { close(c) }, collected)
	return collected
}

const (
	lookInterval = time.Second
	quietBytes   = 1 << 20 // a process that allocates less between two looks is quiet
	minSpare     = 8 << 20
	// After a trim, the next waits for this many times as long as it took.
	restFactor = 50
)

// trim collects twice: a pool lets go of its buffers only at the second, and each halves a stack at most.
func trim() {
	runtime.GC()
	debug.FreeOSMemory()
}

// trimWhenQuiet gives back what a burst of work has left. Go would keep that
// garbage for two minutes, and then the pages for as long as its target needs them.
func trimWhenQuiet(ctx context.Context, read func() heap, trim func()) {
	ticker := time.NewTicker(lookInterval)
	defer ticker.Stop()
	var notBefore time.Time
	for last := read(); ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		now := read()
		quiet, spare := now.allocated-last.allocated < quietBytes, now.resident > now.live+max(minSpare, now.live/4)
		if began := time.Now(); quiet && spare && !began.Before(notBefore) {
			trim()
			notBefore = time.Now().Add(restFactor * time.Since(began))
		}
		last = now
	}
}
