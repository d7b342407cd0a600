// Package telemetry is how the agent reports on itself: a log in Consul's two
// formats, ways to keep that log quiet, and metrics.
//
// Other packages take a *slog.Logger and know nothing of where it writes.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
)

// moduleKey is the attribute that names the part of the program that is logging.
const moduleKey = "module"

// Named returns a logger for one part of the program. Names nest: "agent.dns".
func Named(log *slog.Logger, name string) *slog.Logger { return log.With(moduleKey, name) }

// LogOptions say where a log goes and how much of it.
type LogOptions struct {
	Name           string // the outermost module, such as "agent"
	Level          slog.Level
	JSON           bool
	File           RotateOptions // no file if its Path is empty
	SyslogFacility string        // no syslog if empty
}

// Logs owns the destinations of a process's log.
type Logs struct {
	name     string
	json     bool
	level    slog.LevelVar
	monitors monitorSet

	mu     sync.Mutex // keeps lines whole and in one order everywhere
	out    io.Writer
	file   *RotatingFile
	syslog *syslogSink
}

// OpenLogs returns a log that writes to out and to whatever else options name.
func OpenLogs(out io.Writer, options LogOptions) (*Logs, error) {
	l := &Logs{name: options.Name, json: options.JSON, out: out}
	l.level.Set(options.Level)
	var err error
	if options.File.Path != "" {
		if l.file, err = OpenRotating(options.File); err != nil {
			return nil, fmt.Errorf("opening log_file: %w", err)
		}
	}
	if options.SyslogFacility != "" {
		if l.syslog, err = openSyslog(options.SyslogFacility); err != nil {
			return nil, errors.Join(fmt.Errorf("connecting to syslog: %w (start a syslog daemon, or unset enable_syslog)", err), l.Close())
		}
	}
	return l, nil
}

// NewLogger returns a logger that only writes to out, for a command that is not the agent.
func NewLogger(out io.Writer, name string, level slog.Level, json bool) *slog.Logger {
	l := &Logs{name: name, json: json, out: out}
	l.level.Set(level)
	return l.Logger()
}

// Logger returns the root logger.
func (l *Logs) Logger() *slog.Logger { return slog.New(&handler{logs: l, module: l.name}) }

// SetLevel changes the level of every logger. Monitors keep their own.
func (l *Logs) SetLevel(level slog.Level) { l.level.Set(level) }

// Close closes the file and syslog. Later lines still reach the main output.
func (l *Logs) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var fileErr, syslogErr error
	if l.file != nil {
		fileErr = l.file.Close()
	}
	if l.syslog != nil {
		syslogErr = l.syslog.close()
	}
	l.file, l.syslog = nil, nil
	return errors.Join(fileErr, syslogErr)
}

// write gives a line to each destination, whether or not another has failed.
func (l *Logs) write(level slog.Level, line []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.out.Write(line)
	if l.file != nil {
		_, fileErr := l.file.Write(line)
		err = errors.Join(err, fileErr)
	}
	if l.syslog != nil {
		err = errors.Join(err, l.syslog.write(level, string(line)))
	}
	return err
}

// handler is the slog.Handler of a Logs. Groups become dotted keys.
type handler struct {
	logs   *Logs
	module string
	group  string // empty, or ends in a dot
	attrs  []slog.Attr
}

func (h *handler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= h.logs.level.Level() || h.logs.monitors.wants(level)
}

func (h *handler) Handle(_ context.Context, record slog.Record) error {
	e := entry{time: record.Time, level: record.Level, module: h.module, message: record.Message, attrs: slices.Clip(h.attrs)}
	record.Attrs(func(attr slog.Attr) bool {
		e.attrs = appendFlat(e.attrs, h.group, attr)
		return true
	})
	h.logs.monitors.publish(&e)
	if e.level < h.logs.level.Level() {
		return nil
	}
	return h.logs.write(e.level, e.line(h.logs.json))
}

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	child := *h
	child.attrs = slices.Clip(h.attrs)
	for _, attr := range attrs {
		switch {
		case attr.Key != moduleKey:
			child.attrs = appendFlat(child.attrs, h.group, attr)
		case child.module == "":
			child.module = attr.Value.String()
		default:
			child.module += "." + attr.Value.String()
		}
	}
	return &child
}

func (h *handler) WithGroup(name string) slog.Handler {
	child := *h
	child.group += name + "."
	return &child
}

func appendFlat(attrs []slog.Attr, group string, attr slog.Attr) []slog.Attr {
	value := attr.Value.Resolve()
	if value.Kind() != slog.KindGroup {
		if attr.Key == "" {
			return attrs
		}
		return append(attrs, slog.Attr{Key: group + attr.Key, Value: value})
	}
	if attr.Key != "" {
		group += attr.Key + "."
	}
	for _, member := range value.Group() {
		attrs = appendFlat(attrs, group, member)
	}
	return attrs
}
