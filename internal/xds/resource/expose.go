package resource

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"github.com/hashicorp/consul/api"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/legate-mesh/legate/internal/envoyconf"
)

// addExposedPaths adds plain-text listeners for the paths that are open to callers outside the mesh.
func (b *builder) addExposedPaths() {
	byPort := map[int][]api.ExposePath{}
	for _, path := range b.Exposed {
		byPort[path.ListenerPort] = append(byPort[path.ListenerPort], path)
	}
	for port, paths := range byPort {
		var routes []*routev3.Route
		for _, path := range paths {
			name := fmt.Sprint("exposed_cluster_", path.LocalPathPort)
			if isHTTP2(path.Protocol) {
				name += "_http2"
			}
			b.add(newResource(name, b.localCluster(name, b.localAddress(path.LocalPathPort), path.Protocol), ""))
			exact, _, _ := strings.Cut(path.Path, "?")
			routes = append(routes, envoyconf.RouteTo(name, envoyconf.Path(exact)))
		}
		name := fmt.Sprintf("exposed_path_%s_%d", lettersAndDigits(paths[0].Path), port)
		manager := b.newManager(name, routes...)
		manager.UpgradeConfigs = nil // an upgraded connection could go on to other paths
		normalizePaths(manager)
		dropIdentityLookalikes(manager)
		listener := b.newListener(name, envoyconf.TCP(b.publicHost(), uint32(port)), corev3.TrafficDirection_INBOUND, envoyconf.ManagerFilter(manager))
		if !slices.ContainsFunc(paths, func(path api.ExposePath) bool { return !path.ParsedFromCheck }) {
			listener.FilterChains[0].FilterChainMatch = b.fromTheAgent()
		}
		b.add(newResource(listener.GetName(), listener, ""))
	}
}

// fromTheAgent matches the connections of this node's health checks.
func (b *builder) fromTheAgent() *listenerv3.FilterChainMatch {
	sources := []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
	if own := b.AgentAddress; own.IsValid() && !own.IsLoopback() {
		sources = append(sources, netip.PrefixFrom(own, own.BitLen()))
	}
	match := new(listenerv3.FilterChainMatch)
	for _, source := range sources {
		match.SourcePrefixRanges = append(match.SourcePrefixRanges,
			&corev3.CidrRange{AddressPrefix: source.Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(source.Bits()))})
	}
	return match
}

func lettersAndDigits(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return -1
	}, text)
}
