//go:build !unix

package telemetry

import (
	"errors"
	"log/slog"
)

// syslogSink cannot be opened on a system that has no syslog.
type syslogSink struct{}

func openSyslog(string) (*syslogSink, error)       { return nil, errors.ErrUnsupported }
func (*syslogSink) write(slog.Level, string) error { return errors.ErrUnsupported }
func (*syslogSink) close() error                   { return nil }
