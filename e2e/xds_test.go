package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"github.com/hashicorp/consul/api"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/xds/resource"
	"github.com/legate-mesh/legate/internal/xds/xdstest"
)

// xdsMesh is a client agent under default deny, on which "web" has a sidecar
// that one ADS client follows in each form of the protocol.
type xdsMesh struct {
	agent     *harness.Agent
	conn      *grpc.ClientConn
	token     *api.ACLToken
	port      int // of web's sidecar
	checkPort int // the only one for an exposed check
	clients   map[string]*xdstest.Client
	db        *harness.Sidecar // a built-in proxy, which also calls web
}

func (m *xdsMesh) register(upstreams string) {
	m.agent.Put("/v1/agent/service/register", fmt.Sprintf(`{"Name": "web", "Address": "127.0.0.1", "Port": 1, "Connect": {"SidecarService": {
		"Port": %d, "Check": {"TTL": "1h", "Status": "passing"}, "Proxy": {"Upstreams": [%s]}}}}`, m.port, upstreams)).Want(200)
}

func (m *xdsMesh) bothSee(t *testing.T, what string, check func(xdstest.Config) error) {
	t.Helper()
	for form, client := range m.clients {
		harness.Eventually(t, what+", in the "+form+" form", func() error {
			config := client.Config()
			if err := check(config); err != nil {
				return errors.Join(err, config.Err)
			}
			return nil
		})
	}
}

const xdsDB = `{"DestinationName": "db", "LocalBindPort": 9191}`

func TestXDS(t *testing.T) {
	t.Parallel()
	port, checkPort := harness.Port(t), harness.Port(t)
	cluster, agent := aclCluster(t, 1, fmt.Sprintf("ports { grpc = %d, expose_min_port = %[2]d, expose_max_port = %[2]d }", port, checkPort))
	conn, err := grpc.NewClient("passthrough:///"+agent.At(port), grpc.WithTransportCredentials(insecure.NewCredentials()))
	harness.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	m := &xdsMesh{agent: agent, conn: conn, token: aclServiceToken(t, agent, "web", ""), port: harness.Port(t), checkPort: checkPort, clients: map[string]*xdstest.Client{}}
	m.register(xdsDB)
	m.db = agent.Sidecar(harness.Workload{Name: "db", Upstreams: []string{"web"}})
	agent.SetIntention("web", "db", api.IntentionActionAllow)
	for form, delta := range map[string]bool{"delta": true, "state-of-the-world": false} {
		m.clients[form] = xdstest.Connect(t, conn, xdstest.Options{ProxyID: "web-sidecar-proxy", Token: m.token.SecretID, Delta: delta})
	}

	_ = t.Run("calls a built-in proxy with what it was sent", m.callsDB) &&
		t.Run("refuses the wrong proxy or token", m.refuses) &&
		t.Run("follows endpoints and nothing else", m.followsEndpoints) &&
		t.Run("follows intentions", m.followsIntentions) &&
		t.Run("follows the roots", m.followsRoots) &&
		t.Run("follows the chain and a prepared query", m.followsTheChain) &&
		t.Run("exposes the paths of checks", m.exposesChecks) &&
		t.Run("logs a rejection once", m.rejects) &&
		t.Run("follows the registration with no server", func(t *testing.T) { m.dropsAnUpstream(t, cluster.Servers[0]) }) &&
		t.Run("ends with the token", m.endsWithTheToken)
}

// xdsHealthy returns the healthy endpoints behind a listener, each with its cluster's TLS.
func xdsHealthy(config xdstest.Config, listener string) map[*corev3.Address]*corev3.TransportSocket {
	if config.Listeners[listener] == nil {
		return nil
	}
	clusters := xdstest.ClustersOf(config.Listeners[listener])
	if table := config.Routes[strings.Split(listener, ":")[0]]; len(clusters) == 0 && table != nil {
		clusters = xdstest.ClustersOf(table)
	}
	found := map[*corev3.Address]*corev3.TransportSocket{}
	for _, name := range clusters {
		for _, member := range xdstest.Find[*endpointv3.LbEndpoint](config.Endpoints[name]) {
			if member.GetHealthStatus() == corev3.HealthStatus_HEALTHY {
				found[member.GetEndpoint().GetAddress()] = config.Clusters[name].GetTransportSocket()
			}
		}
	}
	return found
}

func xdsLeadsTo(listener string, want ...string) func(xdstest.Config) error {
	return func(config xdstest.Config) error {
		var got []string
		for address := range xdsHealthy(config, listener) {
			_, target := xdstest.Endpoint(address)
			got = append(got, target)
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("%s leads to %v, want %v", listener, got, want)
		}
		return nil
	}
}

const xdsDBListener = "db:127.0.0.1:9191"

func (m *xdsMesh) callsDB(t *testing.T) {
	m.bothSee(t, "a call to db", func(config xdstest.Config) error {
		for address, socket := range xdsHealthy(config, xdsDBListener) {
			conn, err := xdstest.Dial(t.Context(), address, socket)
			if err != nil {
				return err
			}
			echo, err := harness.Greeted(conn)
			if err != nil {
				return err
			}
			return errors.Join(echo.Ping(), echo.Close())
		}
		return errors.New("db has no endpoint")
	})
}

func (m *xdsMesh) refuses(t *testing.T) {
	reader := aclToken(t, m.agent, "reader", `service_prefix "" { policy = "read" }`).SecretID
	for _, row := range []struct {
		proxy, token string
		want         codes.Code
	}{
		{"web-sidecar-proxy", "", codes.PermissionDenied},
		{"web-sidecar-proxy", reader, codes.PermissionDenied},
		{"db-sidecar-proxy", m.token.SecretID, codes.PermissionDenied},
		{"web-sidecar-proxy", "no-such-token", codes.Unauthenticated},
		{"web", m.token.SecretID, codes.InvalidArgument},
		{"nobody", m.token.SecretID, codes.NotFound},
	} {
		client := xdstest.Connect(t, m.conn, xdstest.Options{ProxyID: row.proxy, Token: row.token})
		harness.Eventually(t, "the refusal of "+row.proxy, func() error {
			if config := client.Config(); status.Code(config.Err) != row.want || len(config.Updates) > 0 {
				return fmt.Errorf("got %w after %v, want %v", config.Err, config.Updates, row.want)
			}
			return nil
		})
	}
}

func (m *xdsMesh) followsEndpoints(t *testing.T) {
	before := map[string]map[resource.Type]int{}
	for form, client := range m.clients {
		before[form] = client.Config().Updates
	}
	// It gives itself out as db, and nothing dials it.
	m.agent.Put("/v1/agent/service/register", `{"Kind": "connect-proxy", "Name": "db-2", "Address": "127.0.0.1", "Port": 2,
		"Proxy": {"DestinationServiceName": "db"}, "Check": {"TTL": "1h", "Status": "passing"}}`).Want(200)
	m.bothSee(t, "a second instance", xdsLeadsTo(xdsDBListener, m.db.Address, "127.0.0.1:2"))
	m.agent.Put("/v1/agent/check/fail/service:db-2", "").Want(200)
	m.bothSee(t, "its failure", xdsLeadsTo(xdsDBListener, m.db.Address))
	for form, client := range m.clients {
		after := client.Config().Updates
		if before[form][resource.Endpoints] = after[resource.Endpoints]; !maps.Equal(before[form], after) {
			t.Errorf("in the %s form, the counts of updates went from %v to %v", form, before[form], after)
		}
	}
}

func (m *xdsMesh) public(config xdstest.Config) *listenerv3.FilterChain {
	return config.Listeners["public_listener:"+harness.Loopback(m.port)].GetFilterChains()[0]
}

// followsIntentions takes db's calls on web's port, with the TLS settings and the rules that were sent.
func (m *xdsMesh) followsIntentions(t *testing.T) {
	listener, err := net.Listen("tcp", harness.Loopback(m.port))
	harness.Check(t, err)
	serving := make(chan *listenerv3.FilterChain, 1)
	harness.Serve(t, listener, func(raw net.Conn) {
		var filters *listenerv3.FilterChain
		select {
		case filters = <-serving:
		default:
			return
		}
		settings, err := xdstest.ServerTLS(filters.GetTransportSocket())
		if conn := tls.Server(raw, settings); err == nil && conn.Handshake() == nil {
			caller := conn.ConnectionState().PeerCertificates[0].URIs[0].String()
			_, _ = io.WriteString(conn, fmt.Sprintln(xdstest.Allows(xdstest.Find[*rbacv3.RBAC](filters)[0], xdstest.Call{Principal: caller})))
		}
	})
	decides := func(want string) func(xdstest.Config) error {
		return func(config xdstest.Config) error {
			select {
			case serving <- m.public(config):
			default:
			}
			echo, err := harness.DialEcho(m.db.Upstream["web"])
			if err == nil && echo.Close() == nil && echo.Name != want {
				err = fmt.Errorf("db is allowed: %s", echo.Name)
			}
			return err
		}
	}
	m.bothSee(t, "the default", decides("false"))
	m.agent.SetIntention("*", "web", api.IntentionActionAllow)
	m.bothSee(t, "an allow for all", decides("true"))
	m.agent.SetIntention("db", "web", api.IntentionActionDeny)
	m.bothSee(t, "a deny for db", decides("false"))
}

func (m *xdsMesh) followsRoots(t *testing.T) {
	old := xdstest.Find[*tlsv3.TlsCertificate](m.public(m.clients["delta"].Config()))[0].GetCertificateChain().GetInlineString()
	m.agent.CLI("connect", "ca", "rotate").OK()
	m.bothSee(t, "both roots and a new leaf", func(config xdstest.Config) error {
		contexts := xdstest.Find[*tlsv3.CommonTlsContext](m.public(config))
		for _, socket := range xdsHealthy(config, xdsDBListener) {
			contexts = append(contexts, xdstest.Find[*tlsv3.CommonTlsContext](socket)...)
		}
		for _, c := range contexts {
			roots, leaf := c.GetValidationContext().GetTrustedCa().GetInlineString(), c.GetTlsCertificates()[0].GetCertificateChain().GetInlineString()
			if n := strings.Count(roots, "BEGIN CERTIFICATE"); n != 2 || leaf == old {
				return fmt.Errorf("there are %d roots, and the leaf is the old one: %v", n, leaf == old)
			}
		}
		return nil
	})
	m.callsDB(t)
}

// followsTheChain also relies on the clients, which fail the test if a route is ahead of its cluster.
func (m *xdsMesh) followsTheChain(t *testing.T) {
	m.agent.Put("/v1/agent/service/register", `{"Kind": "connect-proxy", "Name": "v2", "Address": "127.0.0.1", "Port": 3, "Proxy": {"DestinationServiceName": "api-v2"}}`).Want(200)
	m.agent.Do("POST", "/v1/query", `{"Name": "nearest", "Service": {"Service": "db"}}`).Want(200)
	for _, service := range []string{"api", "api-v2"} {
		m.agent.Put("/v1/config", `{"Kind": "service-defaults", "Name": "`+service+`", "Protocol": "http"}`).Want(200)
	}
	m.register(xdsDB + `, {"DestinationName": "api", "LocalBindPort": 9192}, {"DestinationType": "prepared_query", "DestinationName": "nearest", "LocalBindPort": 9193}`)
	m.bothSee(t, "the query's instances", xdsLeadsTo("prepared_query:nearest:127.0.0.1:9193", m.db.Address))
	m.agent.Put("/v1/config", `{"Kind": "service-splitter", "Name": "api", "Splits": [{"Weight": 100, "Service": "api-v2"}]}`).Want(200)
	m.bothSee(t, "the split", xdsLeadsTo("api:127.0.0.1:9192", "127.0.0.1:3"))
	m.bothSee(t, "the old cluster's removal", xdsHasClusters(4))
}

func xdsHasClusters(want int) func(xdstest.Config) error {
	return func(config xdstest.Config) error {
		if len(config.Clusters) != want {
			return fmt.Errorf("the clusters are %v", slices.Sorted(maps.Keys(config.Clusters)))
		}
		return nil
	}
}

func (m *xdsMesh) exposesChecks(t *testing.T) {
	has := func(want bool) func(xdstest.Config) error {
		return func(config xdstest.Config) error {
			if got := config.Listeners[fmt.Sprintf("exposed_path_health_%[1]d:127.0.0.1:%[1]d", m.checkPort)] != nil; got != want {
				return fmt.Errorf("the listeners are %v", slices.Sorted(maps.Keys(config.Listeners)))
			}
			return nil
		}
	}
	m.agent.Put("/v1/config", `{"Kind": "service-defaults", "Name": "web", "Expose": {"Checks": true}}`).Want(200)
	m.agent.Put("/v1/agent/check/register", fmt.Sprintf(`{"Name": "health", "ServiceID": "web", "HTTP": "http://127.0.0.1:%d/health", "Interval": "1h"}`, harness.Port(t))).Want(200)
	m.bothSee(t, "a listener for the check", has(true))
	m.agent.Put("/v1/agent/check/deregister/health", "").Want(200)
	m.bothSee(t, "its removal", has(false))
	m.bothSee(t, "its cluster's removal", xdsHasClusters(4))
}

func (m *xdsMesh) rejects(t *testing.T) {
	for _, delta := range []bool{true, false} {
		reason := fmt.Sprint("cannot bind, delta ", delta)
		client := xdstest.Connect(t, m.conn, xdstest.Options{
			ProxyID: "web-sidecar-proxy", Token: m.token.SecretID, Delta: delta, Rejects: map[resource.Type]string{resource.Listeners: reason},
		})
		m.agent.WaitLog(reason)
		// An update that comes after the rejection shows that nothing else was on its way.
		m.agent.Put("/v1/agent/check/"+map[bool]string{true: "pass", false: "fail"}[delta]+"/service:db-2", "").Want(200)
		harness.Eventually(t, "a later update", func() error {
			if updates := client.Config().Updates; updates[resource.Endpoints] < 2 {
				return fmt.Errorf("the updates are %v", updates)
			}
			return nil
		})
		if sent, logged := client.Config().Updates[resource.Listeners], strings.Count(m.agent.Log(), reason); sent != 1 || logged != 1 {
			t.Errorf("with delta %v the listeners were sent %d times, and the rejection logged %d times", delta, sent, logged)
		}
	}
}

func (m *xdsMesh) dropsAnUpstream(t *testing.T, server *harness.Agent) {
	upstreams := `{"DestinationName": "api", "LocalBindPort": 9192}, {"DestinationType": "prepared_query", "DestinationName": "nearest", "LocalBindPort": 9193}`
	server.Kill()
	m.register(upstreams)
	m.bothSee(t, "db's port closing", func(config xdstest.Config) error {
		if config.Listeners[xdsDBListener] != nil {
			return errors.New("the listener is still there")
		}
		return errors.Join(xdsHasClusters(3)(config), xdsLeadsTo("api:127.0.0.1:9192", "127.0.0.1:3")(config))
	})
	server.Start().WaitLeader()
	m.agent.WaitLeader()
}

func (m *xdsMesh) endsWithTheToken(t *testing.T) {
	m.agent.Do("DELETE", "/v1/acl/token/"+m.token.AccessorID, "").Want(200)
	m.bothSee(t, "the stream's end", func(config xdstest.Config) error {
		if status.Code(config.Err) != codes.Unauthenticated {
			return errors.New("it has not ended as Unauthenticated")
		}
		return nil
	})
	harness.Eventually(t, "nothing to be left", func() error {
		if stacks := m.agent.Get("/debug/pprof/goroutine?debug=1").Want(200).Body; strings.Contains(stacks, "ops/sidecar") || strings.Contains(stacks, "xds.converse") {
			return errors.New("a stream's goroutines still run")
		}
		return nil
	})
	if log := m.agent.Log(); strings.Contains(log, m.token.SecretID) || strings.Contains(log, "ACL not found") {
		t.Error("the log has the token, or complains that it is gone")
	}
}
