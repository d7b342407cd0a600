package agent

import (
	"context"

	"github.com/legate-mesh/legate/internal/agenttoken"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/dns"
	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/ops/discovery"
	"github.com/legate-mesh/legate/internal/ops/query"
	"github.com/legate-mesh/legate/internal/telemetry"
)

type dnsParts struct {
	dns *dns.Server
}

// listenDNS comes early, so that a busy port stops the start before the disk is touched.
func (w *wiring) listenDNS(context.Context) (err error) {
	if w.dns, err = dns.Listen(w.Config, telemetry.Named(w.Logger, "dns")); err != nil {
		return err
	}
	w.onClose(w.dns.Close)
	return nil
}

func (w *wiring) wireDNS(context.Context) error {
	w.addRoutes(httpapi.QueryRoutes(query.Writer{Store: w.store, Log: w.log}, query.Runner{Source: w.source, Tokens: w.tokens}))

	server, freshness := w.dns, &discovery.Freshness{Tracker: w.relay.Tracker}
	directory := &discovery.Directory{
		Source: w.source, Tokens: w.tokens, Calls: w.calls, Freshness: freshness,
		Node: w.Config.NodeName, Token: w.ownTokens.Func(agenttoken.DNS),
	}
	if w.Config.Server {
		freshness.LastContact = w.raft.LastContact
		directory.HandleLookups()
	}
	configure := func(cfg *config.Config) error {
		freshness.Allow(cfg.DNS.AllowStale, cfg.DNS.MaxStale)
		server.Reload(cfg)
		return nil
	}
	w.onReload(configure)
	w.run("dns", func(ctx context.Context) error {
		server.Run(ctx, directory)
		return nil
	})
	return configure(w.Config)
}
