package envoy

import (
	"cmp"
	"errors"
	"net/netip"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/legate-mesh/legate/internal/envoyconf"
	"github.com/legate-mesh/legate/internal/tlsconf"
)

const (
	adminCluster   = "self_admin"
	backendCluster = "prometheus_backend"
)

// Prometheus changes the listener that envoy_prometheus_bind_addr asks for.
type Prometheus struct {
	ScrapePath  string // default: /metrics
	BackendPort string // of a local server that answers in Envoy's place

	CAFile, CAPath, CertFile, KeyFile string
}

// addAdminListeners opens single pages of the admin interface to others, and never all of it.
func (w *writer) addAdminListeners(admin *corev3.Address) {
	usesAdmin := false
	toAdmin := func(match *routev3.RouteMatch, page string) *routev3.Route {
		route := envoyconf.RouteTo(adminCluster, match)
		route.GetRoute().PrefixRewrite, usesAdmin = page, true
		return route
	}
	if address := w.EnvoyPrometheusBindAddr; address != "" {
		match := envoyconf.Path(cmp.Or(w.Prometheus.ScrapePath, "/metrics"))
		route := toAdmin(match, "/stats/prometheus")
		if port := w.Prometheus.BackendPort; port != "" {
			route.GetRoute().ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: backendCluster}
			w.addCluster(backendCluster, w.bindAddress("-prometheus-backend-port", "127.0.0.1:"+port))
		}
		w.addListener("envoy_prometheus_metrics", w.bindAddress("envoy_prometheus_bind_addr", address), route, w.prometheusTLS())
	}
	if address := w.EnvoyStatsBindAddr; address != "" {
		w.addListener("envoy_metrics", w.bindAddress("envoy_stats_bind_addr", address), toAdmin(envoyconf.PathPrefix("/stats"), ""), nil)
	}
	if address := cmp.Or(w.ReadyBind, w.EnvoyReadyBindAddr); address != "" {
		w.addListener("envoy_ready", w.bindAddress("the address for /ready", address), toAdmin(envoyconf.Path("/ready"), ""), nil)
	}
	if socket := admin.GetSocketAddress(); usesAdmin {
		host := socket.GetAddress()
		if ip, err := netip.ParseAddr(host); err == nil && ip.IsUnspecified() {
			host = defaultHost
		}
		w.addCluster(adminCluster, envoyconf.TCP(host, socket.GetPortValue()))
	}
}

func (w *writer) addCluster(name string, address *corev3.Address) {
	w.file.StaticResources.Clusters = append(w.file.StaticResources.Clusters, w.encode(envoyconf.FixedCluster(name, address, 5*time.Second)))
}

func (w *writer) addListener(name string, address *corev3.Address, route *routev3.Route, tls *corev3.TransportSocket) {
	manager := envoyconf.Manager(name, route)
	manager.NormalizePath = wrapperspb.Bool(true)
	w.file.StaticResources.Listeners = append(w.file.StaticResources.Listeners, w.encode(&listenerv3.Listener{
		Name: name + "_listener", Address: address,
		FilterChains: []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{envoyconf.ManagerFilter(manager)}, TransportSocket: tls}},
	}))
}

func (w *writer) prometheusTLS() *corev3.TransportSocket {
	p := w.Prometheus
	if p.CAFile+p.CAPath+p.CertFile+p.KeyFile == "" {
		return nil
	}
	if p.CAFile+p.CAPath == "" || p.CertFile == "" || p.KeyFile == "" {
		w.check("TLS for Prometheus", errors.New("it needs -prometheus-cert-file, -prometheus-key-file, and -prometheus-ca-file or -prometheus-ca-path"))
	}
	roots, caErr := readCAs(p.CAFile, p.CAPath)
	certificate, certErr := tlsconf.ReadPEM(p.CertFile)
	key, keyErr := tlsconf.ReadPEM(p.KeyFile)
	w.check("TLS for Prometheus", cmp.Or(caErr, certErr, keyErr))
	return envoyconf.TLSSocket(&tlsv3.DownstreamTlsContext{CommonTlsContext: &tlsv3.CommonTlsContext{
		TlsCertificates: envoyconf.Certificate(string(certificate), string(key)), ValidationContextType: envoyconf.Trust(roots),
	}})
}
