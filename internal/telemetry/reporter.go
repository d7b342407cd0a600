package telemetry

import (
	"context"
	"log/slog"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// reportInterval is Consul's: the span of a Summary, and the time between pushes to statsd.
const reportInterval = 10 * time.Second

// ReportOptions say how metrics are named and chosen, and where they are pushed.
type ReportOptions struct {
	Prefix   string
	Hostname string // put into the names of gauges, as Consul does, unless empty
	Filter   Filter

	Statsd, Dogstatsd string // HOST:PORT or unix://PATH; empty for none
	DogstatsdTags     []string
}

// Filter chooses metrics by their prefixed names. The longest rule that matches decides.
type Filter struct {
	Default bool
	Rules   []string // "+prefix" allows, and "-prefix" blocks
}

func (f *Filter) allows(name string) bool {
	allowed, longest := f.Default, 0
	for _, rule := range f.Rules {
		if rule == "" || rule[0] != '+' && rule[0] != '-' || !strings.HasPrefix(name, rule[1:]) {
			continue
		}
		if len(rule) > longest || len(rule) == longest && rule[0] == '-' {
			allowed, longest = rule[0] == '+', len(rule)
		}
	}
	return allowed
}

// Summary is the metrics of one interval, in the shape of Consul's JSON.
type Summary struct {
	Timestamp string
	Gauges    []GaugeValue
	Points    []struct{} // always empty
	Counters  []SampledValue
	Samples   []SampledValue
}

// GaugeValue is one gauge of a Summary.
type GaugeValue struct {
	Name   string
	Value  float64
	Labels map[string]string
}

// SampledValue is one counter or timer of a Summary.
type SampledValue struct {
	Name                              string
	Count                             uint64
	Rate, Sum, Min, Max, Mean, Stddev float64
	Labels                            map[string]string
}

// A Reporter shows the process's metrics. A process has one at a time.
type Reporter struct {
	options ReportOptions
	filter  atomic.Pointer[Filter]
	log     *slog.Logger

	mu       sync.Mutex
	began    time.Time           // of the interval that is running
	counted  map[*Counter]uint64 // each counter's value then
	finished *Summary            // the interval before, or nil
	rolled   chan struct{}       // closed when the running interval ends
}

// NewReporter returns a Reporter, which must be Run.
func NewReporter(options ReportOptions, log *slog.Logger) *Reporter {
	r := &Reporter{options: options, log: log, began: time.Now(), counted: map[*Counter]uint64{}, rolled: make(chan struct{})}
	r.SetFilter(options.Filter)
	return r
}

// SetFilter replaces the filter.
func (r *Reporter) SetFilter(filter Filter) { r.filter.Store(&filter) }

// Run ends an interval every ten seconds, and pushes it to statsd, until ctx ends.
func (r *Reporter) Run(ctx context.Context) error {
	sinks := r.options.sinks()
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		summary := r.roll()
		for _, sink := range sinks {
			if err := sink.push(ctx, summary); sink.trouble.Changed(err) && err != nil && ctx.Err() == nil {
				r.log.Warn("cannot send metrics; trying again quietly", "address", sink.address, "error", err)
			}
		}
	}
}

// Summary returns the gauges as they are now, with the counters and timers of
// the last whole interval, or of the first one so far. The channel is closed
// when the running interval ends.
func (r *Reporter) Summary() (Summary, <-chan struct{}) {
	gauges := r.gauges()
	r.mu.Lock()
	defer r.mu.Unlock()
	summary := r.finished
	if summary == nil {
		summary = r.measureLocked(false)
	}
	current := *summary
	current.Gauges = gauges
	return current, r.rolled
}

func (r *Reporter) roll() Summary {
	r.mu.Lock()
	r.finished, r.began = r.measureLocked(true), time.Now()
	close(r.rolled)
	r.rolled = make(chan struct{})
	r.mu.Unlock()
	summary, _ := r.Summary()
	return summary
}

// measureLocked describes the running interval. With reset it starts the next.
func (r *Reporter) measureLocked(reset bool) *Summary {
	result := &Summary{
		Timestamp: r.began.UTC().Truncate(time.Second).String(),
		Points:    []struct{}{}, Counters: []SampledValue{}, Samples: []SampledValue{},
	}
	visitAllowed(r, &declared.counters, func(f *Family[Counter], values []string, counter *Counter) {
		total := counter.Value()
		if n := total - r.counted[counter]; n > 0 {
			ones := summary{count: n, sum: float64(n), squares: float64(n), min: 1, max: 1}
			result.Counters = append(result.Counters, ones.sampled(r.prefixed(f.name), f.labelMap(values)))
		}
		if reset {
			r.counted[counter] = total
		}
	})
	visitAllowed(r, &declared.timers, func(f *Family[Timer], values []string, timer *Timer) {
		if recent := timer.readRecent(reset); recent.count > 0 {
			result.Samples = append(result.Samples, recent.sampled(r.prefixed(f.name), f.labelMap(values)))
		}
	})
	return result
}

func (r *Reporter) gauges() []GaugeValue {
	gauges := []GaugeValue{}
	visitAllowed(r, &declared.gauges, func(f *Family[Gauge], values []string, gauge *Gauge) {
		name := f.name
		if r.options.Hostname != "" {
			name = r.options.Hostname + "." + name
		}
		if value := gauge.Value(); !math.IsNaN(value) && !math.IsInf(value, 0) {
			gauges = append(gauges, GaugeValue{Name: r.prefixed(name), Value: value, Labels: f.labelMap(values)})
		}
	})
	return gauges
}

func (r *Reporter) prefixed(name string) string {
	if r.options.Prefix == "" {
		return name
	}
	return r.options.Prefix + "." + name
}

// visitAllowed visits each series that the filter lets through, in order of name.
func visitAllowed[M Counter | Gauge | Timer](r *Reporter, list *familyList[M], visit func(*Family[M], []string, *M)) {
	for _, family := range list.sorted() {
		if r.filter.Load().allows(r.prefixed(family.name)) {
			family.each(func(values []string, metric *M) { visit(family, values, metric) })
		}
	}
}

func (s summary) sampled(name string, labels map[string]string) SampledValue {
	n := float64(s.count)
	value := SampledValue{
		Name: name, Labels: labels, Count: s.count,
		Rate: s.sum / reportInterval.Seconds(), Sum: s.sum, Min: s.min, Max: s.max, Mean: s.sum / n,
	}
	if s.count > 1 {
		value.Stddev = math.Sqrt(max(0, (s.squares-s.sum*s.sum/n)/(n-1)))
	}
	return value
}
