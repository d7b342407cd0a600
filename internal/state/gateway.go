package state

import (
	"fmt"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/model"
)

// Links between gateways and services are stored, with wildcards expanded, so
// that a read or an extract needs neither the entries nor the whole catalog.
type gatewayTables struct {
	links table[[]api.GatewayService] // folded service, kind, gateway → one link for each listener

	linksByGateway   table[[]api.GatewayService] // folded gateway, folded service, kind, gateway
	wildcardGateways table[api.ConfigEntry]      // kind, name
}

const (
	kindGateway Kind = "gateway"
	kindIngress Kind = "ingress"
)

// GatewayTopic covers the list of a gateway's services.
func GatewayTopic(gateway string) Topic { return Topic{kindGateway, fold(gateway)} }

// IngressTopic covers the instances of the ingress gateways that lead to a service.
func IngressTopic(service string) Topic { return Topic{kindIngress, fold(service)} }

func gatewayRule() topicRule {
	return topicRule{exists: func(v *View, gateway string) bool { return v.linksByGateway.hasPrefix(compound(gateway, "")) }}
}

func ingressRule() topicRule {
	return topicRule{
		exists: func(v *View, service string) bool {
			return v.links.hasPrefix(compound(service, api.IngressGateway, ""))
		},
		extract: func(from *View, to *txn, service string) {
			to.copyInstances(from.IngressInstances(service))
			to.copyLinks(from, api.IngressGateway, service)
		},
		redact: redactCatalog,
	}
}

// GatewayServices returns the services behind a gateway, by name.
func (v *View) GatewayServices(gateway string) []api.GatewayService {
	found := []api.GatewayService{}
	if !strings.ContainsRune(gateway, 0) {
		for _, links := range v.linksByGateway.scan(compound(fold(gateway), "")) {
			found = append(found, links...)
		}
	}
	return found
}

// IngressInstances returns the instances of the ingress gateways that lead to a service.
func (v *View) IngressInstances(service string) []model.Instance {
	return v.gatewayInstances(api.IngressGateway, service)
}

// terminatingGateways returns the gateway instances that accept mesh connections for a service.
func (v *View) terminatingGateways(service string) []model.Instance {
	return v.gatewayInstances(api.TerminatingGateway, service)
}

func (v *View) gatewayInstances(kind, service string) []model.Instance {
	found := []model.Instance{}
	for _, links := range v.links.scan(compound(fold(service), kind, "")) {
		gateway := links[0]
		for _, instance := range v.Instances(gateway.Gateway.Name) {
			if instance.Service.Kind == gateway.GatewayKind && instance.Service.Service == gateway.Gateway.Name {
				found = append(found, instance)
			}
		}
	}
	return found
}

// extractTerminatingGateways copies what terminatingGateways needs besides the instances.
func extractTerminatingGateways(from *View, to *txn, service string) {
	to.copyLinks(from, api.TerminatingGateway, service)
}

// copyLinks enters a service's links in an extract, with only their names.
func (tx *txn) copyLinks(from *View, kind, service string) {
	for key, links := range from.links.scan(compound(fold(service), kind, "")) {
		tx.links.put(tx, key, []api.GatewayService{{Gateway: links[0].Gateway, Service: links[0].Service, GatewayKind: links[0].GatewayKind}})
	}
}

func loadLinks(tx *txn, key string, links []api.GatewayService) error {
	if len(links) == 0 {
		return fmt.Errorf("row %q is empty", key)
	}
	tx.linksByGateway.put(tx, compound(fold(links[0].Gateway.Name), key), links)
	return nil
}

// meshSawInstance runs when a service, its node or one of its checks has changed.
func (tx *txn) meshSawInstance(s *model.Service) {
	if s.Kind != api.ServiceKindIngressGateway && s.Kind != api.ServiceKindTerminatingGateway {
		return
	}
	for _, links := range tx.linksByGateway.scan(compound(fold(s.Service), "")) {
		if links[0].GatewayKind == s.Kind {
			tx.touchLinked(string(s.Kind), links[0].Service.Name)
		}
	}
}

func (tx *txn) touchLinked(kind, service string) {
	if kind == api.IngressGateway {
		tx.touch(IngressTopic(service))
	} else {
		tx.touch(MeshServiceTopic(service))
	}
}
