//go:build linux

package faults

import (
	"context"
	"net/http"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/e2e/history"
)

// A backup is a snapshot that is taken and restored under load. The checks use
// its times to tell which writes the restore must, may and must not undo.
type backup struct {
	snapshot string
	saved    history.Span
	restores []history.Span // each try that may have been applied
}

func takeBackup(c *cluster) *backup {
	called := time.Now()
	snapshot := c.must(http.MethodGet, "/v1/snapshot", "").Body
	return &backup{snapshot: snapshot, saved: history.Span{Called: called, Returned: time.Now()}}
}

func (b *backup) restore(ctx context.Context, a *harness.Agent) error {
	return settle(ctx, errandLimit, func() error {
		span := history.Span{Called: time.Now()}
		response, err := a.Try(ctx, http.MethodPut, "/v1/snapshot", b.snapshot)
		refused := history.NotApplied(response, err)
		if err == nil {
			err = response.Is(http.StatusOK)
		}
		if err == nil {
			span.Returned = time.Now()
		}
		if !refused {
			b.restores = append(b.restores, span)
		}
		return err
	})
}

func (b *backup) addTo(h *history.History) {
	if b == nil {
		return
	}
	h.Saved(b.saved)
	for _, span := range b.restores {
		h.Restored(span)
	}
}

// fate is what a restore means for an acknowledged write.
type fate int

const (
	kept fate = iota
	undone
	either
)

func (b *backup) fateOf(write history.Span) fate {
	if b == nil || write.Returned.Before(b.saved.Called) {
		return kept
	}
	result := kept
	for _, restore := range b.restores {
		switch answered := !restore.Returned.IsZero(); {
		case answered && write.Called.After(b.saved.Returned) && write.Returned.Before(restore.Called):
			return undone
		case !answered || !write.Called.After(restore.Returned):
			result = either
		}
	}
	return result
}
