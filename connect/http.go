package connect

import (
	"context"
	"net"
	"net/http"
	"strings"
	"time"
)

// HTTPClient returns a client whose requests cross the mesh, in HTTP/1.1. The
// URL's host names the target, and its port is ignored:
//
//	https://db/  https://db.service.consul/  https://db.service.dc1.consul/  https://nearest.query.consul/
//
// Requests to http:// URLs are encrypted just the same. The client keeps
// connections open, so make one and share it.
func (s *Service) HTTPClient() *http.Client {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) { return s.dialHost(ctx, address) }
	return &http.Client{Transport: &http.Transport{
		DialContext:         dial,
		DialTLSContext:      dial,
		MaxIdleConns:        1024,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     90 * time.Second,
	}}
}

// DialGRPC is a dialer for grpc.WithContextDialer. It brings its own TLS:
//
//	grpc.NewClient("passthrough:///db", grpc.WithContextDialer(service.DialGRPC),
//		grpc.WithTransportCredentials(insecure.NewCredentials()))
func (s *Service) DialGRPC(ctx context.Context, address string) (net.Conn, error) {
	return s.dialHost(ctx, address, "h2")
}

func (s *Service) dialHost(ctx context.Context, address string, protocols ...string) (net.Conn, error) {
	conn, err := s.dialTarget(ctx, targetOf(address), protocols...)
	if err != nil {
		return nil, err
	}
	return conn.Conn, nil
}

// targetOf reads a host, with or without a port: a name in the form that DNS gives it, or a bare service.
func targetOf(address string) Target {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	name, inDomain := strings.CutSuffix(strings.TrimSuffix(address, "."), ".consul")
	labels := strings.Split(name, ".")
	// The kind is the last label, or the one before the datacenter.
	for at := len(labels) - 1; inDomain && at > 0 && at >= len(labels)-2; at-- {
		if kind := labels[at]; kind == "service" || kind == "connect" || kind == "query" {
			return Target{Name: strings.Join(labels[:at], "."), Query: kind == "query", Datacenter: strings.Join(labels[at+1:], "")}
		}
	}
	return Target{Name: address}
}
