package xds

import (
	"context"
	"errors"
	"io"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/legate-mesh/legate/internal/xds/resource"
)

// request is a client's message in either form of the protocol.
type request struct {
	node  string
	kind  resource.Type
	nonce string // of the response that this accepts or rejects, if any

	rejected bool
	reason   string

	subscribe   []string // state of the world: all the names that are wanted
	unsubscribe []string
	holds       map[string]string // versions from an earlier stream, by name
}

// response is the server's.
type response struct {
	kind           resource.Type
	nonce, version string
	resources      []resource.Resource
	removed        []string
}

// wire is a stream in one form of the protocol.
type wire interface {
	isDelta() bool
	receive() (request, error)
	send(response) error
}

var errClientDone = errors.New("the client closed the stream")

func receiveAll(ctx context.Context, w wire, requests chan<- request) error {
	for {
		r, err := w.receive()
		if errors.Is(err, io.EOF) {
			return errClientDone
		}
		if err != nil {
			return err
		}
		select {
		case requests <- r:
		case <-ctx.Done():
			return nil
		}
	}
}

type worldWire struct {
	stream discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesServer
}

func (worldWire) isDelta() bool { return false }

func (w worldWire) receive() (request, error) {
	r, err := w.stream.Recv()
	return request{
		node: r.GetNode().GetId(), kind: resource.Type(r.GetTypeUrl()), nonce: r.GetResponseNonce(),
		rejected: r.GetErrorDetail() != nil, reason: r.GetErrorDetail().GetMessage(),
		subscribe: r.GetResourceNames(),
	}, err
}

func (w worldWire) send(r response) error {
	message := &discoveryv3.DiscoveryResponse{TypeUrl: string(r.kind), Nonce: r.nonce, VersionInfo: r.version}
	for _, each := range r.resources {
		message.Resources = append(message.Resources, each.Body)
	}
	return w.stream.Send(message)
}

type deltaWire struct {
	stream discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer
}

func (deltaWire) isDelta() bool { return true }

func (w deltaWire) receive() (request, error) {
	r, err := w.stream.Recv()
	return request{
		node: r.GetNode().GetId(), kind: resource.Type(r.GetTypeUrl()), nonce: r.GetResponseNonce(),
		rejected: r.GetErrorDetail() != nil, reason: r.GetErrorDetail().GetMessage(),
		subscribe: r.GetResourceNamesSubscribe(), unsubscribe: r.GetResourceNamesUnsubscribe(), holds: r.GetInitialResourceVersions(),
	}, err
}

func (w deltaWire) send(r response) error {
	message := &discoveryv3.DeltaDiscoveryResponse{TypeUrl: string(r.kind), Nonce: r.nonce, SystemVersionInfo: r.version, RemovedResources: r.removed}
	for _, each := range r.resources {
		message.Resources = append(message.Resources, &discoveryv3.Resource{Name: each.Name, Version: each.Version, Resource: each.Body})
	}
	return w.stream.Send(message)
}
