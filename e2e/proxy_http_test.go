package e2e

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/hashicorp/consul/api"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/legate-mesh/legate/e2e/harness"
)

func denyPath(a *harness.Agent, prefix string) {
	a.Put("/v1/config", fmt.Sprintf(`{"Kind":"service-intentions","Name":"api",
		"Sources":[{"Name":"web","Permissions":[{"Action":"deny","HTTP":{"PathPrefix":%q}}]}]}`, prefix)).Want(http.StatusOK)
}

func TestProxyTellsTheApplicationWhoCalls(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	web, _ := webCalling(a, "http", serveHTTP(t, mirrorApp("api", http.StatusOK)))
	// A native caller has no sidecar of its own to clean its headers.
	native := newHTTPCaller(t, "api")
	native.transport = sdkService(t, a.API(), "web").HTTPClient().Transport.(*http.Transport)
	genuine := regexp.MustCompile(`^By=spiffe://[^;,]+/svc/api;Hash=[0-9a-f]{64};Subject="";URI=spiffe://[^;,]+/ns/default/dc/dc1/svc/web$`)
	for _, caller := range []httpCaller{newHTTPCaller(t, web.Upstream["api"]), native} {
		got, err := caller.send(http.MethodGet, "/", "", map[string]string{
			"x-forwarded-client-cert": "URI=forged", "X_Forwarded_Client_Cert": "URI=forged",
			"Connection": "x-forwarded-client-cert, upgrade", "Upgrade": "h2c",
		})
		harness.Check(t, err)
		saw := got.Saw.Header
		if !genuine.MatchString(strings.Join(saw["X-Forwarded-Client-Cert"], ",")) || strings.Contains(fmt.Sprint(saw), "forged") || saw["Upgrade"] != nil {
			t.Errorf("the application saw %v", saw)
		}
		if got.Saw.Host != caller.address || saw["Accept-Encoding"] != nil && caller.address != "api" {
			t.Errorf("the request was changed: host %q, %v", got.Saw.Host, saw)
		}
	}
}

func TestProxyStreamsBothWaysAndFreesAStalledRequest(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	web, _ := webCalling(a, "http", serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/echo" {
			_ = http.NewResponseController(w).EnableFullDuplex()
			_, _ = io.Copy(w, r.Body)
		} else {
			_, _ = io.Copy(io.Discard, r.Body)
		}
	}))
	sent := make([]byte, 8<<20)
	_, _ = rand.Read(sent)
	caller := newHTTPCaller(t, web.Upstream["api"])
	answer, err := caller.open(http.MethodPost, "/echo", bytes.NewReader(sent), nil)
	harness.Check(t, err)
	got, err := io.ReadAll(answer.Body)
	harness.Check(t, errors.Join(err, answer.Body.Close()))
	if !bytes.Equal(got, sent) {
		t.Errorf("%d bytes came back, and they differ", len(got))
	}

	writeEntries(t, a, `Kind = "service-resolver", Name = "api", RequestTimeout = "100ms"`)
	harness.Eventually(t, "a stalled upload to time out", func() error {
		return rawAnswer(caller.address, "POST / HTTP/1.1\r\nHost: api\r\nContent-Length: 9\r\n\r\nhalf", "HTTP/1.1 504")
	})
	for request, want := range map[string]string{
		"not HTTP at all\r\n\r\n":                                                        "HTTP/1.1 400",
		"CONNECT db:5432 HTTP/1.1\r\nHost: db\r\n\r\n":                                   "HTTP/1.1 405",
		"GET / HTTP/1.1\r\nHost: api\r\nX: " + strings.Repeat("x", 110<<10) + "\r\n\r\n": "HTTP/1.1 431",
	} {
		harness.Check(t, rawAnswer(caller.address, request, want))
	}
}

// rawAnswer sends text on a new connection, and checks how the answer starts.
func rawAnswer(address, text, want string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(3 * time.Second))
	_, _ = io.WriteString(conn, text)
	if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.HasPrefix(line, want) {
		return fmt.Errorf("%.40q got %q, not %q: %w", text, line, want, err)
	}
	return nil
}

func TestProxyCarriesWebSocketsUntilTheyAreDenied(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	const timeout = time.Second
	declareProtocol(a, "api", "http")
	writeEntries(t, a, fmt.Sprintf(`Kind = "service-resolver", Name = "api", RequestTimeout = "%v"`, timeout))
	web, _ := webCalling(a, "http", serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(context.Background(), socket, websocket.MessageBinary)
			_, _ = io.Copy(conn, conn)
			_ = socket.CloseNow()
		}
	}))
	open := func(path string) (echo *harness.EchoConn) {
		harness.Eventually(t, "a WebSocket", func() error {
			socket, _, err := websocket.Dial(t.Context(), "ws://"+web.Upstream["api"]+path, nil) //nolint:bodyclose // the socket owns it
			if err == nil {
				t.Cleanup(func() { _ = socket.CloseNow() })
				echo = &harness.EchoConn{Conn: websocket.NetConn(t.Context(), socket, websocket.MessageBinary)}
			}
			return err
		})
		return echo
	}
	chat, feed := open("/chat"), open("/feed")
	harness.Throughout(t, timeout+timeout/4, "a WebSocket to outlive the request timeout", feed.Ping)
	denyPath(a, "/feed")
	harness.Eventually(t, "the denied WebSocket to end", func() error {
		if feed.Ping() == nil {
			return errors.New("it still echoes")
		}
		return nil
	})
	harness.Check(t, chat.Ping())
}

// serveGRPCHealth serves gRPC's health service until the test ends.
func serveGRPCHealth(t *testing.T) (port int, state *health.Server) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	server, state := grpc.NewServer(), health.NewServer()
	grpc_health_v1.RegisterHealthServer(server, state)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().(*net.TCPAddr).Port, state
}

func TestProxyCarriesGRPC(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	port, state := serveGRPCHealth(t)
	web, _ := webCalling(a, "grpc", port)
	conn, err := grpc.NewClient("passthrough:///"+web.Upstream["api"], grpc.WithTransportCredentials(insecure.NewCredentials()))
	harness.Check(t, err)
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	client, whole := grpc_health_v1.NewHealthClient(conn), new(grpc_health_v1.HealthCheckRequest)

	// An error with no message comes as headers alone.
	if _, err := client.Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: "other"}); status.Code(err) != codes.NotFound {
		t.Errorf("the application's error came as %v", err)
	}
	stream, err := client.Watch(ctx, whole)
	harness.Check(t, err)
	for _, want := range []grpc_health_v1.HealthCheckResponse_ServingStatus{grpc_health_v1.HealthCheckResponse_SERVING, grpc_health_v1.HealthCheckResponse_NOT_SERVING} {
		state.SetServingStatus("", want)
		if got, err := stream.Recv(); got.GetStatus() != want {
			t.Fatalf("the stream gave %v, %v; want %v", got, err, want)
		}
	}

	denyPath(a, "/grpc.health.v1.Health/Watch")
	if _, err := stream.Recv(); err == nil || ctx.Err() != nil {
		t.Errorf("the denied stream went on: %v", err)
	}
	if stream, err = client.Watch(ctx, whole); err == nil {
		_, err = stream.Recv()
	}
	if status.Code(err) != codes.PermissionDenied {
		t.Errorf("a denied call ended with %v", err)
	}
	_, err = client.Check(ctx, whole)
	harness.Check(t, err)
}

// The proxies here have no registration to learn the protocol from, and the caller keeps its connection open.
func TestProxyTakesUpHTTPRulesWithNoRestart(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	upstream, mesh := harness.Loopback(harness.Port(t)), harness.Loopback(harness.Port(t))
	a.Spawn("connect", "proxy", "-service", "api", "-register", "-listen", mesh, "-service-addr", harness.Loopback(serveHTTP(t, mirrorApp("api", http.StatusOK))))
	a.Sidecar(harness.Workload{Name: "spare", Port: serveHTTP(t, mirrorApp("spare", http.StatusOK))})
	a.Spawn("connect", "proxy", "-service", "web", "-upstream", "api:"+upstream)
	caller := newHTTPCaller(t, upstream)
	harness.Eventually(t, "plain TCP", caller.gets("/admin", http.StatusOK, "api"))

	a.Put("/v1/config", `{"Kind":"proxy-defaults","Name":"global","Config":{"protocol":"http"}}`).Want(http.StatusOK)
	denyPath(a, "/admin")
	harness.Eventually(t, "the permission", caller.gets("/admin", http.StatusForbidden, ""))
	harness.Check(t, caller.gets("/", http.StatusOK, "api")())

	writeEntries(t, a, `Kind = "service-resolver", Name = "api", Failover = { "*" = { Service = "spare" } }`)
	a.Put("/v1/agent/service/maintenance/api-proxy?enable=true", "").Want(http.StatusOK)
	harness.Eventually(t, "the failover", caller.gets("/", http.StatusOK, "spare"))
	a.Put("/v1/agent/service/maintenance/api-proxy?enable=false", "").Want(http.StatusOK)
	harness.Eventually(t, "the way back", caller.gets("/", http.StatusOK, "api"))

	a.Kill()
	harness.Check(t, errors.Join(caller.gets("/", http.StatusOK, "api")(), caller.gets("/admin", http.StatusForbidden, "")()))
}

func TestProxyFinishesItsRequestsOnSIGTERM(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http", "http2"} {
		a := harness.Dev(t, harness.Config{})
		arrived, finish := make(chan struct{}), make(chan struct{})
		web, called := webCalling(a, protocol, serveHTTP(t, func(_ http.ResponseWriter, r *http.Request) {
			close(arrived)
			select {
			case <-finish:
			case <-r.Context().Done():
			}
		}), "-drain-timeout", "5m")
		answered := make(chan error, 1)
		go func() { answered <- newHTTPCaller(t, web.Upstream["api"]).gets("/", http.StatusOK, "")() }()
		select {
		case <-arrived:
		case err := <-answered:
			t.Fatalf("%s: the request did not reach the application: %v", protocol, err)
		}
		called.Signal(syscall.SIGTERM)
		portCloses(t, called.Address)
		close(finish)
		harness.Check(t, <-answered)
		// It must not wait for web's connection, which is idle now.
		if status := called.Wait(); status != 0 {
			t.Errorf("%s: the sidecar exited with %d", protocol, status)
		}
	}
}

func TestProxyDeniesAllWhileItsTokenMayNotReadTheIntentions(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, sdkSecured)
	token := sdkToken(t, a, "db")
	a.Sidecar(harness.Workload{Name: "db", Token: token.SecretID})
	a.SetIntention("web", "db", api.IntentionActionAllow)
	upstream := a.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"db"}}).Upstream["db"]
	open := harness.OpenEcho(t, upstream)

	_, _, err := a.API().ACL().TokenUpdate(&api.ACLToken{AccessorID: token.AccessorID}, nil)
	harness.Check(t, err)
	requireCut(t, open, harness.Patience)
	harness.Check(t, callFails(upstream)())

	_, _, err = a.API().ACL().TokenUpdate(token, nil)
	harness.Check(t, err)
	harness.Eventually(t, "callers to be let in again", answeredBy(upstream, "db"))
}

func TestProxyKeepsItsRulesWhenItsAgentRestartsWithNoServers(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1, 1, harness.Config{})
	client := cluster.Clients[0]
	declareProtocol(client, "api", "http")
	denyPath(client, "/admin")
	web, called := webCalling(client, "http", serveHTTP(t, mirrorApp("api", http.StatusOK)))
	caller := newHTTPCaller(t, web.Upstream["api"])
	harness.Eventually(t, "traffic", caller.gets("/", http.StatusOK, "api"))

	cluster.Servers[0].Kill()
	client.Kill()
	called.WaitLog("no answer from the agent")
	client.Start()
	// The agent waits 2 s for the central settings.
	harness.Throughout(t, 4*time.Second, "the rules", func() error {
		return errors.Join(caller.gets("/", http.StatusOK, "api")(), caller.gets("/admin", http.StatusForbidden, "")())
	})
}

func TestProxySetsAnAffinityCookieAndLeavesNothingOfARemovedUpstream(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	declareProtocol(a, "api", "http2")
	writeEntries(t, a, `Kind = "service-resolver", Name = "api"
		LoadBalancer { Policy = "maglev", HashPolicies = [{ Field = "cookie", FieldValue = "seat", CookieConfig { Session = true } }] }`)
	for _, id := range []string{"api-1", "api-2"} {
		a.Sidecar(harness.Workload{Name: "api", ID: id, Port: serveHTTP(t, mirrorApp(id, http.StatusOK))})
	}
	profiles := newHTTPCaller(t, harness.Loopback(harness.Port(t)))
	web := a.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"api"}, Args: []string{"-pprof-addr", profiles.address}})
	caller := newHTTPCaller(t, web.Upstream["api"])
	first, err := caller.send(http.MethodGet, "/", "", nil)
	harness.Check(t, err)
	cookie, _, _ := strings.Cut(first.Header.Get("Set-Cookie"), ";")
	for range 12 {
		next, err := caller.send(http.MethodGet, "/", "", map[string]string{"Cookie": cookie})
		if err != nil || next.Saw.ID != first.Saw.ID || next.Saw.Proto != "HTTP/2.0" || next.Header["Set-Cookie"] != nil {
			t.Fatalf("with the cookie %q from %s: %+v, %v", cookie, first.Saw.ID, next, err)
		}
	}

	ofTheUpstream := regexp.MustCompile(`proxy\.\(\*planner\)|proxy\.handover|\(\*Service\)\.discover|http2clientConnReadLoop`)
	running := func() []string {
		text, err := profiles.text("/debug/pprof/goroutine?debug=1")
		harness.Check(t, err)
		return slices.Compact(slices.Sorted(slices.Values(ofTheUpstream.FindAllString(text, -1))))
	}
	if kinds := running(); len(kinds) != 4 {
		t.Fatalf("the upstream runs %q, so this test would miss a leak", kinds)
	}
	web.Registration.Connect.SidecarService.Proxy.Upstreams = nil
	harness.Check(t, a.API().Agent().ServiceRegister(web.Registration))
	harness.Eventually(t, "the upstream's goroutines to end", func() error {
		if kinds := running(); len(kinds) > 0 {
			return fmt.Errorf("still there: %q", kinds)
		}
		return nil
	})
}

func TestEntriesThatCannotCompileAreRefusedByName(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	declareProtocol(a, "api", "http")
	a.Put("/v1/config", `{"Kind":"service-resolver","Name":"a","Redirect":{"Service":"b"}}`).Want(http.StatusOK)
	for _, tt := range []struct{ kind, name, fields, cause string }{
		{"service-resolver", "b", `"Redirect":{"Service":"a"}`, "circular"},
		{"service-splitter", "api", `"Splits":[{"Weight":100,"ServiceSubset":"v9"}]`, "does not have a subset"},
		{"service-splitter", "api", `"Splits":[{"Weight":90}]`, "must be 100"},
		{"service-router", "db", `"Routes":[{"Match":{"HTTP":{"PathPrefix":"/"}}}]`, "tcp"},
		{"service-intentions", "db", `"Sources":[{"Name":"web","Permissions":[{"Action":"allow","HTTP":{"PathPrefix":"/"}}]}]`, "tcp"},
	} {
		a.Put("/v1/config", fmt.Sprintf(`{"Kind":%q,"Name":%q,%s}`, tt.kind, tt.name, tt.fields)).
			Want(http.StatusBadRequest, fmt.Sprintf("%s %q", tt.kind, tt.name), tt.cause)
		a.Get("/v1/config/" + tt.kind + "/" + tt.name).Want(http.StatusNotFound)
	}
}
