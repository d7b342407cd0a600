package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/gc"
	"github.com/legate-mesh/legate/internal/interrupt"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/proxy"
	"github.com/legate-mesh/legate/internal/telemetry"
)

type proxyFlags struct {
	sidecarFor, proxyID          string
	service, serviceAddr, listen string
	upstreams                    *[]string
	register                     bool
	registerID                   string
	drainTimeout                 time.Duration
	logLevel, pprofAddr          string
	logJSON                      bool
	reports                      proxy.Reports
}

func proxyCommand() Command {
	return Command{
		Name:     "connect proxy",
		Synopsis: "Run a sidecar that carries a service's TCP and HTTP over mutual TLS",
		Help: `With -sidecar-for or -proxy-id, the proxy follows its registration on the agent,
			so upstreams come and go with no restart. With -service, the flags say everything.
			The token needs service:write on the service.

			SIGINT or SIGTERM closes the ports and lets open connections finish. A second signal ends them at once.`,
		Example: `legate connect proxy -sidecar-for web
# Call db as web, through 127.0.0.1:9191:
legate connect proxy -service web -upstream db:9191
# Put db in the mesh:
legate connect proxy -service db -service-addr 127.0.0.1:5432 -listen :8443 -register`,
		Setup: func(f *Flags) Action {
			var p proxyFlags
			f.StringVar(&p.sidecarFor, "sidecar-for", "", "Be the registered sidecar of the service instance with this `ID`. Default: $CONNECT_SIDECAR_FOR.")
			f.StringVar(&p.proxyID, "proxy-id", "", "Be the proxy that is registered with this `ID`. Default: $CONNECT_PROXY_ID.")
			f.StringVar(&p.service, "service", "", "Stand for the service with this `name`, without a registration.")
			f.StringVar(&p.serviceAddr, "service-addr", "", "With -listen: the `address` of the local service.")
			f.StringVar(&p.listen, "listen", "", "With -service: take the mesh's connections on this `address`.")
			p.upstreams = f.Strings("upstream", "With -service: reach a service through a local port, given as `name:[host:]port`. NAME.query is a prepared query.")
			f.BoolVar(&p.register, "register", false, "With -listen: register the proxy with the agent while it runs.")
			f.StringVar(&p.registerID, "register-id", "", "With -register: a `suffix` that sets this proxy's ID apart from others of the service.")
			f.DurationVar(&p.drainTimeout, "drain-timeout", 10*time.Second, "How long open connections may go on after a signal.")
			f.StringVar(&p.logLevel, "log-level", "info", "The `level` of the log: trace, debug, info, warn or error.")
			f.BoolVar(&p.logJSON, "log-json", false, "Write the log as JSON lines.")
			f.StringVar(&p.reports.MetricsAddress, "metrics-addr", "", "Serve metrics for Prometheus at /metrics on this `address`.")
			f.StringVar(&p.reports.AccessLog, "access-log", "", "Write a JSON line for each connection or request to this `file`, or to stdout or stderr.")
			f.StringVar(&p.pprofAddr, "pprof-addr", "", "Serve Go's profiles at /debug/pprof/ on this `address`.")
			return f.Cluster().Run(p.run)
		},
	}
}

func (p *proxyFlags) run(ctx context.Context, c *Console, client *api.Client, _ []string) error {
	if p.sidecarFor == "" && p.proxyID == "" && p.service == "" {
		p.sidecarFor, p.proxyID = c.Getenv("CONNECT_SIDECAR_FOR"), c.Getenv("CONNECT_PROXY_ID")
	}
	options, err := p.options()
	if err != nil {
		return err
	}
	level, err := telemetry.ParseLevel(p.logLevel)
	if err != nil {
		return Usagef("-log-level: %v", err)
	}
	options.Client, options.Log = client, telemetry.NewLogger(c.Out, "proxy", level, p.logJSON)
	ctx, stop := interrupt.Context(ctx)
	defer stop()
	if p.sidecarFor != "" && p.proxyID == "" {
		if options.ProxyID, err = proxy.FindSidecar(ctx, client, p.sidecarFor); err != nil {
			return err
		}
	}
	if p.pprofAddr != "" {
		stopProfiles, err := serveProfiles(ctx, p.pprofAddr)
		if err != nil {
			return err
		}
		defer stopProfiles()
	}
	defer gc.Pace()()
	return proxy.Run(ctx, options)
}

func (p *proxyFlags) options() (proxy.Options, error) {
	options := proxy.Options{ProxyID: p.proxyID, DrainTimeout: p.drainTimeout, Reports: p.reports}
	registered := p.sidecarFor != "" || p.proxyID != ""
	switch {
	case registered && (p.service != "" || p.listen != "" || p.serviceAddr != "" || p.register || len(*p.upstreams) > 0):
		return options, Usagef("with -sidecar-for or -proxy-id the registration says what the proxy does: leave out -service, -listen, -service-addr, -upstream and -register")
	case registered:
		return options, nil
	case p.service == "":
		return options, Usagef("-service, -sidecar-for or -proxy-id must be specified, to say which service the proxy stands for")
	case (p.listen == "") != (p.serviceAddr == ""):
		return options, Usagef("-listen and -service-addr go together: one is for the mesh, the other is the local service")
	case p.register && p.listen == "":
		return options, Usagef("-register may only be specified with -listen")
	case p.listen == "" && len(*p.upstreams) == 0:
		return options, Usagef("the proxy has nothing to do: give -upstream, or -listen and -service-addr")
	}
	options.Config.Service = p.service
	for _, text := range *p.upstreams {
		upstream, err := parseUpstream(text)
		if err != nil {
			return options, Usagef("-upstream %q: %v", text, err)
		}
		options.Config.Upstreams = append(options.Config.Upstreams, upstream)
	}
	if p.listen == "" {
		return options, nil
	}
	if _, _, err := splitAddress(p.serviceAddr); err != nil {
		return options, Usagef("-service-addr %q: %v", p.serviceAddr, err)
	}
	host, port, err := splitAddress(p.listen)
	if err != nil {
		return options, Usagef("-listen %q: %v", p.listen, err)
	}
	options.Config.Inbound = proxy.Inbound{Listen: p.listen, Local: proxy.TCP(p.serviceAddr)}
	if p.register {
		options.Register = p.registration(host, port)
	}
	return options, nil
}

func (p *proxyFlags) registration(host string, port int) *api.AgentServiceRegistration {
	if net.ParseIP(host).IsUnspecified() {
		host = "" // callers then use the node's address
	}
	name := p.service + "-proxy"
	return &api.AgentServiceRegistration{
		Kind:    api.ServiceKindConnectProxy,
		ID:      strings.TrimSuffix(name+"-"+p.registerID, "-"),
		Name:    name,
		Address: host,
		Port:    port,
		Proxy:   &api.AgentServiceConnectProxyConfig{DestinationServiceName: p.service},
	}
}

// parseUpstream reads NAME[.service|.query]:[HOST:]PORT.
func parseUpstream(text string) (proxy.Upstream, error) {
	name, address, _ := strings.Cut(text, ":")
	if name == "" || address == "" {
		return proxy.Upstream{}, errors.New("expected NAME:PORT or NAME:HOST:PORT")
	}
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, _, err := splitAddress(address)
	if host == "" {
		address = "127.0.0.1" + address
	}
	var target connect.Target
	if target.Name, target.Query = strings.CutSuffix(name, ".query"); !target.Query {
		target.Name = strings.TrimSuffix(name, ".service")
	}
	return proxy.Upstream{Listen: proxy.TCP(address), Target: target}, err
}

func splitAddress(address string) (host string, port int, err error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, errors.New("expected HOST:PORT or :PORT")
	}
	if port, err = strconv.Atoi(portText); err != nil || port < 1 || port > 65535 {
		return "", 0, errors.New("the port must be a number from 1 to 65535")
	}
	return host, port, nil
}

func serveProfiles(ctx context.Context, address string) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("-pprof-addr: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: model.HandshakeTimeout}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	return func() {
		_ = server.Close()
		serving.Wait()
	}, nil
}
