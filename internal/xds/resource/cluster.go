package resource

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/hashicorp/consul/api"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/envoyconf"
)

// addCluster adds a resolver's cluster with its endpoints, and returns its name.
func (b *builder) addCluster(u *upstream, node *chain.Node) (string, error) {
	targets := []*chain.Target{u.Chain.Targets[node.Resolver.Target]}
	if failover := node.Resolver.Failover; failover != nil {
		for _, id := range failover.Targets {
			targets = append(targets, u.Chain.Targets[id])
		}
	}
	members := u.members(targets)
	cluster := u.newCluster(node, targets[0])
	if text := u.settings.EnvoyClusterJSON; text != "" && u.Chain.Default {
		if err := parseNamed(text, cluster); err != nil {
			return "", fmt.Errorf("envoy_cluster_json: %w", err)
		}
	} else if slices.ContainsFunc(members, isHostName) {
		// Endpoints that come by themselves must be IP addresses.
		envoyconf.Resolve(cluster)
		cluster.EdsClusterConfig, cluster.LoadAssignment = nil, envoyconf.Assignment(cluster.GetName(), members...)
	}
	cluster.TransportSocket = b.outboundTLS(u.Chain.Protocol, targets)

	isDiscovered := cluster.GetType() == clusterv3.Cluster_EDS
	name := b.addUnique(Clusters, cluster.GetName(), func(name string) Resource {
		if cluster.Name = name; isDiscovered {
			return newResource(name, cluster, name)
		}
		return newResource(name, cluster, "")
	})
	if isDiscovered {
		b.add(newResource(name, envoyconf.Assignment(name, members...), ""))
	}
	return name, nil
}

func isHostName(member *endpointv3.LbEndpoint) bool {
	return !envoyconf.IsIP(member.GetEndpoint().GetAddress().GetSocketAddress().GetAddress())
}

func (u *upstream) newCluster(node *chain.Node, target *chain.Target) *clusterv3.Cluster {
	cluster := &clusterv3.Cluster{
		Name: target.Name, AltStatName: target.Name,
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS},
		EdsClusterConfig:     &clusterv3.Cluster_EdsClusterConfig{EdsConfig: overADS()},
		ConnectTimeout:       durationpb.New(time.Duration(node.Resolver.ConnectTimeout)),
		// By default Envoy calls unhealthy instances too once they are the majority.
		CommonLbConfig:   &clusterv3.Cluster_CommonLbConfig{HealthyPanicThreshold: &typev3.Percent{}},
		OutlierDetection: outlierDetection(u.settings.PassiveHealthCheck),
	}
	if hash := u.Chain.CustomizationHash; hash != "" {
		cluster.Name = hash + "~" + target.Name
	}
	if limits := u.settings.Limits; limits != (upstreamSettings{}).Limits {
		cluster.CircuitBreakers = &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
			MaxConnections:     optionalCount(limits.MaxConnections),
			MaxPendingRequests: optionalCount(limits.MaxPendingRequests),
			MaxRequests:        optionalCount(limits.MaxConcurrentRequests),
		}}}
	}
	if isHTTP2(u.Chain.Protocol) {
		envoyconf.SpeakHTTP2(cluster, &corev3.Http2ProtocolOptions{AllowConnect: true})
	}
	if node.LoadBalancer != nil {
		balance(cluster, node.LoadBalancer)
	}
	return cluster
}

func outlierDetection(check api.PassiveHealthCheck) *clusterv3.OutlierDetection {
	detection := &clusterv3.OutlierDetection{
		Interval:                           optionalDuration(check.Interval),
		Consecutive_5Xx:                    optionalCount(check.MaxFailures),
		EnforcingConsecutive_5Xx:           givenCount(check.EnforcingConsecutive5xx),
		ConsecutiveGatewayFailure:          givenCount(check.ConsecutiveGatewayFailure),
		EnforcingConsecutiveGatewayFailure: givenCount(check.EnforcingConsecutiveGatewayFailure),
		MaxEjectionPercent:                 givenCount(check.MaxEjectionPercent),
	}
	if check.Consecutive5xx != nil {
		detection.Consecutive_5Xx = givenCount(check.Consecutive5xx)
	}
	if check.BaseEjectionTime != nil {
		detection.BaseEjectionTime = optionalDuration(*check.BaseEjectionTime)
	}
	return detection
}

// Envoy's default for the least size of a hash ring, and its limit for any.
const usualSmallestRing, largestRing = 1024, 8 << 20

func balance(cluster *clusterv3.Cluster, balancer *api.LoadBalancer) {
	cluster.LbPolicy = map[string]clusterv3.Cluster_LbPolicy{
		"random": clusterv3.Cluster_RANDOM, "least_request": clusterv3.Cluster_LEAST_REQUEST,
		"ring_hash": clusterv3.Cluster_RING_HASH, "maglev": clusterv3.Cluster_MAGLEV,
	}[balancer.Policy]
	if ring := balancer.RingHashConfig; ring != nil {
		// Envoy refuses a maximum under its own default minimum.
		most := min(cmp.Or(ring.MaximumRingSize, largestRing), largestRing)
		config := &clusterv3.Cluster_RingHashLbConfig{
			MinimumRingSize: wrapperspb.UInt64(min(cmp.Or(ring.MinimumRingSize, usualSmallestRing), most)), MaximumRingSize: wrapperspb.UInt64(most),
		}
		cluster.LbConfig = &clusterv3.Cluster_RingHashLbConfig_{RingHashLbConfig: config}
	}
	// Envoy compares at least two.
	if least := balancer.LeastRequestConfig; least != nil && least.ChoiceCount >= 2 {
		cluster.LbConfig = &clusterv3.Cluster_LeastRequestLbConfig_{
			LeastRequestLbConfig: &clusterv3.Cluster_LeastRequestLbConfig{ChoiceCount: wrapperspb.UInt32(least.ChoiceCount)},
		}
	}
}
