package agent

import (
	"context"

	"github.com/legate-mesh/legate/internal/relay"
)

func (w *wiring) wireRelay(context.Context) error {
	cfg := w.Config
	self := relay.Origin{ID: w.nodeID, Name: cfg.NodeName, Server: cfg.Server}
	w.relay = relay.New(self, relay.NewTracker(cfg.Server, cfg.Performance.RPCHoldTimeout), w.dial)
	w.onClose(w.relay.Close)
	w.calls = relay.NewCalls(w.relay)
	if cfg.Server {
		w.barrier = relay.NewBarrier(w.calls, w.store, w.raft.WaitApplied)
		w.run("relay", func(ctx context.Context) error {
			w.relay.FollowLeader(ctx, w.nodeID, w.raft.Leader)
			return nil
		})
	}
	return nil
}
