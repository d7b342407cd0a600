package agent

import (
	"context"
	"net"

	"github.com/legate-mesh/legate/internal/listen"
	"github.com/legate-mesh/legate/internal/ops/sidecar"
	"github.com/legate-mesh/legate/internal/telemetry"
	"github.com/legate-mesh/legate/internal/xds"
)

type xdsParts struct {
	grpcListeners []net.Listener
	envoys        xds.Connected
}

// listenXDS comes early, so that a busy port stops the start before the disk is touched.
func (w *wiring) listenXDS(ctx context.Context) error {
	cfg, log := w.Config, telemetry.Named(w.Logger, "xds")
	plain, err := listen.Open(ctx, "grpc", cfg.Network.GRPC, cfg.UnixSockets)
	if err != nil {
		return err
	}
	w.onClose(plain.Close)
	secure, err := listen.Open(ctx, "grpc_tls", cfg.Network.GRPCTLS, cfg.UnixSockets)
	if err != nil {
		return err
	}
	w.onClose(secure.Close)
	for _, listener := range plain {
		w.grpcListeners = append(w.grpcListeners, listen.Plain(listener, log))
	}
	for _, listener := range secure {
		w.grpcListeners = append(w.grpcListeners, listen.TLS(listener, w.tls.GRPC.Server("h2"), log))
	}
	return nil
}

func (w *wiring) wireXDS(context.Context) error {
	cfg, listeners := w.Config, w.grpcListeners
	server := xds.Server{
		Proxies: &sidecar.Follower{
			Local: w.local, Source: w.source, Tokens: w.tokens, Leaves: w.leaves,
			Datacenter: cfg.Datacenter, AgentAddress: cfg.Network.Advertise,
			DefaultAllow: cfg.IntentionsAllowByDefault(), MergeDefaults: cfg.EnableCentralServiceConfig,
		},
		DefaultToken: w.defaultToken, Logger: telemetry.Named(w.Logger, "xds"), Connected: &w.envoys,
	}
	if len(listeners) > 0 {
		w.run("xds", func(ctx context.Context) error { return server.Serve(ctx, listeners...) })
	}
	return nil
}
