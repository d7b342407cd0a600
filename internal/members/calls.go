package members

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// What agents ask of the leader's Registrar.
var (
	admitCall    = relay.Call[state.Admit, admitted]{Name: "member.admit", Repeatable: true} // servers only
	reportCall   = relay.Call[report, reportAck]{Name: "member.report"}                      // servers only
	describeCall = relay.Call[model.Profile, struct{}]{Name: "member.describe", Repeatable: true}
	leaveCall    = relay.Call[struct{}, struct{}]{Name: "member.leave", Repeatable: true}
	listCall     = relay.Call[struct{}, []Listing]{Name: "member.list", Repeatable: true}
)

type admitted struct {
	Index uint64 // at which the member is in the state
	Proof model.Proof
}

// leaveTimeout bounds a leave, which runs as a stop hook.
const leaveTimeout = 10 * time.Second

// describe tells the leader the node's profile, at the start and whenever it changes.
func (n *Node) describe(ctx context.Context, calls *relay.Calls) {
	backoff := retry.Backoff{Max: maxRedialPause}
	var trouble telemetry.Trouble
	for ctx.Err() == nil {
		profile, changed := n.profile.Get()
		_, err := describeCall.Do(ctx, calls, profile)
		if err != nil {
			if !model.IsPassing(err) && ctx.Err() == nil && trouble.Changed(err) {
				n.log.Warn("cannot update this node's entry in the catalog", "error", err)
			}
			backoff.Wait(ctx)
			continue
		}
		backoff.Reset()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
