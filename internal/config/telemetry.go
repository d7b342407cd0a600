package config

import (
	"log/slog"
	"os"

	"github.com/legate-mesh/legate/internal/telemetry"
)

// Level returns log_level.
func (l Log) Level() slog.Level {
	level, _ := telemetry.ParseLevel(l.LogLevel) // Load has refused any other name
	return level
}

// LogOptions returns the settings of the agent's log.
func (l Log) LogOptions() telemetry.LogOptions {
	options := telemetry.LogOptions{
		Name: "agent", Level: l.Level(), JSON: l.LogJSON,
		File: telemetry.RotateOptions{Path: l.LogFile, MaxBytes: l.LogRotateBytes, MaxAge: l.LogRotateDuration, MaxFiles: l.LogRotateMaxFiles},
	}
	if l.EnableSyslog {
		options.SyslogFacility = l.SyslogFacility
	}
	return options
}

// ReportOptions returns the settings of the agent's metrics.
func (t Telemetry) ReportOptions() telemetry.ReportOptions {
	options := telemetry.ReportOptions{
		Prefix: t.MetricsPrefix, Filter: telemetry.Filter{Default: t.FilterDefault, Rules: t.PrefixFilter},
		Statsd: t.StatsdAddress, Dogstatsd: t.DogstatsdAddr, DogstatsdTags: t.DogstatsdTags,
	}
	if !t.DisableHostname {
		options.Hostname, _ = os.Hostname() // without one, the names simply lack it
	}
	return options
}
