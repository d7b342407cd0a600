package telemetry

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// maxRemembered bounds the keys that a Limiter tracks. The oldest is forgotten first.
const maxRemembered = 1024

// A Limiter lets each key through at most once in an interval. It is safe for
// concurrent use, and its memory is bounded.
type Limiter struct {
	interval time.Duration

	mu   sync.Mutex
	seen *simplelru.LRU[string, *sighting]
}

type sighting struct {
	allowed    time.Time
	suppressed int
}

// NewLimiter returns a Limiter. With an interval of zero, a key passes once,
// and again only after Forget.
func NewLimiter(interval time.Duration) *Limiter {
	seen, _ := simplelru.NewLRU[string, *sighting](maxRemembered, nil) // fails only for a size below 1
	return &Limiter{interval: interval, seen: seen}
}

// Allow reports whether to log about key now.
func (l *Limiter) Allow(key string) bool {
	_, ok := l.admit(key)
	return ok
}

// Forget lets key through the next time. Call it when the trouble has ended.
func (l *Limiter) Forget(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen.Remove(key)
}

// admit is Allow, and also counts the refusals since key last passed.
func (l *Limiter) admit(key string) (suppressed int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last, known := l.seen.Get(key)
	if known {
		if l.interval == 0 || time.Since(last.allowed) < l.interval {
			last.suppressed++
			return 0, false
		}
		suppressed = last.suppressed
	}
	l.seen.Add(key, &sighting{allowed: time.Now()})
	return suppressed, true
}

// Quiet returns a logger that writes each message at most once in an interval,
// whatever its attributes, and then says how many it held back. With an
// interval of zero it writes each message once. Use it wherever a stranger can
// cause a line.
func Quiet(log *slog.Logger, interval time.Duration) *slog.Logger {
	return slog.New(quietHandler{Handler: log.Handler(), limiter: NewLimiter(interval)})
}

type quietHandler struct {
	slog.Handler
	limiter *Limiter
}

func (h quietHandler) Handle(ctx context.Context, record slog.Record) error {
	suppressed, ok := h.limiter.admit(record.Message)
	if !ok {
		return nil
	}
	if suppressed > 0 {
		record = record.Clone()
		record.AddAttrs(slog.Int("suppressed", suppressed))
	}
	return h.Handler.Handle(ctx, record)
}

func (h quietHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return quietHandler{Handler: h.Handler.WithAttrs(attrs), limiter: h.limiter}
}

func (h quietHandler) WithGroup(name string) slog.Handler {
	return quietHandler{Handler: h.Handler.WithGroup(name), limiter: h.limiter}
}

// Trouble lets a retry loop log a failure when it starts or changes, and once
// more when it ends. The zero value is ready for use by one goroutine.
type Trouble struct{ cause string }

// Changed records the outcome of an attempt, and reports whether it differs
// from the one before. A first success is no change.
func (t *Trouble) Changed(err error) bool {
	previous := t.cause
	t.cause = ""
	if err != nil {
		t.cause = err.Error()
	}
	return t.cause != previous
}
