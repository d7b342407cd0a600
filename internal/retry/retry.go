// Package retry paces attempts at something that keeps failing.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff doubles a delay from Min to Max, with jitter so that many callers
// that failed together do not return together. The zero value goes from 50 ms
// to 2 s. It is not safe for concurrent use.
type Backoff struct {
	Min, Max time.Duration

	ceiling time.Duration
}

// Next returns the next delay: between half of the current ceiling and all of it.
func (b *Backoff) Next() time.Duration {
	if b.Min <= 0 {
		b.Min = 50 * time.Millisecond
	}
	if b.Max <= 0 {
		b.Max = 2 * time.Second
	}
	b.ceiling = min(max(2*b.ceiling, b.Min), b.Max)
	return b.ceiling - rand.N(b.ceiling/2+1)
}

// Wait sleeps for the next delay. It returns false if ctx ended first.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// Reset returns to the shortest delay, after a success.
func (b *Backoff) Reset() { b.ceiling = 0 }

// Sleep waits for d. It returns false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
