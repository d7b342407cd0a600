package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/envoy"
	"github.com/legate-mesh/legate/internal/proxy"
)

// envoySetupTime bounds the questions to the agent.
const envoySetupTime = 30 * time.Second

type envoyFlags struct {
	flags *Flags
	agent *AgentFlags

	bootstrap                 envoy.Bootstrap
	sidecarFor, binary        string
	grpcAddr, caFile, caPath  string
	readyAddress, readyPort   string
	print, noCentral, explain bool
}

// gatewayFlags are Consul's, for what Legate has no data plane for.
var gatewayFlags = []string{"gateway", "mesh-gateway", "register", "expose-servers", "node-name"}

func envoyCommand() Command {
	return Command{
		Name:     "connect envoy",
		Synopsis: "Run Envoy as a sidecar, or print its bootstrap",
		Args:     "[ENVOY-ARG...]",
		Help: `Envoy gets its configuration from the agent's gRPC port. The token needs service:write on the
			service. Arguments after -- go to Envoy. The bootstrap holds the token, so keep it secret.

			Whether Envoy speaks TLS is decided by http:// or https:// on the gRPC address; or else by what
			the agent says of its ports, if the token has agent:read; or else by the agent's HTTP address.
			A choice that cannot work is an error.`,
		Example: `legate connect envoy -sidecar-for web -- -l debug
legate connect envoy -sidecar-for web -grpc-addr https://127.0.0.1:8503 -grpc-ca-file ca.pem -bootstrap`,
		Setup: func(f *Flags) Action {
			e := &envoyFlags{flags: f, agent: f.Agent()}
			e.declare()
			e.declareInert()
			return e.run
		},
	}
}

func (e *envoyFlags) declare() {
	f, b := e.flags, &e.bootstrap
	f.StringVar(&e.sidecarFor, "sidecar-for", "", "Be the registered sidecar of the service instance with this `ID`. Default: $CONNECT_SIDECAR_FOR.")
	f.StringVar(&b.ProxyID, "proxy-id", "", "Be the proxy that is registered with this `ID`. Default: $CONNECT_PROXY_ID.")
	f.BoolVar(&e.print, "bootstrap", false, "Print the bootstrap, and do not run Envoy.")
	f.StringVar(&e.binary, "envoy-binary", "envoy", "The `program` to run.")
	f.StringVar(&e.grpcAddr, "grpc-addr", "", "The agent's gRPC `address`: HOST:PORT, an http:// or https:// URL, or unix://PATH. Default: $LEGATE_GRPC_ADDR, or the agent's port on 127.0.0.1.")
	f.StringVar(&e.caFile, "grpc-ca-file", "", "A PEM `file` of the CAs for the gRPC port. Default: $LEGATE_GRPC_CACERT, or -ca-file.")
	f.StringVar(&e.caPath, "grpc-ca-path", "", "A `directory` of such files. Default: $LEGATE_GRPC_CAPATH, or -ca-path.")
	f.StringVar(&b.AdminBind, "admin-bind", "localhost:19000", "The `address` of Envoy's admin interface, which gives full control of the proxy.")
	f.StringVar(&b.AdminAccessLog, "admin-access-log-path", os.DevNull, "A `file` for the admin interface's access log.")
	f.BoolVar(&e.noCentral, "no-central-config", false, "Do not read the proxy's settings for the bootstrap from the agent, which then need not be running.")
	f.BoolVar(&e.explain, "enable-config-gen-logging", false, "Say on standard error how Envoy reaches the agent, and why.")
	f.StringVar(&e.readyAddress, "envoy-ready-bind-address", "", "With -envoy-ready-bind-port: the `IP` address on which Envoy answers /ready.")
	f.StringVar(&e.readyPort, "envoy-ready-bind-port", "", "The `port` on which Envoy answers /ready.")
	f.StringVar(&b.Prometheus.ScrapePath, "prometheus-scrape-path", "/metrics", "With envoy_prometheus_bind_addr in the proxy's config: the `path` of the metrics.")
	f.StringVar(&b.Prometheus.BackendPort, "prometheus-backend-port", "", "A local `port` that answers those scrapes in Envoy's place.")
	f.StringVar(&b.Prometheus.CertFile, "prometheus-cert-file", "", "A certificate `file`, to serve the metrics over TLS.")
	f.StringVar(&b.Prometheus.KeyFile, "prometheus-key-file", "", "The key `file` of that certificate.")
	f.StringVar(&b.Prometheus.CAFile, "prometheus-ca-file", "", "A `file` of the CAs that a scraper's certificate is checked against, if it shows one.")
	f.StringVar(&b.Prometheus.CAPath, "prometheus-ca-path", "", "A `directory` of such files.")
}

// declareInert declares those of Consul's flags that change nothing here.
func (e *envoyFlags) declareInert() {
	const ignored, forGateways, refused = "Has no effect.", "For gateways; has no effect.", "Refused: Legate runs sidecars on agents, and no gateways."
	f := e.flags
	f.String("envoy-version", "", ignored)
	f.Bool("ignore-envoy-compatibility", false, "Has no effect: Envoy's version is never checked.")
	f.Bool("omit-deprecated-tags", false, ignored)
	for _, name := range []string{"address", "wan-address", "bind-address", "service", "deregister-after-critical"} {
		f.String(name, "", forGateways)
	}
	f.String("gateway", "", refused)
	f.String("node-name", "", refused)
	for _, name := range []string{"mesh-gateway", "register", "expose-servers"} {
		f.Bool(name, false, refused)
	}
}

func (e *envoyFlags) check(c *Console) error {
	for _, name := range gatewayFlags {
		if given := e.flags.Lookup(name); given.Value.String() != given.DefValue {
			return Usagef("-%s: Legate configures Envoy only as a sidecar that is registered on an agent, and has no gateways", name)
		}
	}
	if e.sidecarFor == "" && e.bootstrap.ProxyID == "" {
		e.sidecarFor, e.bootstrap.ProxyID = c.Getenv("CONNECT_SIDECAR_FOR"), c.Getenv("CONNECT_PROXY_ID")
	}
	switch {
	case e.sidecarFor == "" && e.bootstrap.ProxyID == "":
		return Usagef("No proxy ID specified: give -sidecar-for or -proxy-id")
	case e.readyAddress != "" && e.readyPort == "":
		return Usagef("-envoy-ready-bind-address needs -envoy-ready-bind-port")
	case e.readyPort != "":
		e.bootstrap.ReadyBind = net.JoinHostPort(cmp.Or(e.readyAddress, "127.0.0.1"), e.readyPort)
	}
	return nil
}

func (e *envoyFlags) run(ctx context.Context, c *Console, args []string) error {
	if err := e.check(c); err != nil {
		return err
	}
	config, err := e.agent.Config()
	if err != nil {
		return err
	}
	client, err := e.agent.Client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, envoySetupTime)
	defer cancel()
	e.bootstrap.Token, e.bootstrap.Getenv = config.Token, c.Getenv
	if err := e.findProxy(ctx, client); err != nil {
		return err
	}
	if err := e.findAgent(ctx, c, client, config); err != nil {
		return err
	}
	if !e.noCentral {
		// The token may yet get its right before a printed bootstrap is used.
		if err := envoy.CheckToken(ctx, client, e.bootstrap.Service); err != nil && e.print {
			c.Warnf("Warning: %v", err)
		} else if err != nil {
			return err
		}
	}
	bootstrap, err := e.bootstrap.JSON()
	if err != nil {
		return err
	}
	if e.print {
		_, err := fmt.Fprintf(c.Out, "%s\n", bootstrap)
		return err
	}
	binary, err := exec.LookPath(e.binary)
	if err != nil {
		return fmt.Errorf("Couldn't find envoy binary: %w (install Envoy, name it with -envoy-binary, or use `%s connect proxy`)", err, c.Program)
	}
	return envoy.Exec(binary, bootstrap, args)
}

func (e *envoyFlags) findProxy(ctx context.Context, client *api.Client) (err error) {
	b := &e.bootstrap
	if b.ProxyID == "" {
		if b.ProxyID, err = proxy.FindSidecar(ctx, client, e.sidecarFor); err != nil {
			return err
		}
	}
	if e.noCentral {
		b.Service = e.sidecarFor
		return nil
	}
	registered, _, err := client.Agent().Service(b.ProxyID, new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		return fmt.Errorf("reading the registration of the proxy %q: %w", b.ProxyID, err)
	}
	if registered.Kind != api.ServiceKindConnectProxy || registered.Proxy == nil {
		return fmt.Errorf("%q is not registered as a connect-proxy: for its sidecar, use -sidecar-for", b.ProxyID)
	}
	b.Service, b.Datacenter, b.Config = registered.Proxy.DestinationServiceName, registered.Datacenter, registered.Proxy.Config
	return nil
}

// findAgent settles how Envoy reaches the agent, and tries that way.
func (e *envoyFlags) findAgent(ctx context.Context, c *Console, client *api.Client, config *api.Config) error {
	b := &e.bootstrap
	ports, err := envoy.AskPorts(ctx, client)
	// A workload's token seldom has agent:read.
	if err != nil && apiclient.Status(err) != http.StatusForbidden && !e.noCentral {
		return fmt.Errorf("asking the agent for its gRPC ports: %w", err)
	}
	if b.Transport, err = envoy.Choose(cmp.Or(e.grpcAddr, c.Env("GRPC_ADDR")), config.Scheme == "https", ports); err != nil {
		return err
	}
	if e.explain {
		c.Warnf("Envoy will speak %v: %s.", b.Transport, b.Transport.Reason)
	}
	if b.Transport.TLS {
		if e.caFile == "" && e.caPath == "" {
			e.caFile, e.caPath = c.Env("GRPC_CACERT"), c.Env("GRPC_CAPATH")
		}
		if b.Credentials, err = envoy.LoadCredentials(b.Transport, config, e.caFile, e.caPath); err != nil {
			return err
		}
		if ports != nil && ports.TLS.GRPC.VerifyIncoming && b.Credentials.Certificate == "" {
			return errors.New("the agent's gRPC port verifies its clients: give a certificate with -client-cert and -client-key")
		}
	}
	err = envoy.Probe(ctx, b.Transport, b.Credentials)
	// A printed bootstrap may be for another place, or for an agent that starts later.
	if errors.Is(err, envoy.ErrNoAnswer) && (e.print || e.noCentral) {
		c.Warnf("Warning: from here, %v", err)
		return nil
	}
	return err
}
