package xds_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/hashicorp/consul/api"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/legate-mesh/legate/internal/leaf"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops/sidecar"
	"github.com/legate-mesh/legate/internal/watch"
	"github.com/legate-mesh/legate/internal/xds"
	"github.com/legate-mesh/legate/internal/xds/resource"
	"github.com/legate-mesh/legate/internal/xds/xdstest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// bulkyProxies gives every proxy one large listener, on the port that the test sets. Port -1 revokes all tokens.
type bulkyProxies struct{ port watch.Value[int] }

func (p *bulkyProxies) Follow(ctx context.Context, _, _ string, publish func(*sidecar.Snapshot)) error {
	for {
		port, changed := p.port.Get()
		if port < 0 {
			return model.ErrUnknownToken
		}
		publish(&sidecar.Snapshot{
			Proxy: &model.Service{Kind: api.ServiceKindConnectProxy, Port: port},
			Leaf:  &leaf.Leaf{PrivateKeyPEM: strings.Repeat("k", 100<<10)},
		})
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func serve(t *testing.T, proxies xds.Proxies) *grpc.ClientConn {
	listener := bufconn.Listen(64 << 10)
	var serving sync.WaitGroup
	serving.Go(func() {
		server := xds.Server{Proxies: proxies, DefaultToken: func() string { return "" }, Logger: slog.New(slog.DiscardHandler)}
		if err := server.Serve(t.Context(), listener); err != nil {
			t.Error(err)
		}
	})
	conn, err := grpc.NewClient("passthrough:///agent", grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithInitialWindowSize(64<<10),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = conn.Close()
		serving.Wait()
	})
	return conn
}

func open(t *testing.T, conn *grpc.ClientConn, first *discoveryv3.DiscoveryRequest) discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesClient {
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(t.Context())
	if err == nil && first != nil {
		err = stream.Send(first)
	}
	if err != nil {
		t.Fatal(err)
	}
	return stream
}

func TestAClientThatDoesNotReadHoldsUpNoOtherAndGetsNoBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proxies := new(bulkyProxies)
		conn := serve(t, proxies)
		stalled := open(t, conn, &discoveryv3.DiscoveryRequest{Node: &corev3.Node{Id: "stalled"}, TypeUrl: string(resource.Listeners)})
		healthy := xdstest.Connect(t, conn, xdstest.Options{ProxyID: "healthy", Delta: true})
		for port := 1; port <= 30; port++ {
			proxies.port.Set(port)
			synctest.Wait()
			if healthy.Config().Listeners[fmt.Sprint("public_listener:0.0.0.0:", port)] == nil {
				t.Fatalf("the healthy client did not get change %d", port)
			}
		}
		// The stream ends although the server is stuck in a send.
		proxies.port.Set(-1)
		synctest.Wait()
		var err error
		backlog := -1
		for ; err == nil; backlog++ {
			_, err = stalled.Recv()
		}
		if status.Code(err) != codes.Unauthenticated || backlog > 5 {
			t.Errorf("the stalled client got %d responses, and then %v", backlog, err)
		}
	})
}

func TestABrokenClientIsToldWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := serve(t, new(bulkyProxies))
		for _, row := range []struct {
			first *discoveryv3.DiscoveryRequest
			code  codes.Code
			text  string
			after time.Duration
		}{
			{&discoveryv3.DiscoveryRequest{TypeUrl: string(resource.Clusters)}, codes.InvalidArgument, "node.id", 0},
			{&discoveryv3.DiscoveryRequest{Node: &corev3.Node{Id: "web"}}, codes.InvalidArgument, "type_url", 0},
			{nil, codes.DeadlineExceeded, "no request", model.HandshakeTimeout},
		} {
			began := time.Now()
			if _, err := open(t, conn, row.first).Recv(); status.Code(err) != row.code || !strings.Contains(err.Error(), row.text) || time.Since(began) != row.after {
				t.Errorf("%v got %v after %v", row.first, err, time.Since(began))
			}
		}
	})
}
