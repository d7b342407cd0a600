// Package xds configures Envoy sidecars: it serves version 3 of the aggregated
// discovery service, in its delta and its state-of-the-world form.
//
// It uses go-control-plane's types but not its server, whose cache neither keeps
// a cluster until the routes have left it, nor looks at rejections.
package xds

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops/sidecar"
	"github.com/legate-mesh/legate/internal/telemetry"
	"github.com/legate-mesh/legate/internal/watch"
	"github.com/legate-mesh/legate/internal/xds/resource"
)

const (
	tokenHeader = "x-consul-token"
	// maxStreams is for one connection. An Envoy opens one.
	maxStreams = 128
	// refusalInterval is how often the same refusal is logged. Envoy retries for ever.
	refusalInterval = 10 * time.Minute
)

var (
	openStreams = telemetry.NewGauge("xds.server.streams", "xDS streams that are open on this agent.")
	rejections  = telemetry.NewCounter("xds.server.rejections", "xDS updates that a proxy rejected.")
)

// Proxies follows what a proxy needs, as sidecar.Follower does.
type Proxies interface {
	Follow(ctx context.Context, token, proxyID string, publish func(*sidecar.Snapshot)) error
}

// Server serves the proxies that are registered on one agent.
type Server struct {
	Proxies Proxies
	// DefaultToken returns the secret for a stream that has none.
	DefaultToken func() string
	Logger       *slog.Logger
	// Connected, if set, is kept up to date.
	Connected *Connected
}

// Serve answers on the listeners until ctx ends or one of them fails. It returns
// with all of them closed and every stream ended.
func (s Server) Serve(ctx context.Context, listeners ...net.Listener) error {
	ads := &service{Server: s, refusals: telemetry.NewLimiter(refusalInterval)}
	server := grpc.NewServer(
		grpc.ConnectionTimeout(model.HandshakeTimeout),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.MaxHeaderListSize(64<<10),
		grpc.WaitForHandlers(true),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 20 * time.Second, MaxConnectionIdle: 5 * time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	)
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, ads)
	group, ctx := errgroup.WithContext(ctx)
	for _, listener := range listeners {
		group.Go(func() error {
			if err := server.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
				return fmt.Errorf("serving on %s: %w", listener.Addr(), err)
			}
			return nil
		})
	}
	<-ctx.Done()
	server.Stop()
	ads.running.Wait()
	return group.Wait()
}

type service struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	Server
	refusals *telemetry.Limiter
	// running holds the streams' goroutines. Only a handler's return frees one
	// that is stuck on its client, so the handler cannot wait for them.
	running sync.WaitGroup
}

// StreamAggregatedResources serves the state-of-the-world form.
func (s *service) StreamAggregatedResources(stream discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	return s.serve(stream.Context(), worldWire{stream})
}

// DeltaAggregatedResources serves the delta form.
func (s *service) DeltaAggregatedResources(stream discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	return s.serve(stream.Context(), deltaWire{stream})
}

func (s *service) serve(streamCtx context.Context, w wire) error {
	openStreams.Add(1)
	defer openStreams.Add(-1)
	ctx, end := context.WithCancelCause(streamCtx)
	defer end(nil)
	requests := make(chan request)
	s.running.Go(func() { end(receiveAll(ctx, w, requests)) })

	var first request
	select {
	case first = <-requests:
	case <-time.After(model.HandshakeTimeout):
		return status.Error(codes.DeadlineExceeded, "the stream sent no request")
	case <-ctx.Done():
		return statusOf(context.Cause(ctx))
	}
	if first.node == "" {
		return status.Error(codes.InvalidArgument, "the first request needs node.id: the ID under which the proxy is registered")
	}
	log := s.Logger.With("proxy", fmt.Sprintf("%.200s", first.node))

	// A slow client is sent the newest snapshot, and never a queue of them.
	var newest watch.Value[*sidecar.Snapshot]
	s.running.Go(func() { end(s.follow(ctx, first.node, newest.Set)) })
	s.running.Go(func() { end(converse(ctx, newSession(w, log), first, requests, &newest)) })
	<-ctx.Done()

	err := context.Cause(ctx)
	if _, ours := errors.AsType[*model.Error](err); ours && streamCtx.Err() == nil {
		s.logRefusal(log, first.node, err)
	}
	return statusOf(err)
}

// follow counts a proxy as connected from its first snapshot, by when its token has been accepted.
func (s *service) follow(ctx context.Context, proxyID string, publish func(*sidecar.Snapshot)) error {
	var accepted sync.Once
	leave := func() {}
	defer func() { leave() }()
	return s.Proxies.Follow(ctx, s.tokenOf(ctx), proxyID, func(snapshot *sidecar.Snapshot) {
		if s.Connected != nil {
			accepted.Do(func() { leave = s.Connected.enter(proxyID) })
		}
		publish(snapshot)
	})
}

func (s *service) tokenOf(ctx context.Context) string {
	if given := metadata.ValueFromIncomingContext(ctx, tokenHeader); len(given) > 0 && strings.TrimSpace(given[0]) != "" {
		return strings.TrimSpace(given[0])
	}
	return s.DefaultToken()
}

func (s *service) logRefusal(log *slog.Logger, proxyID string, err error) {
	reason := err.Error()
	if errors.Is(err, model.ErrUnknownToken) {
		reason = "its token does not exist, or no longer"
	}
	if !s.refusals.Allow(fmt.Sprintf("%.200s\x00%s", proxyID, reason)) {
		return
	}
	// A token or a registration that goes is how a workload ordinarily ends.
	level := slog.LevelWarn
	if errors.Is(err, model.ErrUnknownToken) || model.KindOf(err) == model.KindNotFound {
		level = slog.LevelInfo
	}
	log.Log(context.Background(), level, "ended a proxy's xDS stream", "reason", reason)
}

// converse drives a session with its client's requests and its proxy's snapshots.
func converse(ctx context.Context, s *session, first request, requests <-chan request, newest *watch.Value[*sidecar.Snapshot]) error {
	if err := s.take(first); err != nil {
		return err
	}
	var built *sidecar.Snapshot
	var problems map[string]bool
	for {
		snapshot, changed := newest.Get()
		if snapshot != built {
			set, found := resource.Build(snapshot)
			built, s.wanted, problems = snapshot, set, logNew(s.log, found, problems)
		}
		if err := s.advance(); err != nil {
			return err
		}
		select {
		case r := <-requests:
			if err := s.take(r); err != nil {
				return err
			}
		case <-changed:
		case <-s.alarm():
		case <-ctx.Done():
			return nil
		}
	}
}

// logNew logs the problems that are not known, and returns those that stand.
func logNew(log *slog.Logger, problems []error, known map[string]bool) map[string]bool {
	standing := map[string]bool{}
	for _, problem := range problems {
		text := problem.Error()
		if !known[text] && !standing[text] {
			log.Warn("a part of a proxy's configuration cannot work", "problem", text)
		}
		standing[text] = true
	}
	return standing
}

func statusOf(err error) error {
	if errors.Is(err, errClientDone) {
		return nil
	}
	code := codes.Unavailable
	switch model.KindOf(err) {
	case model.KindInvalid:
		code = codes.InvalidArgument
	case model.KindDenied:
		if code = codes.PermissionDenied; errors.Is(err, model.ErrUnknownToken) {
			code = codes.Unauthenticated
		}
	case model.KindNotFound:
		code = codes.NotFound
	case model.KindTooLarge:
		code = codes.ResourceExhausted
	case model.KindRefused:
		code = codes.FailedPrecondition
	default:
	}
	return status.Error(code, err.Error())
}
