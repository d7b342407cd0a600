package agent

import (
	"context"

	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/leader"
	"github.com/legate-mesh/legate/internal/ops/catalog"
	"github.com/legate-mesh/legate/internal/ops/event"
	"github.com/legate-mesh/legate/internal/ops/kv"
	"github.com/legate-mesh/legate/internal/ops/session"
	"github.com/legate-mesh/legate/internal/ops/txn"
)

// wireCatalog connects the catalog, health, KV, transactions, sessions and events.
func (w *wiring) wireCatalog(context.Context) error {
	cfg, cluster := w.Config, w.cluster()
	keys := kv.Store{Log: w.log, MaxValueSize: cfg.Limits.KVMaxValueSize, ListPolicy: cfg.ACL.EnableKeyListPolicy}
	clock := leader.NewSessionClock(cluster)
	w.duties = append(w.duties, clock.Duty(), cluster.KeyExpiry(), cluster.Reaping())

	w.addRoutes(httpapi.CatalogRoutes(catalog.Writer{Store: w.store, Log: w.log, Datacenter: cfg.Datacenter}))
	w.addRoutes(httpapi.HealthRoutes())
	w.addRoutes(httpapi.KVRoutes(keys))
	w.addRoutes(httpapi.TxnRoutes(txn.Runner{Store: w.store, Log: w.log, Keys: keys, Datacenter: cfg.Datacenter}, cfg.Limits.TxnMaxReqLen))
	w.addRoutes(httpapi.SessionRoutes(session.Manager{
		Store: w.store, Log: w.log, Clock: clock, VerifyLeader: w.raft.VerifyLeader, MinTTL: cfg.SessionTTLMin,
	}))
	w.addRoutes(httpapi.EventRoutes(event.Ring{Store: w.store, Log: w.log, Tokens: w.tokens}))
	w.addRoutes(httpapi.LeftOutRoutes())
	return nil
}
