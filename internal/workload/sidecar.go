package workload

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/proxy"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// drainTimeout lets what a command wrote just before it exited reach its peers.
const drainTimeout = 2 * time.Second

// startSidecar serves the sidecar of reg, and returns once its ports are open.
func startSidecar(ctx context.Context, client *api.Client, reg *registration, log *slog.Logger) (stop func(), err error) {
	def, id := *reg.def.Load(), reg.id+model.SidecarSuffix
	stop, err = startProxy(ctx, client, id, log)
	if !def.SidecarNeedsPort() {
		return stop, err
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		// The agent chose a port that none of its services has, but another program may.
		var ports []int
		if ports, err = freePorts(1); err == nil {
			err = reg.replace(ctx, withSidecarPort(def, ports[0]))
		}
		if err != nil {
			return nil, err
		}
		return startProxy(ctx, client, id, log)
	}
	if err != nil {
		return nil, err
	}
	// An agent that has lost the registration must get the port that is being served.
	registered, _, err := client.Agent().Service(id, new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		stop()
		return nil, fmt.Errorf("reading the sidecar's registration: %w", err)
	}
	reg.def.Store(new(withSidecarPort(def, registered.Port)))
	return stop, nil
}

func withSidecarPort(def model.ServiceDefinition, port int) model.ServiceDefinition {
	sidecar := *def.Connect.SidecarService
	sidecar.Port = port
	def.Connect = &model.ConnectDefinition{SidecarService: &sidecar}
	return def
}

func startProxy(ctx context.Context, client *api.Client, id string, log *slog.Logger) (stop func(), err error) {
	ready, failed := make(chan struct{}), make(chan error, 1)
	markReady := sync.OnceFunc(func() { close(ready) })
	options := proxy.Options{Client: client, Log: log, ProxyID: id, DrainTimeout: drainTimeout, Ready: func(connect.Identity) { markReady() }}
	stop = inBackground(func(ctx context.Context) {
		err := proxy.Run(ctx, options)
		select {
		case <-ready:
			restartProxy(ctx, options, err)
		default:
			failed <- err
		}
	})
	select {
	case <-ready:
		return stop, nil
	case err = <-failed:
	case <-ctx.Done():
		err = ctx.Err()
	}
	stop()
	return nil, fmt.Errorf("starting the sidecar: %w", err)
}

// restartProxy is for a proxy whose token lapsed. The token's keeper either brings it back or ends the run.
func restartProxy(ctx context.Context, options proxy.Options, err error) {
	var trouble telemetry.Trouble
	backoff := retry.Backoff{Min: 250 * time.Millisecond, Max: model.LeaseRenewal}
	for backoff.Wait(ctx) {
		if trouble.Changed(err) {
			options.Log.Warn("the sidecar stopped; starting it again", "error", err)
		}
		err = proxy.Run(ctx, options)
	}
}

// sidecarLog keeps a sidecar's routine lines out of a command's output, and
// all its lines once it is being withdrawn, when it would only complain of that.
type sidecarLog struct {
	slog.Handler
	muted *atomic.Bool
}

func (h sidecarLog) Enabled(ctx context.Context, level slog.Level) bool {
	verbose := h.Handler.Enabled(ctx, slog.LevelDebug)
	return verbose || !h.muted.Load() && level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

func (h sidecarLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return sidecarLog{h.Handler.WithAttrs(attrs), h.muted}
}

func (h sidecarLog) WithGroup(name string) slog.Handler {
	return sidecarLog{h.Handler.WithGroup(name), h.muted}
}
