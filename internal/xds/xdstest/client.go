package xdstest

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/legate-mesh/legate/internal/xds/resource"
)

// Config is the resources that a client has in use, by name.
type Config struct {
	Clusters  map[string]*clusterv3.Cluster
	Endpoints map[string]*endpointv3.ClusterLoadAssignment
	Listeners map[string]*listenerv3.Listener
	Routes    map[string]*routev3.RouteConfiguration
	// Updates counts the responses of each type.
	Updates map[resource.Type]int
	// Err is why the stream ended, if it has.
	Err error
}

// Options says who a client is.
type Options struct {
	ProxyID, Token string
	Delta          bool
	// Rejects gives, for the types whose every update is rejected, the reason.
	Rejects map[resource.Type]string
}

// Client follows ADS in Envoy's order. It asks for clusters, then for their
// endpoints, and only then for listeners and their routes. A new or changed
// cluster is not used, nor its update accepted, until its endpoints have come again.
//
// The test fails at an invalid resource, or if traffic could be sent to a cluster that is not in use.
type Client struct {
	t       testing.TB
	options Options
	stream  stream

	mu     sync.Mutex
	config Config

	coldClusters  map[string]*clusterv3.Cluster
	coldListeners map[string]*listenerv3.Listener
	unanswered    []update // of clusters
	subscribed    map[resource.Type][]string
}

// Connect starts a client, which stops when the test ends.
func Connect(t testing.TB, conn *grpc.ClientConn, options Options) *Client {
	c := &Client{
		t: t, options: options, subscribed: map[resource.Type][]string{},
		coldClusters: map[string]*clusterv3.Cluster{}, coldListeners: map[string]*listenerv3.Listener{},
		config: Config{
			Clusters: map[string]*clusterv3.Cluster{}, Endpoints: map[string]*endpointv3.ClusterLoadAssignment{},
			Listeners: map[string]*listenerv3.Listener{}, Routes: map[string]*routev3.RouteConfiguration{}, Updates: map[resource.Type]int{},
		},
	}
	var running sync.WaitGroup
	running.Go(func() {
		err := c.run(metadata.AppendToOutgoingContext(t.Context(), "x-consul-token", options.Token), conn)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.config.Err = err
	})
	t.Cleanup(running.Wait)
	return c
}

// Config returns what the client has now.
func (c *Client) Config() Config {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.config
	return Config{maps.Clone(now.Clusters), maps.Clone(now.Endpoints), maps.Clone(now.Listeners), maps.Clone(now.Routes), maps.Clone(now.Updates), now.Err}
}

func (c *Client) run(ctx context.Context, conn *grpc.ClientConn) (err error) {
	if c.stream, err = openStream(ctx, conn, c.options.ProxyID, c.options.Delta); err != nil {
		return err
	}
	// A failed send leaves the stream's status to the next receive.
	for err = c.stream.subscribe(resource.Clusters, nil); err == nil || errors.Is(err, io.EOF); {
		u, receiveErr := c.stream.receive()
		if receiveErr != nil {
			return receiveErr
		}
		err = c.take(u)
	}
	return err
}

func (c *Client) take(u update) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.config.Updates[u.kind]++
	if reason := c.options.Rejects[u.kind]; reason != "" {
		return c.stream.answer(u, reason)
	}
	c.apply(u)
	c.warm(u)

	var endpoints, routes []string
	for _, cluster := range slices.Concat(slices.Collect(maps.Values(c.config.Clusters)), slices.Collect(maps.Values(c.coldClusters))) {
		if cluster.GetType() == clusterv3.Cluster_EDS {
			endpoints = append(endpoints, cluster.GetName())
		}
	}
	for _, listener := range slices.Concat(slices.Collect(maps.Values(c.config.Listeners)), slices.Collect(maps.Values(c.coldListeners))) {
		routes = append(routes, routesOf(listener)...)
	}
	maps.DeleteFunc(c.config.Endpoints, func(name string, _ *endpointv3.ClusterLoadAssignment) bool { return !slices.Contains(endpoints, name) })
	maps.DeleteFunc(c.config.Routes, func(name string, _ *routev3.RouteConfiguration) bool { return !slices.Contains(routes, name) })
	c.checkReferences(u)
	err := errors.Join(c.follow(resource.Endpoints, endpoints), c.follow(resource.Routes, routes))

	if u.kind == resource.Clusters {
		c.unanswered = append(c.unanswered, u)
	} else {
		err = errors.Join(err, c.stream.answer(u, ""))
	}
	if len(c.coldClusters) > 0 {
		return err
	}
	for _, held := range c.unanswered {
		err = errors.Join(err, c.stream.answer(held, ""))
	}
	c.unanswered = nil
	if _, asked := c.subscribed[resource.Listeners]; !asked {
		c.subscribed[resource.Listeners] = nil
		err = errors.Join(err, c.stream.subscribe(resource.Listeners, nil))
	}
	return err
}

func (c *Client) follow(kind resource.Type, names []string) error {
	if names = slices.Compact(slices.Sorted(slices.Values(names))); slices.Equal(names, c.subscribed[kind]) {
		return nil
	}
	c.subscribed[kind] = names
	return c.stream.subscribe(kind, names)
}

func (c *Client) apply(u update) {
	switch u.kind {
	case resource.Clusters:
		stage(c, u, c.config.Clusters, c.coldClusters)
	case resource.Listeners:
		stage(c, u, c.config.Listeners, c.coldListeners)
	case resource.Endpoints:
		maps.Copy(c.config.Endpoints, decode(c, u, (*endpointv3.ClusterLoadAssignment).GetClusterName))
	case resource.Routes:
		maps.Copy(c.config.Routes, decode(c, u, (*routev3.RouteConfiguration).GetName))
	}
}

type named interface {
	proto.Message
	GetName() string
}

// stage makes an update's new and changed resources cold, and removes those that are gone.
func stage[M named](c *Client, u update, active, cold map[string]M) {
	arrived := decode(c, u, M.GetName)
	gone := func(name string, _ M) bool {
		_, kept := arrived[name]
		return u.whole && !kept || slices.Contains(u.removed, name)
	}
	maps.DeleteFunc(active, gone)
	maps.DeleteFunc(cold, gone)
	for name, m := range arrived {
		if _, warming := cold[name]; warming || !proto.Equal(m, active[name]) {
			cold[name] = m
		}
	}
}

func decode[M proto.Message](c *Client, u update, nameOf func(M) string) map[string]M {
	all := map[string]M{}
	for _, body := range u.resources {
		message, err := body.UnmarshalNew()
		if err == nil {
			err = Validate(message)
		}
		m, ok := message.(M)
		if _, twice := all[nameOf(m)]; err != nil || !ok || twice {
			c.t.Errorf("%v %q is invalid, of another type, or sent twice: %v", u.kind, nameOf(m), err)
		}
		all[nameOf(m)] = m
	}
	return all
}

func (c *Client) warm(u update) {
	var fresh map[string]*endpointv3.ClusterLoadAssignment
	if u.kind == resource.Endpoints {
		fresh = decode(c, u, (*endpointv3.ClusterLoadAssignment).GetClusterName)
	}
	for name, cluster := range c.coldClusters {
		if cluster.GetType() != clusterv3.Cluster_EDS || fresh[name] != nil {
			c.config.Clusters[name] = cluster
			delete(c.coldClusters, name)
		}
	}
	for name, listener := range c.coldListeners {
		if !slices.ContainsFunc(routesOf(listener), func(table string) bool { return c.config.Routes[table] == nil }) {
			c.config.Listeners[name] = listener
			delete(c.coldListeners, name)
		}
	}
}

func routesOf(listener *listenerv3.Listener) (names []string) {
	for _, rds := range Find[*hcmv3.Rds](listener) {
		names = append(names, rds.GetRouteConfigName())
	}
	return names
}

func (c *Client) checkReferences(u update) {
	for _, listener := range c.config.Listeners {
		used := ClustersOf(listener)
		for _, table := range routesOf(listener) {
			used = append(used, ClustersOf(c.config.Routes[table])...)
		}
		for _, name := range used {
			if c.config.Clusters[name] == nil {
				c.t.Errorf("after an update of %v, listener %s sends traffic to %s, which is not in use", u.kind, listener.GetName(), name)
			}
		}
	}
}

// ClustersOf returns the clusters that a listener or a table of routes sends traffic to.
func ClustersOf(message proto.Message) (names []string) {
	for _, proxy := range Find[*tcpproxyv3.TcpProxy](message) {
		names = append(names, proxy.GetCluster())
	}
	for _, action := range Find[*routev3.RouteAction](message) {
		if action.GetCluster() != "" {
			names = append(names, action.GetCluster())
		}
		for _, share := range action.GetWeightedClusters().GetClusters() {
			names = append(names, share.GetName())
		}
	}
	return names
}
