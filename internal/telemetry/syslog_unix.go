//go:build unix

package telemetry

import (
	"log/slog"
	"log/syslog"
)

// syslogSink writes to the machine's syslog daemon.
type syslogSink struct{ writer *syslog.Writer }

func openSyslog(facility string) (*syslogSink, error) {
	code, err := ParseSyslogFacility(facility)
	if err != nil {
		return nil, err
	}
	// An empty tag is the program's name, so a binary linked as consul keeps its filters.
	writer, err := syslog.New(syslog.Priority(code<<3), "")
	if err != nil {
		return nil, err
	}
	return &syslogSink{writer: writer}, nil
}

func (s *syslogSink) write(level slog.Level, line string) error {
	switch {
	case level >= slog.LevelError:
		return s.writer.Err(line)
	case level >= slog.LevelWarn:
		return s.writer.Warning(line)
	case level >= slog.LevelInfo:
		return s.writer.Notice(line)
	}
	return s.writer.Debug(line)
}

func (s *syslogSink) close() error { return s.writer.Close() }
