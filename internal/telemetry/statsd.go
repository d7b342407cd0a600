package telemetry

import (
	"context"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxDatagram = 1400 // fits an Ethernet frame
	pushTimeout = 2 * time.Second
)

// statsdSink is one statsd or DogStatsD server.
type statsdSink struct {
	address string
	tagged  bool // DogStatsD: labels are tags, not parts of the name
	tags    []string
	trouble Trouble
}

func (o ReportOptions) sinks() []*statsdSink {
	all := []*statsdSink{{address: o.Statsd}, {address: o.Dogstatsd, tagged: true, tags: o.DogstatsdTags}}
	return slices.DeleteFunc(all, func(s *statsdSink) bool { return s.address == "" })
}

// push sends one interval. It dials each time, so that a server may move or restart.
func (s *statsdSink) push(ctx context.Context, summary Summary) error {
	network := "udp"
	address, isSocket := strings.CutPrefix(s.address, "unix://")
	if isSocket {
		network = "unixgram"
	}
	conn, err := (&net.Dialer{Timeout: pushTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetWriteDeadline(time.Now().Add(pushTimeout)); err != nil {
		return err
	}
	for _, datagram := range pack(s.lines(summary)) {
		if _, err := conn.Write(datagram); err != nil {
			return withoutLocalPort(err)
		}
	}
	return nil
}

// withoutLocalPort makes the errors of successive sockets read alike.
func withoutLocalPort(err error) error {
	if op, ok := err.(*net.OpError); ok { //nolint:errorlint // a Conn returns it unwrapped
		return op.Err
	}
	return err
}

func (s *statsdSink) lines(summary Summary) []string {
	var lines []string
	for _, gauge := range summary.Gauges {
		lines = append(lines, s.line(gauge.Name, gauge.Labels, gauge.Value, "g"))
	}
	for _, counter := range summary.Counters {
		lines = append(lines, s.line(counter.Name, counter.Labels, counter.Sum, "c"))
	}
	for _, timer := range summary.Samples {
		// The mean, at a sample rate that restores the count.
		lines = append(lines, s.line(timer.Name, timer.Labels, timer.Mean, "ms|@"+decimal(1/float64(timer.Count))))
	}
	return lines
}

var statsdEscaper = strings.NewReplacer(":", "_", "|", "_", "@", "_", "#", "_", ",", "_", " ", "_", "\n", "_")

func (s *statsdSink) line(name string, labels map[string]string, value float64, kind string) string {
	parts, tags := []string{name}, slices.Clone(s.tags)
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		if s.tagged {
			tags = append(tags, label+":"+statsdEscaper.Replace(labels[label]))
		} else {
			parts = append(parts, labels[label])
		}
	}
	line := statsdEscaper.Replace(strings.Join(parts, ".")) + ":" + decimal(value) + "|" + kind
	if len(tags) > 0 {
		line += "|#" + strings.Join(tags, ",")
	}
	return line + "\n"
}

func decimal(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

func pack(lines []string) [][]byte {
	var datagrams [][]byte
	for _, line := range lines {
		if last := len(datagrams) - 1; last >= 0 && len(datagrams[last])+len(line) <= maxDatagram {
			datagrams[last] = append(datagrams[last], line...)
		} else {
			datagrams = append(datagrams, []byte(line))
		}
	}
	return datagrams
}
