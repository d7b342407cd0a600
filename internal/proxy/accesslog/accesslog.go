// Package accesslog writes a line of JSON for each connection or request that a
// proxy has carried. A slow reader or disk loses lines, and delays no traffic.
package accesslog

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/legate-mesh/legate/internal/telemetry"
)

const (
	maxQueued = 4096
	// closeTimeout is how long Close waits for a reader that has stopped reading.
	closeTimeout = 2 * time.Second
)

var dropped = telemetry.NewCounters("proxy.access_log.dropped", "Access log lines that were lost, because the log was too slow or could not be written.")

// An Entry is one line. Where Consul's default format has the same fact, it has Consul's key.
type Entry struct {
	Start       time.Time `json:"start_time"`
	Direction   string    `json:"direction"`
	Source      string    `json:"source"`
	Destination string    `json:"destination"`
	Outcome     string    `json:"outcome"`
	Protocol    string    `json:"protocol"`

	Method    string `json:"method,omitempty"`
	Authority string `json:"authority,omitempty"`
	Path      string `json:"path,omitempty"` // without the query, which may hold a secret
	Status    int    `json:"response_code,omitempty"`
	UserAgent string `json:"user_agent,omitempty"`
	RequestID string `json:"request_id,omitempty"`
	Retries   int    `json:"retries,omitempty"`

	From         string `json:"downstream_remote_address"`
	To           string `json:"upstream_host,omitempty"`
	Received     int64  `json:"bytes_received"` // from the caller
	Sent         int64  `json:"bytes_sent"`
	Milliseconds int64  `json:"duration"`
}

// A Log is safe for concurrent use.
type Log struct {
	queue         chan Entry
	closing, done chan struct{}
}

// Open starts a log to "stdout", "stderr" or a file, to which it appends. The caller must Close it.
func Open(destination string, trouble *slog.Logger) (*Log, error) {
	switch destination {
	case "stdout":
		return start(os.Stdout, func() {}, trouble), nil
	case "stderr":
		return start(os.Stderr, func() {}, trouble), nil
	}
	file, err := os.OpenFile(destination, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("the access log: %w", err)
	}
	return start(file, func() { _ = file.Close() }, trouble), nil
}

func start(to io.Writer, release func(), trouble *slog.Logger) *Log {
	l := &Log{queue: make(chan Entry, maxQueued), closing: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(l.done)
		defer release()
		l.run(to, trouble)
	}()
	return l
}

// Write queues an entry. It does not wait.
func (l *Log) Write(entry Entry) {
	select {
	case l.queue <- entry:
	default:
		dropped.With().Inc()
	}
}

// Close writes what is queued.
func (l *Log) Close() {
	close(l.closing)
	select {
	case <-l.done:
	case <-time.After(closeTimeout):
	}
}

func (l *Log) run(to io.Writer, log *slog.Logger) {
	var trouble telemetry.Trouble
	out := bufio.NewWriter(to)
	for {
		var entry Entry
		select {
		case entry = <-l.queue:
		case <-l.closing:
			if len(l.queue) == 0 {
				return
			}
			continue
		}
		err := writeLine(out, &entry)
		if err == nil && len(l.queue) == 0 {
			err = out.Flush()
		}
		if err != nil {
			out.Reset(to)
			dropped.With().Inc()
			if trouble.Changed(err) {
				log.Warn("cannot write the access log", "error", err)
			}
		}
	}
}

// writeLine never splits a line between writes, since the proxy's own log may go to the same place.
func writeLine(out *bufio.Writer, entry *Entry) error {
	line, err := json.Marshal(entry)
	if err == nil && len(line) >= out.Available() {
		err = out.Flush()
	}
	if err == nil {
		_, err = out.Write(append(line, '\n'))
	}
	return err
}
