package entries

import (
	"context"
	"net/netip"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

const maxManualIPs = 128

// AssignIPs replaces a service's manual virtual IPs, and says which services lost one.
func (w Writer) AssignIPs(ctx context.Context, caller ops.Caller, request api.AssignServiceManualVIPsRequest) (reply api.AssignServiceManualVIPsResponse, err error) {
	if err := caller.Rights.Require(acl.Operator.Write("")); err != nil {
		return reply, err
	}
	if request.Service == "" {
		return reply, model.Invalid("Service must be set")
	}
	addresses, err := normalAddresses(request.ManualVIPs)
	if err != nil {
		return reply, err
	}
	losers := w.Store.View().ManualIPOwners(addresses, request.Service)
	err = w.apply(ctx, &state.SetManualIPs{Service: request.Service, Addresses: addresses})
	if model.KindOf(err) == model.KindNotFound {
		return reply, nil
	}
	reply.ServiceFound = true
	for _, service := range losers {
		reply.UnassignedFrom = append(reply.UnassignedFrom, api.PeeredServiceName{ServiceName: api.CompoundServiceName{Name: service}})
	}
	return reply, err
}

func normalAddresses(written []string) ([]string, error) {
	if len(written) > maxManualIPs {
		return nil, model.Invalid("ManualVIPs holds %d addresses, over the fixed limit of %d", len(written), maxManualIPs)
	}
	addresses := make([]string, len(written))
	for i, text := range written {
		ip, err := netip.ParseAddr(text)
		if err != nil || ip.Zone() != "" {
			return nil, model.Invalid("ManualVIPs[%d] %.80q is not an IP address", i, text)
		}
		addresses[i] = ip.Unmap().String()
	}
	slices.Sort(addresses)
	return slices.Compact(addresses), nil
}
