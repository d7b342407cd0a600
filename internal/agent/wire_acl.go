package agent

import (
	"context"

	"github.com/legate-mesh/legate/internal/ops"
)

type aclParts struct{}

func (w *wiring) wireACL(context.Context) error {
	w.tokens = ops.Unchecked
	return nil
}
