package chain

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

// Entries finds prepared config entries.
type Entries interface {
	// Entry returns nil if there is none.
	Entry(kind, name string) api.ConfigEntry
}

// find returns the entry of that kind and name, or nil.
func find[E api.ConfigEntry](entries Entries, kind, name string) E {
	e, _ := entries.Entry(kind, name).(E)
	return e
}

// RoutingKinds are the kinds of entry that can send traffic to another service.
var RoutingKinds = []string{api.ServiceRouter, api.ServiceSplitter, api.ServiceResolver}

var (
	noServiceDefaults api.ServiceConfigEntry
	noProxyDefaults   api.ProxyConfigEntry
)

func serviceDefaults(entries Entries, service string) *api.ServiceConfigEntry {
	return cmp.Or(find[*api.ServiceConfigEntry](entries, api.ServiceDefaults, service), &noServiceDefaults)
}

func proxyDefaults(entries Entries) *api.ProxyConfigEntry {
	return cmp.Or(find[*api.ProxyConfigEntry](entries, api.ProxyDefaults, api.ProxyConfigGlobal), &noProxyDefaults)
}

// TCP is the protocol of a service for which no entry names another.
const TCP = "tcp"

// IsHTTP reports whether a protocol has requests that can be routed and authorized.
func IsHTTP(protocol string) bool {
	return protocol == "http" || protocol == "http2" || protocol == "grpc"
}

// Protocol returns what a service speaks, by its own defaults or else the global ones.
func Protocol(entries Entries, service string) string {
	return cmp.Or(declaredProtocol(entries, service), TCP)
}

func declaredProtocol(entries Entries, service string) string {
	if own := serviceDefaults(entries, service).Protocol; own != "" {
		return own
	}
	// The key is free-form. Of several spellings, every server must pick the same.
	var spelling, protocol string
	for key, value := range proxyDefaults(entries).Config {
		if text, ok := value.(string); ok && strings.EqualFold(key, "protocol") && key > spelling {
			spelling, protocol = key, strings.ToLower(text)
		}
	}
	return protocol
}

// References returns, sorted, the other services that a router, splitter or
// resolver can send traffic to. Other kinds of entry have none.
func References(e api.ConfigEntry) []string {
	var services []string
	switch e := e.(type) {
	case *api.ServiceRouterConfigEntry:
		for _, route := range e.Routes {
			if route.Destination != nil {
				services = append(services, route.Destination.Service)
			}
		}
	case *api.ServiceSplitterConfigEntry:
		for _, split := range e.Splits {
			services = append(services, split.Service)
		}
	case *api.ServiceResolverConfigEntry:
		if e.Redirect != nil {
			services = append(services, e.Redirect.Service)
		}
		for _, failover := range e.Failover {
			services = append(services, failover.Service)
			for _, target := range failover.Targets {
				services = append(services, target.Service)
			}
		}
	}
	slices.Sort(services)
	return slices.DeleteFunc(slices.Compact(services), func(s string) bool { return s == "" || s == e.GetName() })
}

// Reach returns, sorted, service and all the others whose entries can go into
// its chain, whatever the options.
func Reach(entries Entries, service string) []string {
	return Closure(service, func(from string) (next []string) {
		for _, kind := range RoutingKinds {
			if Consults(service, kind, from) {
				next = append(next, References(entries.Entry(kind, from))...)
			}
		}
		return next
	})
}

// Consults reports whether a service's chain looks at an entry of a service that
// it reaches. It looks at no router but its own.
func Consults(service, kind, reached string) bool {
	return kind != api.ServiceRouter || reached == service
}

// Closure returns, sorted, start and all that neighbours leads to from it.
func Closure(start string, neighbours func(string) []string) []string {
	reached := map[string]bool{start: true}
	for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
		for _, next := range neighbours(queue[0]) {
			if !reached[next] {
				reached[next], queue = true, append(queue, next)
			}
		}
	}
	return slices.Sorted(maps.Keys(reached))
}
