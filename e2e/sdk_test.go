package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/e2e/harness"
)

var sdkSecured = harness.Config{Token: "root", HCL: `acl {
  enabled = true
  default_policy = "deny"
  tokens { initial_management = "root" }
}`}

func sdkService(t *testing.T, client *api.Client, name string) *connect.Service {
	t.Helper()
	service, err := connect.NewService(t.Context(), name, connect.Options{Client: client, Logger: slog.New(slog.DiscardHandler)})
	harness.Check(t, err)
	t.Cleanup(func() { _ = service.Close() })
	return service
}

func sdkListen(t *testing.T, service *connect.Service, protocols ...string) *connect.Listener {
	t.Helper()
	listener, err := service.Listen(t.Context(), "127.0.0.1:0", connect.ListenOptions{Register: &connect.Registration{}, Protocols: protocols})
	harness.Check(t, err)
	return listener
}

func sdkToken(t *testing.T, a *harness.Agent, service string) *api.ACLToken {
	t.Helper()
	token, _, err := a.API().ACL().TokenCreate(&api.ACLToken{ServiceIdentities: []*api.ACLServiceIdentity{{ServiceName: service}}}, nil)
	harness.Check(t, err)
	return token
}

func sdkGet(client *http.Client, url string) (string, error) {
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestSDKOverHTTP(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	server, web := sdkService(t, a.API(), "api"), sdkService(t, a.API(), "web")
	a.Get("/v1/catalog/service/api").Want(http.StatusOK, "[]")
	if _, err := web.Dial(t.Context(), "api"); !errors.Is(err, connect.ErrNoInstances) {
		t.Errorf("dialling a service that is not registered: %v", err)
	}
	listener := sdkListen(t, server)
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			caller, _ := connect.Caller(r)
			_, _ = fmt.Fprint(w, caller)
		}))
	}()
	client := web.HTTPClient()
	defer client.CloseIdleConnections()
	harness.Eventually(t, "the caller to hear of the instance", func() error {
		_, err := sdkGet(client, "https://api/")
		return err
	})
	for _, url := range []string{"https://api/", "http://api/", "https://api.service.consul:8443/", "https://api.service.dc1.consul/"} {
		if got, err := sdkGet(client, url); err != nil || got != web.Identity().String() || !strings.HasSuffix(got, "/dc/dc1/svc/web") {
			t.Errorf("%s: the handler saw the caller %q, %v", url, got, err)
		}
	}

	// The client's connections are open and idle, and must not carry another request.
	a.SetIntention("web", "api", api.IntentionActionDeny)
	harness.Within(t, time.Second, "the deny", func() error {
		if _, err := sdkGet(client, "https://api/"); err == nil {
			return errors.New("a request got through")
		}
		return nil
	})
	if err := server.Authorize(web.Identity()); !errors.Is(err, connect.ErrDenied) {
		t.Errorf("Authorize = %v", err)
	}

	harness.Check(t, listener.Close())
	a.Get("/v1/catalog/service/api").Want(http.StatusOK, "[]")
}

func TestSDKOverGRPC(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	callers := make(chan connect.Identity, 1)
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		from, _ := peer.FromContext(ctx)
		caller, _ := connect.Peer(from.Addr)
		callers <- caller
		return next(ctx, request)
	}))
	defer server.Stop()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	listener := sdkListen(t, sdkService(t, a.API(), "api"), "h2")
	go func() { _ = server.Serve(listener) }()

	web := sdkService(t, a.API(), "web")
	conn, err := grpc.NewClient("passthrough:///api", grpc.WithContextDialer(web.DialGRPC), grpc.WithTransportCredentials(insecure.NewCredentials()))
	harness.Check(t, err)
	defer func() { _ = conn.Close() }()
	_, err = grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	harness.Check(t, err)
	if caller := <-callers; caller != web.Identity() {
		t.Errorf("the handler saw the caller %v", caller)
	}
}

func TestSDKTalksToSidecarsAndLendsItsTLSConfigs(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	native := sdkService(t, a.API(), "native")
	harness.ServeEcho(t, sdkListen(t, native), "native")
	legacy := a.Sidecar(harness.Workload{Name: "legacy", Upstreams: []string{"native"}})
	harness.Eventually(t, "a call from the sidecar", answeredBy(legacy.Upstream["native"], "native"))
	conn, err := native.Dial(t.Context(), "legacy")
	harness.Check(t, err)
	defer func() { _ = conn.Close() }()
	if greeted, err := harness.Greeted(conn); err != nil || greeted.Name != "legacy" || conn.Peer().Service != "legacy" {
		t.Fatalf("reached %v: %v", conn.Peer(), err)
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	server := &http.Server{TLSConfig: native.ServerTLSConfig(), ErrorLog: slog.NewLogLogger(slog.DiscardHandler, 0), Handler: http.NotFoundHandler()}
	defer func() { _ = server.Close() }()
	go func() { _ = server.ServeTLS(listener, "", "") }()
	web := sdkService(t, a.API(), "web")
	getExpecting := func(service string) error {
		_, err := sdkGet(&http.Client{Transport: &http.Transport{TLSClientConfig: web.ClientTLSConfig(service), DisableKeepAlives: true}}, "https://"+listener.Addr().String())
		return err
	}
	harness.Check(t, getExpecting("native"))
	if err := getExpecting("db"); err == nil || !strings.Contains(err.Error(), `the peer is the service "native", not "db"`) {
		t.Errorf("expecting another service: %v", err)
	}
	a.SetIntention("web", "native", api.IntentionActionDeny)
	harness.Eventually(t, "the deny", func() error {
		if getExpecting("native") == nil {
			return errors.New("a request got through")
		}
		return nil
	})
}

// It is not parallel: it counts this process's goroutines, and sets its environment.
func TestSDKSetupErrorsAreTypedAndLeaveNothingRunning(t *testing.T) {
	secured, off := harness.Dev(t, sdkSecured), harness.Dev(t, harness.Config{HCL: "connect { enabled = false }"})
	webToken := sdkToken(t, secured, "web").SecretID
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for _, tt := range []struct {
		address, token, cure string
		kind                 error
	}{
		{off.HTTPAddr(), "", "connect.enabled", connect.ErrMeshOff},
		{secured.HTTPAddr(), webToken, "-service-identity db", connect.ErrPermission},
		{secured.HTTPAddr(), "never-made", "LEGATE_HTTP_TOKEN", connect.ErrUnknownToken},
		{harness.Loopback(harness.Port(t)), "", "LEGATE_HTTP_ADDR", connect.ErrAgent},
	} {
		t.Setenv("LEGATE_HTTP_ADDR", tt.address)
		t.Setenv("LEGATE_HTTP_TOKEN", tt.token)
		_, err := connect.NewService(t.Context(), "db", connect.Options{})
		if _, typed := errors.AsType[*connect.SetupError](err); !typed || !errors.Is(err, tt.kind) || !strings.Contains(err.Error(), tt.cure) {
			t.Errorf("got %v, want %v with %q", err, tt.kind, tt.cure)
		}
	}

	t.Setenv("LEGATE_HTTP_ADDR", secured.HTTPAddr())
	t.Setenv("LEGATE_HTTP_TOKEN", webToken)
	web, err := connect.NewService(t.Context(), "web", connect.Options{})
	harness.Check(t, err)
	sdkListen(t, web)
	web.Upstream(connect.Target{Name: "db"})
	harness.Check(t, web.Close())
	if _, err := web.Dial(t.Context(), "db"); !errors.Is(err, connect.ErrClosed) {
		t.Errorf("dialling after Close: %v", err)
	}
}

func TestSDKAndProxyEndWithTheirToken(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, sdkSecured)
	dbToken, webToken := sdkToken(t, a, "db"), sdkToken(t, a, "web")
	db := sdkService(t, a.APIAs(dbToken.SecretID), "db")
	harness.ServeEcho(t, sdkListen(t, db), "db")
	web := a.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"db"}, Token: webToken.SecretID})
	harness.Check(t, callFails(web.Upstream["db"])())
	a.SetIntention("web", "db", api.IntentionActionAllow)
	open := harness.OpenEcho(t, web.Upstream["db"])

	_, err := a.API().ACL().TokenDelete(dbToken.AccessorID, nil)
	harness.Check(t, err)
	requireCut(t, open, harness.Patience)
	if !errors.Is(db.Err(), connect.ErrUnknownToken) {
		t.Errorf("the service ended with %v", db.Err())
	}

	_, err = a.API().ACL().TokenDelete(webToken.AccessorID, nil)
	harness.Check(t, err)
	if status := web.Wait(); status != 1 || !strings.Contains(web.Stderr(), "ACL not found") || strings.Contains(web.Log(), webToken.SecretID) {
		t.Errorf("the sidecar exited with %d:\n%s", status, web.Log())
	}
}
