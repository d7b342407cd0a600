package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/xds/xdstest"
)

// explainSays waits until explain exits with status, and prints text.
func explainSays(t *testing.T, a *harness.Agent, source, destination string, status int, text string) {
	t.Helper()
	harness.Eventually(t, "explain to say "+text, func() error {
		if result := a.CLI("explain", source, destination); result.Status != status || !strings.Contains(result.Stdout, text) {
			return fmt.Errorf("it exits %d with:\n%s%s", result.Status, result.Stdout, result.Stderr)
		}
		return nil
	})
}

func TestExplainSeesBehindAnHTTPSidecarOnAnotherNode(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1, 1, harness.Config{})
	near, far := cluster.Servers[0], cluster.Clients[0]
	near.Put("/v1/config", `{"Kind":"service-defaults","Name":"db","Protocol":"http"}`).Want(200)
	permit := func(permissions string) {
		near.Put("/v1/config", `{"Kind":"service-intentions","Name":"db","Sources":[{"Name":"web","Permissions":[`+permissions+`]},{"Name":"*","Action":"deny"}]}`).Want(200)
	}
	const allow = `{"Action":"allow","HTTP":{"PathPrefix":"/a"}}`
	permit(allow + `,{"Action":"deny","HTTP":{"PathRegex":".*"}}`)
	app := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the service heard %s %s", r.Method, r.RequestURI)
	}))
	defer app.Close()
	db := far.Sidecar(harness.Workload{Name: "db", Port: int(netip.MustParseAddrPort(app.Listener.Addr().String()).Port())})
	near.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"db"}})
	explainSays(t, near, "web", "db", 0, "ok       port")

	conn, err := sdkService(t, near.API(), "stranger").DialAddress(t.Context(), "db", db.Address)
	harness.Check(t, err)
	defer func() { _ = conn.Close() }()
	_, _ = io.WriteString(conn, "OPTIONS * HTTP/1.1\r\nHost: db\r\nX-Legate-Probe: 1\r\nConnection: close\r\n\r\n")
	if answer, _ := io.ReadAll(conn); !strings.HasPrefix(string(answer), "HTTP/1.1 403") {
		t.Errorf("a denied caller's probe got %q", answer)
	}

	app.Close()
	explainSays(t, near, "web", "db", 1, "db does not listen behind it")
	permit(`{"Action":"deny","HTTP":{"PathRegex":".*"}},` + allow)
	explainSays(t, near, "web", "db", 1, "No request gets past these")
	const denyGet, allowBoth = `{"Action":"deny","HTTP":{"Methods":["GET"]}},`, `{"Action":"allow","HTTP":{"Methods":["GET","PUT"]}},{"Action":"deny","HTTP":{"PathPrefix":"/"}}`
	permit(denyGet + allowBoth)
	explainSays(t, near, "web", "db", 1, "db does not listen behind it")
	permit(denyGet + `{"Action":"deny","HTTP":{"Methods":["PUT"]}},` + allowBoth)
	explainSays(t, near, "web", "db", 1, "No request gets past these")
}

func TestExplainFollowsANativeSourceAndAQuery(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	harness.ServeEcho(t, sdkListen(t, sdkService(t, a.API(), "db")), "db")
	a.Do(http.MethodPost, "/v1/query", `{"Name":"nearest","Service":{"Service":"db"}}`).Want(200)
	a.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"nearest"}, Amend: func(r *api.AgentServiceRegistration) {
		r.Connect.SidecarService.Proxy.Upstreams[0].DestinationType = api.UpstreamDestTypePreparedQuery
	}})
	explainSays(t, a, "web", "db", 0, "web reaches db at")

	native := sdkService(t, a.API(), "native")
	_, err := native.Listen(t.Context(), "127.0.0.1:0", connect.ListenOptions{Register: &connect.Registration{}})
	harness.Check(t, err)
	a.Put("/v1/config", `{"Kind":"proxy-defaults","Name":"global","Config":{"protocol":"http"}}`).Want(200)
	a.Put("/v1/config", `{"Kind":"service-resolver","Name":"alias","Redirect":{"Service":"db"}}`).Want(200)
	explainSays(t, a, "native", "db", 0, "db answers")
	explainSays(t, a, "native", "alias", 1, "alias is not registered")

	// This listener decides for whole connections, so any HTTP permission denies.
	a.Put("/v1/config", `{"Kind":"service-intentions","Name":"db","Sources":[{"Name":"native","Permissions":[{"Action":"allow","HTTP":{"PathPrefix":"/"}}]}]}`).Want(200)
	explainSays(t, a, "native", "db", 1, "refuses native after the handshake")
}

// everyOther closes the first of each two connections. So a direct dial fails, and the relay's that follows it works.
type everyOther struct{ net.Listener }

func (l everyOther) Accept() (net.Conn, error) {
	first, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	_ = first.Close()
	return l.Listener.Accept()
}

func TestExplainTriesTheRelay(t *testing.T) {
	t.Parallel()
	grpcPort := harness.Port(t)
	cluster := harness.StartCluster(t, 1, 1, harness.Config{HCL: fmt.Sprintf("ports { grpc = %d }", grpcPort)})
	near, far := cluster.Servers[0], cluster.Clients[0]
	port := harness.Port(t)
	inner, err := net.Listen("tcp", far.At(port))
	harness.Check(t, err)
	listener, err := sdkService(t, far.API(), "db").NewListener(t.Context(), everyOther{inner}, connect.ListenOptions{})
	harness.Check(t, err)
	harness.ServeEcho(t, listener, "db")
	near.Put("/v1/agent/service/register", `{"Name":"web","Connect":{"Native":true}}`).Want(200)
	far.Put("/v1/agent/service/register", fmt.Sprintf(`{"Name":"db","Port":%d,"Connect":{"Native":true}}`, port)).Want(200)
	explainSays(t, near, "web", "db", 0, "through the relay, since")

	// It is the xDS stream that makes a sidecar an Envoy.
	near.Sidecar(harness.Workload{Name: "api", Upstreams: []string{"db"}})
	explainSays(t, near, "api", "db", 0, "ok       port")
	explainSays(t, far, "api", "db", 0, "if the sidecar of api is an Envoy")
	conn, err := grpc.NewClient("passthrough:///"+near.At(grpcPort), grpc.WithTransportCredentials(insecure.NewCredentials()))
	harness.Check(t, err)
	xdstest.Connect(t, conn, xdstest.Options{ProxyID: "api-sidecar-proxy"})
	explainSays(t, near, "api", "db", 1, "api-sidecar-proxy is an Envoy, which does not relay")
	harness.Check(t, conn.Close())
	explainSays(t, near, "api", "db", 0, "ok       port")

	harness.Check(t, listener.Close())
	explainSays(t, near, "web", "db", 1, "nothing listens at")
}
