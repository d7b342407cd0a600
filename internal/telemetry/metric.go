package telemetry

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A metric is declared once, in a package variable beside the code that it
// measures. Its name is Consul's without the prefix, such as "raft.apply".
// Recording takes no allocation.

// NewCounter declares a count that only rises.
func NewCounter(name, help string) *Counter { return NewCounters(name, help).With() }

// NewGauge declares a value that rises and falls.
func NewGauge(name, help string) *Gauge { return NewGauges(name, help).With() }

// NewTimer declares a distribution of durations, reported in milliseconds as Consul's are.
func NewTimer(name, help string) *Timer { return NewTimers(name, help).With() }

// NewCounters declares a Counter for each combination of the labels' values.
func NewCounters(name, help string, labels ...string) *Family[Counter] {
	return declare(&declared.counters, name, help, labels)
}

// NewGauges declares a Gauge for each combination of the labels' values.
func NewGauges(name, help string, labels ...string) *Family[Gauge] {
	return declare(&declared.gauges, name, help, labels)
}

// NewTimers declares a Timer for each combination of the labels' values.
func NewTimers(name, help string, labels ...string) *Family[Timer] {
	return declare(&declared.timers, name, help, labels)
}

// A Counter counts events.
type Counter struct{ total atomic.Uint64 }

// Inc counts one event.
func (c *Counter) Inc() { c.total.Add(1) }

// Add counts n events.
func (c *Counter) Add(n uint64) { c.total.Add(n) }

// Value returns the count since the process started.
func (c *Counter) Value() uint64 { return c.total.Load() }

// A Gauge is a current value, either kept by Set and Add or read by Track.
type Gauge struct {
	bits atomic.Uint64
	read atomic.Pointer[func() float64]
}

// Set replaces the value.
func (g *Gauge) Set(value float64) { g.bits.Store(math.Float64bits(value)) }

// Add changes the value by delta.
func (g *Gauge) Add(delta float64) {
	for {
		old := g.bits.Load()
		if g.bits.CompareAndSwap(old, math.Float64bits(math.Float64frombits(old)+delta)) {
			return
		}
	}
}

// Track makes the gauge call read for its value, until stop is called. While
// read returns NaN the gauge is left out of reports.
func (g *Gauge) Track(read func() float64) (stop func()) {
	g.read.Store(&read)
	return func() { g.read.CompareAndSwap(&read, nil) }
}

// Value returns the current value.
func (g *Gauge) Value() float64 {
	if read := g.read.Load(); read != nil {
		return (*read)()
	}
	return math.Float64frombits(g.bits.Load())
}

// timerBuckets are the upper bounds of a Timer's histogram, in milliseconds.
var timerBuckets = [...]float64{0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10000}

// A Timer measures how long something takes.
type Timer struct {
	mu      sync.Mutex
	buckets [len(timerBuckets) + 1]uint64 // the last is for what exceeds every bound
	sum     float64
	recent  summary // of the running interval
}

// Since records the time since start: defer timer.Since(time.Now()).
func (t *Timer) Since(start time.Time) { t.Observe(time.Since(start)) }

// Observe records one duration.
func (t *Timer) Observe(d time.Duration) {
	ms := float64(d) / float64(time.Millisecond)
	bucket, _ := slices.BinarySearch(timerBuckets[:], ms)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.buckets[bucket]++
	t.sum += ms
	t.recent.add(ms)
}

// readRecent returns the running interval's samples. With reset it starts the next.
func (t *Timer) readRecent(reset bool) summary {
	t.mu.Lock()
	defer t.mu.Unlock()
	recent := t.recent
	if reset {
		t.recent = summary{}
	}
	return recent
}

// histogram returns every sample so far: how many, their sum, and how many were within each bound.
func (t *Timer) histogram() (count uint64, sum float64, atMost map[float64]uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	atMost = make(map[float64]uint64, len(timerBuckets))
	for i, bound := range timerBuckets {
		count += t.buckets[i]
		atMost[bound] = count
	}
	return count + t.buckets[len(timerBuckets)], t.sum, atMost
}

// summary describes a set of samples.
type summary struct {
	count                  uint64
	sum, squares, min, max float64
}

func (s *summary) add(value float64) {
	if s.count == 0 {
		s.min, s.max = value, value
	}
	s.count++
	s.sum += value
	s.squares += value * value
	s.min, s.max = min(s.min, value), max(s.max, value)
}
