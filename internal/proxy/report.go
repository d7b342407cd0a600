package proxy

import (
	"errors"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/proxy/accesslog"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// The directions of traffic.
const (
	inbound  = "inbound"
	outbound = "outbound"
	exposed  = "exposed"
)

// An outcome is how a connection or a request ended. That of a request which
// the application answered is the class of its status, such as "2xx".
type outcome string

const (
	connected   outcome = "connected"
	denied      outcome = "denied"
	unreachable outcome = "unreachable"
	timedOut    outcome = "timeout"
	reset       outcome = "reset"
	cancelled   outcome = "cancelled"
	notExposed  outcome = "not_exposed"
	unsupported outcome = "unsupported"
)

func answeredWith(status int) outcome { return outcome(strconv.Itoa(status/100) + "xx") }

var (
	connectionCount = telemetry.NewCounters("proxy.connections", "TCP connections, counted as they open or fail to.",
		"direction", "source", "destination", "outcome")
	openConnections = telemetry.NewGauges("proxy.connections.open", "TCP connections that are open.", "direction", "source", "destination")
	requestCount    = telemetry.NewCounters("proxy.requests", "HTTP requests that have ended.", "direction", "source", "destination", "outcome")
	requestTime     = telemetry.NewTimers("proxy.request.time", "Time from a request's headers to the end of its answer.",
		"direction", "source", "destination")
	byteCount = telemetry.NewCounters("proxy.bytes", "Bytes of ended connections and of HTTP bodies, from the source or to it.",
		"direction", "source", "destination", "flow")
	retryCount    = telemetry.NewCounters("proxy.retries", "HTTP requests that were sent again.", "source", "destination")
	ejectionCount = telemetry.NewCounters("proxy.ejections", "Times that an instance was taken out of turn for its answers.", "source", "destination")
)

func newEntry(direction, source, destination, from string) accesslog.Entry {
	return accesslog.Entry{Start: time.Now(), Direction: direction, Source: source, Destination: destination, Protocol: "tcp", From: from}
}

// notConnected reports a TCP connection that was not carried.
func (p *Proxy) notConnected(entry accesslog.Entry, why outcome) {
	entry.Outcome = string(why)
	connectionCount.With(entry.Direction, entry.Source, entry.Destination, entry.Outcome).Inc()
	p.ended(&entry)
}

// whileConnected reports a TCP connection that carry carries.
func (p *Proxy) whileConnected(entry *accesslog.Entry, carry func()) {
	entry.Outcome = string(connected)
	connectionCount.With(entry.Direction, entry.Source, entry.Destination, entry.Outcome).Inc()
	open := openConnections.With(entry.Direction, entry.Source, entry.Destination)
	open.Add(1)
	carry()
	open.Add(-1)
	p.ended(entry)
}

func (p *Proxy) requestEnded(entry *accesslog.Entry) {
	requestCount.With(entry.Direction, entry.Source, entry.Destination, entry.Outcome).Inc()
	requestTime.With(entry.Direction, entry.Source, entry.Destination).Since(entry.Start)
	p.ended(entry)
}

func (p *Proxy) ended(entry *accesslog.Entry) {
	if entry.Received > 0 {
		byteCount.With(entry.Direction, entry.Source, entry.Destination, "from_source").Add(uint64(entry.Received))
	}
	if entry.Sent > 0 {
		byteCount.With(entry.Direction, entry.Source, entry.Destination, "to_source").Add(uint64(entry.Sent))
	}
	if log := p.accessLog.Load(); log != nil {
		entry.Milliseconds = time.Since(entry.Start).Milliseconds()
		log.Write(*entry)
	}
}

// applyReports leaves p.reports at what is in force, so that the next call tries again what failed.
func (p *Proxy) applyReports(want Reports) error {
	return errors.Join(p.applyAccessLog(want.AccessLog), p.applyMetrics(want.MetricsAddress))
}

func (p *Proxy) applyAccessLog(destination string) (err error) {
	if destination == p.reports.AccessLog {
		return nil
	}
	var next *accesslog.Log
	if destination != "" {
		if next, err = accesslog.Open(destination, p.log); err != nil {
			return err
		}
	}
	if old := p.accessLog.Swap(next); old != nil {
		old.Close()
	}
	p.reports.AccessLog = destination
	return nil
}

func (p *Proxy) applyMetrics(address string) error {
	if address == p.reports.MetricsAddress {
		return nil
	}
	if p.reports.MetricsAddress != "" {
		p.stopMetrics()
		p.reports.MetricsAddress = ""
	}
	if address == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(p.ctx, "tcp", address)
	if err != nil {
		return listenError("metrics", err, "give them another port")
	}
	// The binary declares an agent's metrics too.
	reporter := telemetry.NewReporter(telemetry.ReportOptions{Prefix: "consul", Filter: telemetry.Filter{Rules: []string{"+consul.proxy."}}}, p.log)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", reporter.Prometheus())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: model.HandshakeTimeout, IdleTimeout: callerIdleTimeout}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	p.reports.MetricsAddress, p.stopMetrics = address, func() {
		_ = server.Close()
		serving.Wait()
	}
	p.log.Info("serving metrics", "address", listener.Addr().String())
	return nil
}
