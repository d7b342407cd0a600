package operator

import (
	"context"
	"io"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/snapshot"
)

// A snapshot holds every token and the CA's key, so it takes the right to make
// any token.
var mayHoldAllState = acl.ACL.Write("")

// Snapshot returns the whole state. Unless stale is set, it holds every write
// that was acknowledged before the call.
func (o *Operator) Snapshot(ctx context.Context, caller ops.Caller, stale bool) (snapshot.Snapshot, error) {
	if err := caller.Rights.Require(mayHoldAllState); err != nil {
		return snapshot.Snapshot{}, err
	}
	if !stale {
		if err := o.Node.VerifyLeader(ctx); err != nil {
			return snapshot.Snapshot{}, err
		}
	}
	return o.Node.Snapshot(), nil
}

// Restore replaces the whole state with that in archive.
func (o *Operator) Restore(ctx context.Context, caller ops.Caller, archive io.Reader) error {
	if err := caller.Rights.Require(mayHoldAllState); err != nil {
		return err
	}
	return o.Node.Restore(ctx, archive)
}
