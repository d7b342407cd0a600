package nodesync

import (
	"context"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/relay"
)

// Neither call names a node: the caller's key does.
var (
	inventoryCall = relay.Call[struct{}, model.Inventory]{Name: "inventory", Repeatable: true}
	syncCall      = relay.Call[model.SyncRequest, model.SyncResponse]{Name: "sync"}
)

// Handle makes s answer the calls of every agent's Client.
func (s *Server) Handle(calls *relay.Calls) {
	inventoryCall.Handle(calls, func(_ context.Context, from relay.Origin, _ struct{}) (model.Inventory, error) {
		return s.Inventory(from.Name)
	})
	syncCall.Handle(calls, func(ctx context.Context, from relay.Origin, request model.SyncRequest) (model.SyncResponse, error) {
		return s.Sync(ctx, from.Name, request)
	})
}

// Client reaches the leader's Server for this agent's node. With no leader it
// fails at once, since the sync paces its own retries.
type Client struct{ Calls *relay.Calls }

// Inventory calls Server.Inventory.
func (c Client) Inventory(ctx context.Context) (model.Inventory, error) {
	return inventoryCall.Try(ctx, c.Calls, struct{}{})
}

// Sync calls Server.Sync.
func (c Client) Sync(ctx context.Context, request model.SyncRequest) (model.SyncResponse, error) {
	return syncCall.Try(ctx, c.Calls, request)
}
