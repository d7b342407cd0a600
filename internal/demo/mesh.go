package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/agent"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/proxy"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/telemetry"
)

const (
	loopback = "127.0.0.1"
	// patience bounds each wait. It is only ever used up on a machine that is very busy.
	patience = 30 * time.Second
)

// ports are the demo's, all on loopback.
type ports struct {
	http, dns, cluster, server int
	api, apiSidecar            int
	web, webSidecar, upstream  int
}

// freePorts asks the system for ports, and holds them together so that they differ.
func freePorts(ctx context.Context) (ports, error) {
	var p ports
	for _, port := range []*int{&p.http, &p.dns, &p.cluster, &p.server, &p.api, &p.apiSidecar, &p.web, &p.webSidecar, &p.upstream} {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback+":0")
		if err != nil {
			return p, fmt.Errorf("finding a free port: %w", err)
		}
		defer func() { _ = listener.Close() }()
		*port = listener.Addr().(*net.TCPAddr).Port
	}
	return p, nil
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

func url(port int) string { return "http://" + address(port) }

// mesh is the agent, the two services and their sidecars. They run in this
// process, so that nothing is left behind however it ends, and reach each other
// only through their ports.
type mesh struct {
	ports  ports
	client *api.Client
	log    *slog.Logger

	fail  context.CancelCauseFunc // ends the demo when a part stops by itself
	stops []func()
}

// run starts a part that runs until stop.
func (m *mesh) run(name string, part func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := part(ctx); ctx.Err() == nil {
			m.fail(errors.Join(fmt.Errorf("%s stopped", name), err))
		}
	}()
	m.stops = append(m.stops, func() {
		cancel()
		<-done
	})
}

func (m *mesh) stop() {
	for _, stop := range slices.Backward(m.stops) {
		stop()
	}
}

func (m *mesh) startAgent(ctx context.Context, logs *telemetry.Logs) error {
	hcl := fmt.Sprintf("node_name = \"demo\"\nports {\nhttp = %d\ndns = %d\nserf_lan = %d\nserver = %d\ngrpc = -1\n}",
		m.ports.http, m.ports.dns, m.ports.cluster, m.ports.server)
	cfg, err := config.Load(config.Sources{Dev: true, HCL: []string{hcl}})
	if err != nil {
		return err
	}
	a, err := agent.New(ctx, agent.Options{Config: cfg, Logger: m.log, Logs: logs, ReloadFiles: func() error { return nil }})
	if err != nil {
		return err
	}
	m.run("the agent", a.Run)
	// Not from the environment, which may name the user's own cluster.
	transport := &http.Transport{}
	m.stops = append(m.stops, transport.CloseIdleConnections)
	if m.client, err = api.NewClient(&api.Config{Address: address(m.ports.http), Scheme: "http", Token: "demo", HttpClient: &http.Client{Transport: transport}}); err != nil {
		return err
	}
	return await(ctx, "the agent to lead", func() error {
		leader, err := m.client.Status().LeaderWithQueryOptions((&api.QueryOptions{}).WithContext(ctx))
		if err == nil && leader == "" {
			return errors.New("it names no leader")
		}
		return err
	})
}

// startService runs an application, registers it with a sidecar, and runs that.
func (m *mesh) startService(ctx context.Context, name string, app http.Handler, port, sidecarPort int, upstreams ...api.Upstream) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address(port))
	if err != nil {
		return err
	}
	m.run(name, func(ctx context.Context) error {
		server := &http.Server{Handler: app, ReadHeaderTimeout: model.HandshakeTimeout}
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		return server.Serve(listener)
	})
	err = m.client.Agent().ServiceRegisterOpts(&api.AgentServiceRegistration{
		Name: name, Address: loopback, Port: port,
		Connect: &api.AgentServiceConnect{SidecarService: &api.AgentServiceRegistration{
			Port: sidecarPort, Proxy: &api.AgentServiceConnectProxyConfig{Upstreams: upstreams},
		}},
	}, api.ServiceRegisterOpts{}.WithContext(ctx))
	if err != nil {
		return fmt.Errorf("registering %s: %w", name, err)
	}
	m.run(name+"'s sidecar", func(ctx context.Context) error {
		return proxy.Run(ctx, proxy.Options{Client: m.client, Log: m.log, ProxyID: name + "-sidecar-proxy"})
	})
	return await(ctx, name+"'s sidecar to pass its checks", func() error {
		passing, _, err := m.client.Health().Connect(name, "", true, (&api.QueryOptions{}).WithContext(ctx))
		if err == nil && len(passing) == 0 {
			return errors.New("they are not all passing")
		}
		return err
	})
}

// identityOf shakes hands with a service's sidecar, and returns who its certificate says that it is.
func (m *mesh) identityOf(ctx context.Context, name string) (connect.Identity, error) {
	self, err := connect.NewService(ctx, "demo", connect.Options{Client: m.client, Logger: m.log})
	if err != nil {
		return connect.Identity{}, err
	}
	defer func() { _ = self.Close() }()
	conn, err := self.Dial(ctx, name)
	if err != nil {
		return connect.Identity{}, err
	}
	defer func() { _ = conn.Close() }()
	return conn.Peer(), nil
}

func (m *mesh) setIntention(ctx context.Context, action api.IntentionAction) error {
	intention := &api.Intention{SourceName: "web", DestinationName: "api", Action: action}
	_, err := m.client.Connect().IntentionUpsert(intention, (&api.WriteOptions{}).WithContext(ctx))
	return err
}

func await(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	backoff := retry.Backoff{Min: 5 * time.Millisecond, Max: 100 * time.Millisecond}
	for {
		err := check()
		if err == nil {
			return nil
		}
		if !backoff.Wait(ctx) {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
	}
}
