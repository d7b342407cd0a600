// Package audit writes who changed what, each denial and each login, as JSON
// lines. Its callers give it names and accessors, never secrets or bodies.
package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// Type says what an Event is about.
type Type string

// The types of event.
const (
	Change       Type = "change"
	Export       Type = "export" // a snapshot, which holds every secret, was read
	Denial       Type = "denial"
	UnknownToken Type = "unknown-token"
	Login        Type = "login"
	Logout       Type = "logout"
	Forward      Type = "forward" // a tunnel to a port was opened
	ForwardEnd   Type = "forward-end"
	Relay        Type = "relay" // a mesh connection was opened through the links
	RelayEnd     Type = "relay-end"
)

// Event is one line of the log.
type Event struct {
	Time     time.Time         `json:"time"`
	Type     Type              `json:"type"`
	Accessor string            `json:"accessor,omitempty"` // of the caller's token
	Node     string            `json:"node"`               // the agent at which the request entered
	Source   string            `json:"source,omitempty"`   // the caller's address
	Method   string            `json:"method"`
	Path     string            `json:"path"`
	Params   []string          `json:"params,omitempty"` // names only
	Object   map[string]string `json:"object,omitempty"` // what the path does not name
	Status   int               `json:"status"`
	Reason   string            `json:"reason,omitempty"`  // of a refusal
	Relayed  bool              `json:"relayed,omitempty"` // a server ran it, and has a line too
	// Skipped counts the UnknownToken events since the last one that was written.
	Skipped int `json:"skipped,omitempty"`
}

// unknownSpacing keeps a flood of made-up tokens from pushing the real events out of the log.
const unknownSpacing = 10 * time.Second

// Log writes events to every sink. It is safe for concurrent use.
type Log struct {
	sinks   []*telemetry.RotatingFile
	trouble *slog.Logger

	mu          sync.Mutex
	lastUnknown time.Time
	skipped     int
}

var lostEvents = telemetry.NewCounter("audit.lost", "Audit events that could not be written to a sink.")

// Open opens the sinks. The caller must Close the result.
func Open(sinks map[string]config.AuditSink, logger *slog.Logger) (*Log, error) {
	log := &Log{trouble: telemetry.Quiet(logger, time.Minute)}
	for _, name := range slices.Sorted(maps.Keys(sinks)) {
		file, err := openSink(sinks[name])
		if err != nil {
			return nil, errors.Join(fmt.Errorf("opening the audit sink %q: %w", name, err), log.Close())
		}
		log.sinks = append(log.sinks, file)
	}
	return log, nil
}

func openSink(sink config.AuditSink) (*telemetry.RotatingFile, error) {
	mode := uint64(0o600)
	if sink.Mode != "" {
		var err error
		if mode, err = strconv.ParseUint(sink.Mode, 8, 9); err != nil {
			return nil, fmt.Errorf(`mode %q is not a file mode such as "0600"`, sink.Mode)
		}
	}
	return telemetry.OpenRotating(telemetry.RotateOptions{
		Path: sink.Path, Mode: fs.FileMode(mode),
		MaxBytes: sink.RotateBytes, MaxAge: sink.RotateDuration, MaxFiles: sink.RotateMaxFiles,
	})
}

// Record stamps event with the time and writes it. A sink that fails is
// reported in the agent's log, and fails no request.
func (l *Log) Record(event Event) {
	event.Time = time.Now().UTC()
	if event.Type == UnknownToken && !l.admitUnknown(&event) {
		return
	}
	line, _ := json.Marshal(event) // its types cannot fail
	line = append(line, '\n')
	for _, sink := range l.sinks {
		if _, err := sink.Write(line); err != nil {
			lostEvents.Inc()
			l.trouble.Error("cannot write the audit log", "error", err)
		}
	}
}

func (l *Log) admitUnknown(event *Event) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.lastUnknown) < unknownSpacing {
		l.skipped++
		return false
	}
	event.Skipped, l.skipped, l.lastUnknown = l.skipped, 0, time.Now()
	return true
}

// Close closes the sinks.
func (l *Log) Close() error {
	var errs []error
	for _, sink := range l.sinks {
		errs = append(errs, sink.Close())
	}
	return errors.Join(errs...)
}
