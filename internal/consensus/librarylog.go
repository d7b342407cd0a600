package consensus

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	repeatAfter     = time.Minute // for one message of a library
	rememberedLines = 256
)

// routineErrors start the messages that the libraries log as errors in a
// healthy cluster, or once an attempt while a server is away. This package
// reports a lost server and a lost leader itself, once.
var routineErrors = []string{
	"failed to heartbeat to", "failed to appendEntries to", "failed to make requestVote RPC",
	"failed to decode incoming command", "failed to flush response", "failed to get log",
	"peer has newer term", "failed to take snapshot",
}

// libraryLog carries the logs of Raft and its companions into slog. Their
// errors become warnings and everything else is for debugging, because they
// warn of every step in an ordinary election.
type libraryLog struct {
	hclog.Logger // a null logger, for the methods that nothing calls
	log          *slog.Logger
	seen         *seenLines
}

func newLibraryLog(log *slog.Logger) hclog.Logger {
	return libraryLog{hclog.NewNullLogger(), log, &seenLines{at: map[string]time.Time{}}}
}

func (l libraryLog) Info(msg string, args ...any) { l.write(slog.LevelDebug, msg, args) }
func (l libraryLog) Warn(msg string, args ...any) { l.write(slog.LevelDebug, msg, args) }

func (l libraryLog) Error(msg string, args ...any) {
	level := slog.LevelWarn
	for _, routine := range routineErrors {
		if strings.HasPrefix(msg, routine) {
			level = slog.LevelDebug
		}
	}
	l.write(level, msg, args)
}

func (l libraryLog) Named(string) hclog.Logger { return l }

func (l libraryLog) With(args ...any) hclog.Logger {
	l.log = l.log.With(asText(args)...)
	return l
}

func (l libraryLog) write(level slog.Level, msg string, args []any) {
	if ctx := context.Background(); l.log.Enabled(ctx, level) && l.seen.due(msg) {
		l.log.Log(ctx, level, msg, asText(args)...)
	}
}

// asText formats values as hclog would, since some are Raft's own internals.
func asText(args []any) []any {
	text := make([]any, len(args))
	for i, arg := range args {
		if f, ok := arg.(hclog.Format); ok && len(f) > 0 {
			text[i] = fmt.Sprintf(fmt.Sprint(f[0]), f[1:]...)
		} else {
			text[i] = fmt.Sprint(arg)
		}
	}
	return text
}

// seenLines keeps a message that recurs from filling the log.
type seenLines struct {
	mu sync.Mutex
	at map[string]time.Time
}

func (s *seenLines) due(msg string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.at[msg]) < repeatAfter {
		return false
	}
	if len(s.at) >= rememberedLines {
		clear(s.at)
	}
	s.at[msg] = time.Now()
	return true
}
