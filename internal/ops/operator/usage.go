package operator

import (
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

const nativeKind = "connect-native"

// Counts is how much the catalog holds.
type Counts struct {
	Nodes, Services, ServiceInstances int
	ConnectServiceInstances           map[string]int // by kind
	// BillableServiceInstances leaves out proxies, gateways and the servers.
	BillableServiceInstances int
}

// Usage counts the catalog's nodes and services.
func Usage() ops.Read[Counts] {
	return ops.Read[Counts]{Topic: state.CatalogTopic, Fetch: func(view *state.View, rights *ops.Rights) (Counts, error) {
		if err := rights.Require(mayRead); err != nil {
			return Counts{}, err
		}
		return count(view), nil
	}}
}

func count(view *state.View) Counts {
	counts := Counts{ConnectServiceInstances: map[string]int{nativeKind: 0}}
	for _, kind := range []api.ServiceKind{
		api.ServiceKindConnectProxy, api.ServiceKindAPIGateway, api.ServiceKindIngressGateway,
		api.ServiceKindMeshGateway, api.ServiceKindTerminatingGateway,
	} {
		counts.ConnectServiceInstances[string(kind)] = 0
	}
	names := map[string]bool{}
	for _, node := range view.Nodes() {
		counts.Nodes++
		for _, service := range view.NodeServices(node.Node) {
			names[strings.ToLower(service.Service)] = true
			counts.ServiceInstances++
			if service.Connect.Native {
				counts.ConnectServiceInstances[nativeKind]++
			}
			if service.Kind != api.ServiceKindTypical {
				counts.ConnectServiceInstances[string(service.Kind)]++
			} else if service.Service != model.ServerService {
				counts.BillableServiceInstances++
			}
		}
	}
	counts.Services = len(names)
	return counts
}
