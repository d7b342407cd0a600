package resource

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"github.com/hashicorp/consul/api"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/envoyconf"
)

// routes translates the chain from its first node on.
func (u *upstream) routes(start *chain.Node) []*routev3.Route {
	if start.Type != chain.RouterNode {
		return []*routev3.Route{u.route(&api.ServiceRoute{}, start)}
	}
	var routes []*routev3.Route
	for _, route := range start.Routes {
		routes = append(routes, u.route(route.Definition, u.Chain.Nodes[route.NextNode]))
	}
	return routes
}

func (u *upstream) route(definition *api.ServiceRoute, next *chain.Node) *routev3.Route {
	route := envoyconf.RouteTo(u.clusters[next], routeMatch(definition.Match))
	action, to := route.GetRoute(), cmp.Or(definition.Destination, &api.ServiceRouteDestination{})
	if next.Type == chain.SplitterNode {
		action.ClusterSpecifier = &routev3.RouteAction_WeightedClusters{WeightedClusters: u.split(next)}
	}
	action.PrefixRewrite = to.PrefixRewrite
	action.Timeout = optionalDuration(cmp.Or(to.RequestTimeout, u.requestTimeout(next)))
	action.IdleTimeout = optionalDuration(to.IdleTimeout)
	action.RetryPolicy = retryPolicy(to)
	if next.LoadBalancer != nil {
		for _, policy := range next.LoadBalancer.HashPolicies {
			action.HashPolicy = append(action.HashPolicy, hashPolicy(policy))
		}
	}
	request, response := changesOf(to.RequestHeaders), changesOf(to.ResponseHeaders)
	route.RequestHeadersToAdd, route.RequestHeadersToRemove = request.add, request.remove
	route.ResponseHeadersToAdd, route.ResponseHeadersToRemove = response.add, response.remove
	if request.host != "" {
		action.HostRewriteSpecifier = &routev3.RouteAction_HostRewriteLiteral{HostRewriteLiteral: request.host}
	}
	return route
}

// requestTimeout is a resolver's own. A route has just one, so a splitter's is the longest that is set.
func (u *upstream) requestTimeout(node *chain.Node) (timeout time.Duration) {
	if node.Type == chain.ResolverNode {
		return time.Duration(node.Resolver.RequestTimeout)
	}
	for _, split := range node.Splits {
		timeout = max(timeout, u.requestTimeout(u.Chain.Nodes[split.NextNode]))
	}
	return timeout
}

func (u *upstream) split(node *chain.Node) *routev3.WeightedCluster {
	weighted := new(routev3.WeightedCluster)
	for _, split := range node.Splits {
		request, response := changesOf(split.Definition.RequestHeaders), changesOf(split.Definition.ResponseHeaders)
		share := &routev3.WeightedCluster_ClusterWeight{
			Name:                u.clusters[u.Chain.Nodes[split.NextNode]],
			Weight:              wrapperspb.UInt32(uint32(math.Round(float64(split.Weight) * 100))),
			RequestHeadersToAdd: request.add, RequestHeadersToRemove: request.remove,
			ResponseHeadersToAdd: response.add, ResponseHeadersToRemove: response.remove,
		}
		if request.host != "" {
			share.HostRewriteSpecifier = &routev3.WeightedCluster_ClusterWeight_HostRewriteLiteral{HostRewriteLiteral: request.host}
		}
		weighted.Clusters = append(weighted.Clusters, share)
	}
	return weighted
}

func retryPolicy(to *api.ServiceRouteDestination) *routev3.RetryPolicy {
	conditions := slices.Clone(to.RetryOn)
	if to.RetryOnConnectFailure && !slices.Contains(conditions, "connect-failure") {
		conditions = append(conditions, "connect-failure")
	}
	if len(to.RetryOnStatusCodes) > 0 {
		conditions = append(conditions, "retriable-status-codes")
	}
	if len(conditions) == 0 && to.NumRetries == 0 {
		return nil
	}
	return &routev3.RetryPolicy{RetryOn: strings.Join(conditions, ","), NumRetries: optionalCount(to.NumRetries), RetriableStatusCodes: to.RetryOnStatusCodes}
}

func hashPolicy(policy api.HashPolicy) *routev3.RouteAction_HashPolicy {
	hash := &routev3.RouteAction_HashPolicy{Terminal: policy.Terminal}
	switch policy.Field {
	case "header":
		hash.PolicySpecifier = &routev3.RouteAction_HashPolicy_Header_{Header: &routev3.RouteAction_HashPolicy_Header{HeaderName: policy.FieldValue}}
	case "query_parameter":
		hash.PolicySpecifier = &routev3.RouteAction_HashPolicy_QueryParameter_{QueryParameter: &routev3.RouteAction_HashPolicy_QueryParameter{Name: policy.FieldValue}}
	case "cookie":
		cookie := &routev3.RouteAction_HashPolicy_Cookie{Name: policy.FieldValue}
		if config := policy.CookieConfig; config != nil {
			if cookie.Path, cookie.Ttl = config.Path, optionalDuration(config.TTL); config.Session {
				cookie.Ttl = durationpb.New(0) // a lifetime of zero is the browser's session
			}
		}
		hash.PolicySpecifier = &routev3.RouteAction_HashPolicy_Cookie_{Cookie: cookie}
	default:
		hash.PolicySpecifier = &routev3.RouteAction_HashPolicy_ConnectionProperties_{
			ConnectionProperties: &routev3.RouteAction_HashPolicy_ConnectionProperties{SourceIp: true},
		}
	}
	return hash
}

// headerChanges has Host apart, which Envoy refuses among the others.
type headerChanges struct {
	add    []*corev3.HeaderValueOption
	remove []string
	host   string
}

func changesOf(modifiers *api.HTTPHeaderModifiers) (changes headerChanges) {
	if modifiers == nil {
		return changes
	}
	add := func(headers map[string]string, action corev3.HeaderValueOption_HeaderAppendAction) {
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			if isHost(name) {
				changes.host = headers[name]
				continue
			}
			changes.add = append(changes.add, &corev3.HeaderValueOption{
				Header: &corev3.HeaderValue{Key: name, Value: escapePercents(headers[name])}, AppendAction: action,
			})
		}
	}
	add(modifiers.Add, corev3.HeaderValueOption_APPEND_IF_EXISTS_OR_ADD)
	add(modifiers.Set, corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD)
	changes.remove = slices.DeleteFunc(slices.Clone(modifiers.Remove), isHost)
	return changes
}

// percentUse finds a doubled percent sign, one of Envoy's variables, or else a lone sign.
// A variable's name is longer than the two digits of a URL's escape.
var percentUse = regexp.MustCompile(`%%|%[A-Z][A-Z_]{2}[A-Z0-9_]*(\([^)]*\))?(:[0-9]+)?%|%`)

// escapePercents keeps the variables that Consul's users may write in a header's
// value, and doubles any other percent sign, for which Envoy would refuse all the routes.
func escapePercents(value string) string {
	return percentUse.ReplaceAllStringFunc(value, func(use string) string {
		if use == "%" {
			return "%%"
		}
		return use
	})
}
