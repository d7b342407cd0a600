package telemetry

import (
	"context"
	"crypto/rand"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// ownMetrics returns a name that no other test has, and a Reporter of the metrics under it.
func ownMetrics(options ReportOptions) (name string, _ *Reporter) {
	name = "t" + rand.Text()
	options.Prefix, options.Filter = "consul", Filter{Rules: []string{"+consul." + name}}
	return name, NewReporter(options, slog.New(slog.DiscardHandler))
}

func TestSummaryCoversTheLastWholeInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		name, reporter := ownMetrics(ReportOptions{Hostname: "host"})
		counter, timer := NewCounter(name+".count", ""), NewTimer(name+".time", "")
		NewGauge(name+".level", "").Add(2)
		NewGauge(name+".absent", "").Track(math.NaN)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() { _ = reporter.Run(ctx) }()

		counter.Add(100)
		timer.Observe(time.Hour)
		if first, _ := reporter.Summary(); first.Counters[0].Count != 100 {
			t.Errorf("before any interval has ended, counters = %+v", first.Counters)
		}
		time.Sleep(reportInterval + time.Second)
		counter.Add(5)
		timer.Observe(time.Millisecond)
		timer.Observe(3 * time.Millisecond)
		time.Sleep(reportInterval)
		counter.Inc()

		got, _ := reporter.Summary()
		if c := got.Counters[0]; c.Count != 5 || c.Rate != 0.5 {
			t.Errorf("counter = %+v", c)
		}
		if s := got.Samples[0]; s.Count != 2 || s.Min != 1 || s.Max != 3 || s.Mean != 2 || s.Stddev != math.Sqrt2 {
			t.Errorf("timer = %+v", s)
		}
		if len(got.Gauges) != 1 || got.Gauges[0].Name != "consul.host."+name+".level" || got.Gauges[0].Value != 2 {
			t.Errorf("gauges = %+v", got.Gauges)
		}
	})
}

func TestLongestFilterRuleDecides(t *testing.T) {
	filter := Filter{Default: true, Rules: []string{"+a.b", "-a", "+c", "-c", "d", ""}}
	for name, want := range map[string]bool{"a.x": false, "a.b.x": true, "c": false, "d": true} {
		if got := filter.allows(name); got != want {
			t.Errorf("allows(%q) = %v", name, got)
		}
	}
}

func TestPrometheusText(t *testing.T) {
	name, reporter := ownMetrics(ReportOptions{Hostname: "host"})
	NewCounters(name+".count", "", "who").With("a\"\xff").Inc()
	NewGauge(name+".level", "").Set(2)
	timer := NewTimer(name+".time", "")
	timer.Observe(time.Millisecond)
	timer.Observe(time.Minute)
	response := httptest.NewRecorder()
	reporter.Prometheus().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	for _, want := range []string{
		`_count{who="a\"?"} 1`, "_level 2", `_time_bucket{le="0.5"} 0`, `_time_bucket{le="1"} 1`, `_time_bucket{le="+Inf"} 2`, "_time_sum 60001",
	} {
		if want = "\nconsul_" + name + want + "\n"; !strings.Contains(response.Body.String(), want) {
			t.Errorf("no line %q", want)
		}
	}
}

func TestLabelValuesAreBounded(t *testing.T) {
	name, _ := ownMetrics(ReportOptions{})
	family := NewCounters(name, "", "who")
	for i := range maxSeries + 50 {
		family.With(strconv.Itoa(i)).Inc()
	}
	if len(family.series) != maxSeries+1 || family.With(overflowLabel).Value() != 50 {
		t.Errorf("%d series, and %d counted as overflow", len(family.series), family.With(overflowLabel).Value())
	}
}

func TestStatsdDatagrams(t *testing.T) {
	server, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = server.Close() }()
	summary := Summary{
		Gauges:   []GaugeValue{{Name: "g", Value: 1.5}},
		Counters: []SampledValue{{Name: "c", Sum: 3, Labels: map[string]string{"who": "a|b"}}},
		Samples:  []SampledValue{{Name: "t", Count: 4, Mean: 2}},
	}
	address := server.LocalAddr().String()
	sinks := ReportOptions{Statsd: address, Dogstatsd: address, DogstatsdTags: []string{"env:x"}}.sinks()
	for i, want := range []string{"g:1.5|g\nc.a_b:3|c\nt:2|ms|@0.25\n", "g:1.5|g|#env:x\nc:3|c|#env:x,who:a_b\nt:2|ms|@0.25|#env:x\n"} {
		if err := sinks[i].push(t.Context(), summary); err != nil {
			t.Fatal(err)
		}
		buffer := make([]byte, maxDatagram)
		_ = server.SetReadDeadline(time.Now().Add(10 * time.Second))
		if n, _, err := server.ReadFrom(buffer); err != nil || string(buffer[:n]) != want {
			t.Errorf("received %q, %v; want %q", buffer[:n], err, want)
		}
	}
}
