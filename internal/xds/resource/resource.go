// Package resource translates a sidecar's snapshot into Envoy's listeners,
// routes, clusters and endpoints. It is a pure function. The names are Consul's,
// since they show in Envoy's statistics and so in users' dashboards.
package resource

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"github.com/hashicorp/consul/api"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/legate-mesh/legate/internal/envoyconf"
	"github.com/legate-mesh/legate/internal/freeform"
	"github.com/legate-mesh/legate/internal/ops/sidecar"
)

// Type is a type of resource, by its URL.
type Type string

// The types that a sidecar is made of.
const (
	Clusters  Type = "type.googleapis.com/envoy.config.cluster.v3.Cluster"
	Endpoints Type = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"
	Listeners Type = "type.googleapis.com/envoy.config.listener.v3.Listener"
	Routes    Type = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration"
)

// Types lists them in the order in which Envoy needs them.
var Types = []Type{Clusters, Endpoints, Listeners, Routes}

func (t Type) String() string { return string(t[strings.LastIndexByte(string(t), '.')+1:]) }

// Resource is one named piece of Envoy's configuration.
type Resource struct {
	Name string
	// Version is a hash of Body, so it holds across streams and restarts.
	Version string
	Body    *anypb.Any
	// Needs names the endpoints of a cluster or the routes of a listener, without
	// which Envoy does not start to use it.
	Needs string
}

// Set is all of a proxy's resources, by type and name.
type Set map[Type]map[string]Resource

// Build returns a snapshot's resources. What cannot be built is left out, and
// is among the problems, so that one mistake does not freeze the rest.
func Build(snapshot *sidecar.Snapshot) (Set, []error) {
	b := &builder{Snapshot: snapshot, set: Set{}, problems: slices.Clone(snapshot.Problems)}
	for _, t := range Types {
		b.set[t] = map[string]Resource{}
	}
	for _, root := range snapshot.Roots.Roots {
		b.roots += strings.TrimSpace(root.Cert) + "\n"
	}
	var err error
	b.settings, err = freeform.Decode[proxySettings](snapshot.Proxy.Proxy.Config)
	b.note("Proxy.Config", err)
	b.settings.Protocol = strings.ToLower(b.settings.Protocol)
	b.accessLogs, err = accessLogs(snapshot.Proxy.Proxy.AccessLogs)
	b.note("AccessLogs", err)
	if snapshot.Proxy.Proxy.Mode == api.ProxyModeTransparent {
		b.note("Mode", errNoTransparency)
	}

	b.note("the public listener is left out", b.addInbound())
	b.addExposedPaths()
	for _, u := range snapshot.Upstreams {
		b.note(fmt.Sprintf("upstream %q is left out", u.DestinationName), b.addUpstream(u))
	}
	return b.set, b.problems
}

type builder struct {
	*sidecar.Snapshot
	settings   proxySettings
	roots      string // PEM
	accessLogs []*accesslogv3.AccessLog

	set      Set
	problems []error
}

func (b *builder) note(subject string, err error) {
	if err != nil {
		b.problems = append(b.problems, fmt.Errorf("%s: %w", subject, err))
	}
}

func newResource(name string, message proto.Message, needs string) Resource {
	body := envoyconf.Pack(message)
	sum := sha256.Sum256(body.GetValue())
	return Resource{Name: name, Version: hex.EncodeToString(sum[:12]), Body: body, Needs: needs}
}

func (b *builder) add(r Resource) { b.set[Type(r.Body.GetTypeUrl())][r.Name] = r }

// addUnique adds what build makes for a name, and returns that name. Two upstreams
// can lead to one service with different settings; the second then gets a number.
func (b *builder) addUnique(t Type, wanted string, build func(name string) Resource) string {
	for name, n := wanted, 2; ; name, n = wanted+"~"+strconv.Itoa(n), n+1 {
		r := build(name)
		if other, taken := b.set[t][name]; !taken || other.Version == r.Version {
			b.add(r)
			return name
		}
	}
}

// overADS says that a resource comes on the stream that its parent came on.
func overADS() *corev3.ConfigSource {
	return &corev3.ConfigSource{
		ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}},
		ResourceApiVersion:    corev3.ApiVersion_V3,
	}
}
