package telemetry

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

const (
	maxLabels = 4
	// maxSeries bounds a Family. Further label values are counted together, as overflowLabel.
	maxSeries     = 1000
	overflowLabel = "other"
)

type labelValues [maxLabels]string

// A Family is a metric with labels.
type Family[M Counter | Gauge | Timer] struct {
	name, help string
	labels     []string

	mu     sync.RWMutex
	series map[labelValues]*M
}

// With returns the metric for one value of each label. A hot path should keep the result.
func (f *Family[M]) With(values ...string) *M {
	if len(values) != len(f.labels) {
		panic(fmt.Sprintf("telemetry: %s has %d labels, not %d", f.name, len(f.labels), len(values)))
	}
	var key labelValues
	copy(key[:], values)
	f.mu.RLock()
	metric := f.series[key]
	f.mu.RUnlock()
	if metric != nil {
		return metric
	}
	return f.add(key)
}

func (f *Family[M]) add(key labelValues) *M {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range f.labels {
		key[i] = strings.ToValidUTF8(key[i], "?")
	}
	if f.series[key] == nil && len(f.series) >= maxSeries {
		for i := range f.labels {
			key[i] = overflowLabel
		}
	}
	if f.series[key] == nil {
		f.series[key] = new(M)
	}
	return f.series[key]
}

// each visits the family's series in a stable order, with no lock held.
func (f *Family[M]) each(visit func(values []string, metric *M)) {
	f.mu.RLock()
	series := maps.Clone(f.series)
	f.mu.RUnlock()
	byValues := func(a, b labelValues) int { return slices.Compare(a[:], b[:]) }
	for _, key := range slices.SortedFunc(maps.Keys(series), byValues) {
		visit(key[:len(f.labels)], series[key])
	}
}

func (f *Family[M]) labelMap(values []string) map[string]string {
	labels := make(map[string]string, len(values))
	for i, value := range values {
		labels[f.labels[i]] = value
	}
	return labels
}

// declared holds every metric of the program. Like the runtime's own figures,
// metrics belong to the process.
var declared struct {
	counters familyList[Counter]
	gauges   familyList[Gauge]
	timers   familyList[Timer]
}

type familyList[M Counter | Gauge | Timer] struct {
	mu     sync.Mutex
	byName map[string]*Family[M]
}

// declare returns the family called name, which two packages may share.
func declare[M Counter | Gauge | Timer](list *familyList[M], name, help string, labels []string) *Family[M] {
	if len(labels) > maxLabels {
		panic(fmt.Sprintf("telemetry: %s has more than %d labels", name, maxLabels))
	}
	list.mu.Lock()
	defer list.mu.Unlock()
	if list.byName == nil {
		list.byName = map[string]*Family[M]{}
	}
	if list.byName[name] == nil {
		list.byName[name] = &Family[M]{name: name, help: help, labels: labels, series: map[labelValues]*M{}}
	}
	return list.byName[name]
}

// sorted returns the families by name.
func (l *familyList[M]) sorted() []*Family[M] {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(maps.Values(l.byName), func(a, b *Family[M]) int { return strings.Compare(a.name, b.name) })
}
