package harness

import (
	"testing"
	"time"
)

// Patience is how long the harness waits for anything. It is long so that a
// loaded machine fails no test; a test of a promised time uses Within.
const Patience = 30 * time.Second

// Eventually polls until check returns nil, and fails with its last error otherwise.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	Within(t, Patience, what, check)
}

// Within is Eventually with a limit of the caller's.
func Within(t testing.TB, limit time.Duration, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		// The last try starts after the deadline, so a stalled test cannot miss a success.
		late := time.Now().After(deadline)
		err := check()
		if err == nil {
			return
		}
		if late {
			t.Fatalf("waited %v for %s: %v", limit, what, err)
		}
		time.Sleep(pause)
	}
}

// Throughout polls for the whole span, and fails as soon as check does.
func Throughout(t testing.TB, span time.Duration, what string, check func() error) {
	t.Helper()
	start := time.Now()
	for time.Since(start) < span {
		if err := check(); err != nil {
			t.Fatalf("%s held for only %v: %v", what, time.Since(start).Round(time.Millisecond), err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// Check fails the test at once on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
