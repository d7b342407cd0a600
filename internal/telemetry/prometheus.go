package telemetry

import (
	"math"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Prometheus returns a handler that serves the metrics, and those of the Go
// runtime and the process. No name holds the host's: Prometheus labels that itself.
func (r *Reporter) Prometheus() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{r}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

type collector struct{ *Reporter }

// Describe names nothing in advance, which makes this an unchecked collector:
// the filter can change what it yields.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	visitAllowed(c.Reporter, &declared.counters, func(f *Family[Counter], values []string, counter *Counter) {
		out <- prometheus.MustNewConstMetric(describe(c, f), prometheus.CounterValue, float64(counter.Value()), values...)
	})
	visitAllowed(c.Reporter, &declared.gauges, func(f *Family[Gauge], values []string, gauge *Gauge) {
		if value := gauge.Value(); !math.IsNaN(value) {
			out <- prometheus.MustNewConstMetric(describe(c, f), prometheus.GaugeValue, value, values...)
		}
	})
	visitAllowed(c.Reporter, &declared.timers, func(f *Family[Timer], values []string, timer *Timer) {
		count, sum, atMost := timer.histogram()
		out <- prometheus.MustNewConstHistogram(describe(c, f), count, sum, atMost, values...)
	})
}

func describe[M Counter | Gauge | Timer](c collector, f *Family[M]) *prometheus.Desc {
	name := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, c.prefixed(f.name))
	return prometheus.NewDesc(name, f.help, f.labels, nil)
}
