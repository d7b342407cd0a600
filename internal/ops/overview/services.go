package overview

import (
	"maps"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
)

// Service sums up the instances that share a name. Its Health counts instances,
// each by the worst of its own checks, its node's and its sidecar's.
type Service struct {
	Name string
	Kind model.ServiceKind `json:",omitempty"`
	Tags []string          `json:",omitempty"`
	Health
	Sidecar bool `json:",omitempty"` // an instance has one
	Native  bool `json:",omitempty"` // an instance speaks the mesh's protocol itself
}

// summarize returns the services on nodes, by name. A sidecar counts as part of
// its instance; one that has none is a service of its own.
func summarize(nodes []NodeDetail) []Service {
	byName := make(map[string]*Service)
	for _, node := range nodes {
		checks := make(map[string][]*model.Check) // by service ID, and the node's own under ""
		for _, check := range node.Checks {
			checks[check.ServiceID] = append(checks[check.ServiceID], check)
		}
		instances, sidecars := pairSidecars(node.Services)
		for _, instance := range instances {
			service := byName[instance.Service]
			if service == nil {
				service = &Service{Name: instance.Service, Kind: instance.Kind}
				byName[instance.Service] = service
			}
			counted := slices.Concat(checks[""], checks[instance.ID])
			for _, sidecar := range sidecars[instance] {
				counted, service.Sidecar = append(counted, checks[sidecar.ID]...), true
			}
			service.count(model.WorstStatus(counted))
			service.Native = service.Native || instance.Connect.Native
			service.Tags = append(service.Tags, instance.Tags...)
		}
	}
	services := make([]Service, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		service := *byName[name]
		slices.Sort(service.Tags)
		service.Tags = slices.Compact(service.Tags)
		services = append(services, service)
	}
	return services
}

// pairSidecars parts one node's services into the sidecars of each instance, and the rest.
func pairSidecars(services []*model.Service) (instances []*model.Service, sidecars map[*model.Service][]*model.Service) {
	type identity struct{ name, id string }
	owners := make(map[identity]*model.Service)
	for _, s := range services {
		if s.Kind != api.ServiceKindConnectProxy {
			// A sidecar may name its service without an ID.
			owners[identity{s.Service, s.ID}], owners[identity{s.Service, ""}] = s, s
		}
	}
	sidecars = make(map[*model.Service][]*model.Service)
	for _, s := range services {
		owner := owners[identity{s.Proxy.DestinationServiceName, s.Proxy.DestinationServiceID}]
		if owner != nil && s.Kind == api.ServiceKindConnectProxy {
			sidecars[owner] = append(sidecars[owner], s)
		} else {
			instances = append(instances, s)
		}
	}
	return instances, sidecars
}
