package proxy

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/telemetry"
	"github.com/legate-mesh/legate/internal/watch"
)

// reapplyInterval is how often a port that could not be opened is tried again.
const reapplyInterval = time.Second

// Options say what Run serves.
type Options struct {
	Client *api.Client
	Log    *slog.Logger

	// ProxyID names a registration on the agent, which is followed. If it is empty, Config is served.
	ProxyID string
	Config  Config
	// Register, if set, is registered once the ports are open, and deregistered before they close.
	Register *api.AgentServiceRegistration

	// Reports overrides, field by field, what the registration says.
	Reports Reports

	// DrainTimeout is how long open connections may go on once Run's context has ended.
	DrainTimeout time.Duration
	// Ready, if set, is called once the ports are open.
	Ready func(connect.Identity)
}

// errRenamed restarts a proxy whose registration now names another service.
var errRenamed = errors.New("the proxy stands for another service now")

// Run serves until ctx ends, then drains and returns nil. It returns an error if
// it cannot start, or when its token has been deleted.
func Run(ctx context.Context, o Options) error {
	var config watch.Value[Config]
	config.Set(o.Config)
	group, running := errgroup.WithContext(ctx)
	if o.ProxyID != "" {
		source := newRegistrationSource(o.Client, o.ProxyID, &config, o.Log)
		if err := source.first(ctx); err != nil {
			return unlessCancelled(ctx, err)
		}
		group.Go(func() error { return source.follow(running) })
	}
	group.Go(func() error {
		for {
			if err := serve(running, o, &config); !errors.Is(err, errRenamed) {
				return err
			}
			o.Log.Info("starting again: " + errRenamed.Error())
		}
	})
	return unlessCancelled(ctx, group.Wait())
}

func unlessCancelled(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// serve runs the proxy of one service, from its identity to the end of the drain.
func serve(ctx context.Context, o Options, configs *watch.Value[Config]) error {
	config, _ := configs.Get()
	service, err := connect.NewService(ctx, config.Service, connect.Options{Client: o.Client, Logger: o.Log})
	if err != nil {
		return err
	}
	defer func() { _ = service.Close() }()

	if o.ProxyID == "" && config.Inbound.Listen != "" && config.Inbound.Protocol == "" {
		defer followProtocol(ctx, o.Client, configs, o.Log)()
		config, _ = configs.Get()
	}

	p := New(service, o.Client, o.Log)
	defer func() {
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), o.DrainTimeout)
		defer cancel()
		p.Shutdown(drain)
	}()
	if err := p.applyReports(o.Reports); err != nil {
		return err
	}
	// A central setting that cannot work here must not keep the service out of the mesh. follow logs it.
	_ = p.ApplyExtras(config.with(o.Reports))
	if err := p.Apply(config); err != nil {
		return err
	}
	if o.Register != nil {
		registration, err := apiclient.Register(ctx, o.Client, *o.Register, "proxy heartbeat", o.Log)
		if err != nil {
			return err
		}
		defer func() {
			if err := registration.Close(); err != nil {
				o.Log.Warn("the registration stays until its check expires", "error", err)
			}
		}()
	}
	o.Log.Info("the proxy is ready", "identity", service.Identity().String())
	if o.Ready != nil {
		o.Ready(service.Identity())
	}
	if err := p.follow(ctx, config.Service, configs, o.Reports); err != nil {
		return err
	}
	o.Log.Info("draining open connections", "timeout", o.DrainTimeout)
	return nil
}

// follow applies each new config for the named service, until ctx or the service ends.
func (p *Proxy) follow(ctx context.Context, name string, configs *watch.Value[Config], reports Reports) error {
	var trouble telemetry.Trouble
	for {
		config, changed := configs.Get()
		if config.Service != name {
			return errRenamed
		}
		var again <-chan time.Time
		err := errors.Join(p.ApplyExtras(config.with(reports)), p.Apply(config))
		if err != nil {
			again = time.After(reapplyInterval)
		}
		if trouble.Changed(err) && err != nil {
			p.log.Error("cannot open a port; trying again each second", "error", err)
		}
		select {
		case <-changed:
		case <-again:
		case <-p.service.Done():
			return p.service.Err()
		case <-ctx.Done():
			return nil
		}
	}
}
