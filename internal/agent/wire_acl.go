package agent

import (
	"context"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/agenttoken"
	"github.com/legate-mesh/legate/internal/audit"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/token"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/telemetry"
)

type aclParts struct {
	ownTokens *agenttoken.Store
	audit     *audit.Log // nil if it is off
}

// wireOwnTokens comes early, because joining the cluster may need the agent's token.
func (w *wiring) wireOwnTokens(context.Context) (err error) {
	if w.ownTokens, err = agenttoken.Open(w.Config.ACL, w.dir); err != nil {
		return err
	}
	w.defaultToken = w.ownTokens.Func(agenttoken.Default)
	w.onReload(func(cfg *config.Config) error {
		w.ownTokens.Reload(cfg.ACL.Tokens)
		return nil
	})
	return nil
}

func (w *wiring) wireACL(context.Context) error {
	cfg := w.Config
	w.tokens = ops.Unchecked
	var manager *token.Manager
	if cfg.ACL.Enabled {
		w.tokens = token.WithRecovery(w.newResolver(), w.ownTokens, cfg.NodeName)
	}
	if cfg.ACL.Enabled && cfg.Server {
		manager = token.NewManager(w.cluster(), cfg.Datacenter, w.dir.Path(token.ResetFile))
		w.duties = append(w.duties, token.Duties(w.cluster(), string(cfg.ACL.Tokens.InitialManagement))...)
		w.duties = append(w.duties, manager.LeaseDuty())
	}
	w.addRoutes(httpapi.ACLRoutes(cfg, manager, w.ownTokens))
	return w.wireAudit()
}

func (w *wiring) newResolver() ops.Tokens {
	cfg := w.Config
	compiler := acl.NewCompiler(cfg.Datacenter, cfg.ACL.DefaultPolicy == "allow")
	if !cfg.Server {
		resolver := token.NewClientResolver(w.source, w.relay.Tracker, compiler, w.ownTokens)
		w.onClose(resolver.Close)
		w.onClose(token.FollowedGauge.Track(func() float64 { return float64(resolver.Followed()) }))
		return token.WithDownPolicy(resolver, cfg.ACL.DownPolicy, w.relay.Tracker)
	}
	resolver := token.NewServerResolver(w.store, compiler, func(ctx context.Context) error {
		return w.relay.Hold(ctx, true, func(relay.Position) error { return w.barrier.CatchUp(ctx) })
	})
	w.onClose(resolver.Close)
	w.onClose(token.FollowedGauge.Track(func() float64 { return float64(resolver.Followed()) }))
	return resolver
}

func (w *wiring) wireAudit() error {
	if !w.Config.Audit.Enabled {
		return nil
	}
	logger := telemetry.Named(w.Logger, "audit")
	log, err := audit.Open(w.Config.Audit.Sinks, logger)
	if err != nil {
		return err
	}
	w.onClose(func() {
		if err := log.Close(); err != nil {
			logger.Error("cannot close the audit log", "error", err)
		}
	})
	w.audit = log
	w.observers = append(w.observers, httpapi.AuditObserver(log, w.tokens))
	return nil
}
