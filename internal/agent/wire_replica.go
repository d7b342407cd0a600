package agent

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/agenttoken"
	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/replica"
	"github.com/legate-mesh/legate/internal/telemetry"
)

var subscriptions = telemetry.NewGauge("watch.subscriptions", "Topics that somebody follows on this agent.")

func (w *wiring) wireReplica(context.Context) error {
	if w.Config.Server {
		w.source = w.store
		w.onClose(subscriptions.Track(func() float64 { return float64(w.store.Subscriptions()) }))
		w.addRoutes(httpapi.NodeRoutes(w.calls, replica.NewPublisher(w.store, w.barrier.CatchUp, w.tokenRights())))
		return nil
	}
	held := replica.New(replica.Config{
		Relay:      w.relay,
		AgentToken: func() (string, <-chan struct{}) { return w.ownTokens.Watch(agenttoken.Agent) },
		Rewound:    func() { w.reader.Forget() },
	})
	w.source, w.holdsReplica = held, held.Whole
	w.onClose(held.Close)
	w.onClose(subscriptions.Track(func() float64 { return float64(held.Subscriptions()) }))
	log := telemetry.Quiet(telemetry.Named(w.Logger, "replica"), 10*time.Minute)
	w.run("replica", func(ctx context.Context) error {
		held.Run(ctx, func(err error) { log.Warn("cannot follow the cluster's changes, and goes on trying", "error", err) })
		return nil
	})
	return nil
}

func (w *wiring) tokenRights() replica.Rights {
	if !w.Config.ACL.Enabled {
		return nil
	}
	return func(ctx context.Context, secret string) (*acl.Authorizer, error) {
		grant, err := w.tokens.Resolve(ctx, secret) // made by a later step, before any call
		return grant.Rights, err
	}
}
