package resource

import (
	"cmp"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/envoyconf"
	"github.com/legate-mesh/legate/internal/model"
)

// members returns the instances of the first target that has a healthy one.
// A failover thus changes only endpoints, and drains nothing else.
func (u *upstream) members(targets []*chain.Target) []*endpointv3.LbEndpoint {
	instances := u.Instances[targets[0].ID]
	for _, target := range targets {
		if slices.ContainsFunc(u.Instances[target.ID], func(i model.Instance) bool { return weightOf(i) > 0 }) {
			instances = u.Instances[target.ID]
			break
		}
	}
	// A fixed order keeps the version the same while the instances are.
	instances = slices.SortedFunc(slices.Values(instances), func(a, b model.Instance) int {
		return cmp.Or(cmp.Compare(a.Address(), b.Address()), cmp.Compare(a.Service.DefaultPort(), b.Service.DefaultPort()), cmp.Compare(weightOf(b), weightOf(a)))
	})
	instances = slices.CompactFunc(instances, func(a, b model.Instance) bool {
		return a.Address() == b.Address() && a.Service.DefaultPort() == b.Service.DefaultPort()
	})
	var members []*endpointv3.LbEndpoint
	for _, instance := range instances {
		if instance.Address() == "" {
			continue
		}
		member := envoyconf.Endpoint(envoyconf.TCP(instance.Address(), uint32(instance.Service.DefaultPort())))
		member.HealthStatus, member.LoadBalancingWeight = corev3.HealthStatus_UNHEALTHY, wrapperspb.UInt32(1)
		if weight := weightOf(instance); weight > 0 {
			member.HealthStatus, member.LoadBalancingWeight = corev3.HealthStatus_HEALTHY, wrapperspb.UInt32(uint32(weight))
		}
		members = append(members, member)
	}
	return members
}

// weightOf returns zero for an instance that should get no traffic.
func weightOf(instance model.Instance) int {
	switch instance.Status() {
	case model.Passing:
		return instance.Service.Weights.Passing
	case model.Warning:
		return instance.Service.Weights.Warning
	default:
		return 0
	}
}
