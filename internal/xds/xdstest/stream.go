package xdstest

import (
	"context"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/legate-mesh/legate/internal/xds/resource"
)

// update is a response in either form of the protocol.
type update struct {
	kind           resource.Type
	nonce, version string
	resources      []*anypb.Any
	removed        []string
	whole          bool // what it does not hold is removed
}

// stream is the client's end of either form.
type stream interface {
	// subscribe changes the names of a type. With none at first, it asks for all.
	subscribe(kind resource.Type, names []string) error
	// answer accepts an update, or rejects it if there is a reason.
	answer(u update, reason string) error
	receive() (update, error)
}

func openStream(ctx context.Context, conn *grpc.ClientConn, proxyID string, delta bool) (stream, error) {
	client, node := discoveryv3.NewAggregatedDiscoveryServiceClient(conn), &corev3.Node{Id: proxyID}
	if delta {
		s, err := client.DeltaAggregatedResources(ctx)
		return &deltaStream{grpc: s, node: node, names: map[resource.Type][]string{}}, err
	}
	s, err := client.StreamAggregatedResources(ctx)
	return &worldStream{grpc: s, node: node, names: map[resource.Type][]string{}, last: map[resource.Type]update{}}, err
}

func detail(reason string) *statuspb.Status {
	if reason == "" {
		return nil
	}
	return &statuspb.Status{Message: reason}
}

type worldStream struct {
	grpc  discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesClient
	node  *corev3.Node // only the first request has it
	names map[resource.Type][]string
	last  map[resource.Type]update // the last nonce, and the last version that was accepted
}

func (s *worldStream) subscribe(kind resource.Type, names []string) error {
	s.names[kind] = names
	return s.send(kind, "")
}

func (s *worldStream) answer(u update, reason string) error {
	if reason != "" {
		u.version = s.last[u.kind].version
	}
	s.last[u.kind] = u
	return s.send(u.kind, reason)
}

func (s *worldStream) send(kind resource.Type, reason string) error {
	request := &discoveryv3.DiscoveryRequest{
		Node: s.node, TypeUrl: string(kind), ResourceNames: s.names[kind],
		VersionInfo: s.last[kind].version, ResponseNonce: s.last[kind].nonce, ErrorDetail: detail(reason),
	}
	s.node = nil
	return s.grpc.Send(request)
}

func (s *worldStream) receive() (update, error) {
	r, err := s.grpc.Recv()
	kind := resource.Type(r.GetTypeUrl())
	return update{
		kind: kind, nonce: r.GetNonce(), version: r.GetVersionInfo(), resources: r.GetResources(),
		whole: kind == resource.Clusters || kind == resource.Listeners,
	}, err
}

type deltaStream struct {
	grpc  discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient
	node  *corev3.Node
	names map[resource.Type][]string
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

func (s *deltaStream) subscribe(kind resource.Type, names []string) error {
	request := &discoveryv3.DeltaDiscoveryRequest{
		Node: s.node, TypeUrl: string(kind),
		ResourceNamesSubscribe: without(names, s.names[kind]), ResourceNamesUnsubscribe: without(s.names[kind], names),
	}
	s.node, s.names[kind] = nil, names
	return s.grpc.Send(request)
}

func (s *deltaStream) answer(u update, reason string) error {
	return s.grpc.Send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: string(u.kind), ResponseNonce: u.nonce, ErrorDetail: detail(reason)})
}

func (s *deltaStream) receive() (update, error) {
	r, err := s.grpc.Recv()
	u := update{kind: resource.Type(r.GetTypeUrl()), nonce: r.GetNonce(), removed: r.GetRemovedResources()}
	for _, each := range r.GetResources() {
		u.resources = append(u.resources, each.GetResource())
	}
	return u, err
}
