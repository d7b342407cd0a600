package telemetry

import (
	"fmt"
	"log/slog"
	"strings"
)

// LevelTrace is the level below debug, which Consul has and slog lacks.
const LevelTrace = slog.LevelDebug - 4

// ParseLevel reads a level as Consul names it, in any letter case.
func ParseLevel(name string) (slog.Level, error) {
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "trace":
		return LevelTrace, nil
	case "debug":
		return slog.LevelDebug, nil
	case "info":
		return slog.LevelInfo, nil
	case "warn", "warning":
		return slog.LevelWarn, nil
	case "err", "error":
		return slog.LevelError, nil
	}
	return 0, fmt.Errorf("%.20q is not a log level: use trace, debug, info, warn or error", name)
}

// levelNames returns a level's name in JSON, and its padded tag in text.
func levelNames(level slog.Level) (name, tag string) {
	switch {
	case level >= slog.LevelError:
		return "error", "[ERROR] "
	case level >= slog.LevelWarn:
		return "warn", "[WARN]  "
	case level >= slog.LevelInfo:
		return "info", "[INFO]  "
	case level >= slog.LevelDebug:
		return "debug", "[DEBUG] "
	}
	return "trace", "[TRACE] "
}
