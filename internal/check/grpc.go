package check

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/legate-mesh/legate/internal/model"
)

// probeGRPC asks the standard health service about the whole server, or about
// the service named after the address.
func probeGRPC(ctx context.Context, def *model.CheckDefinition, settings Settings) (Result, error) {
	address, service, _ := strings.Cut(def.GRPC, "/")
	security := insecure.NewCredentials()
	if def.GRPCUseTLS {
		security = credentials.NewTLS(settings.tlsConfig(def))
	}
	// With passthrough the address is dialled as it is, with no resolver of gRPC's own.
	target := url.URL{Scheme: "passthrough", Path: "/" + address}
	conn, err := grpc.NewClient(target.String(), grpc.WithTransportCredentials(security), grpc.WithUserAgent(userAgent))
	if err != nil {
		return Result{}, fmt.Errorf("gRPC check %s: %w", def.GRPC, err)
	}
	defer func() { _ = conn.Close() }()

	response, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: service})
	if err != nil {
		return Result{}, fmt.Errorf("gRPC check %s: %w", def.GRPC, err)
	}
	if status := response.GetStatus(); status != grpc_health_v1.HealthCheckResponse_SERVING {
		return critical("gRPC %s serving status: %s", def.GRPC, status), nil
	}
	return passing("gRPC check %s: success", def.GRPC), nil
}
