package entry

import (
	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/chain"
)

// access says who may read and write the entries of a kind.
type access int

const (
	ownedByOperator   access = iota // operator:read, operator:write
	ownedByMesh                     // mesh:read, mesh:write
	ownedByService                  // service:read, service:write
	ownedByIntentions               // intention:read, intention:write
	ownedByGateway                  // service:read, mesh:write
	sharedWithProxies               // mesh:read or service:write on any service, mesh:write
	public                          // anyone, mesh:write
)

// MayRead returns nil if the token may read the entry of that kind and name.
func MayRead(rights *acl.Authorizer, kind, name string) error {
	switch kinds[kind].access {
	case public:
		return nil
	case ownedByService, ownedByGateway:
		return rights.Require(acl.Service.Read(name))
	case ownedByIntentions:
		return rights.Require(acl.Intention.Read(name))
	case sharedWithProxies:
		if rights.Allows(acl.Service.WriteAny()) {
			return nil
		}
		return rights.Require(acl.Mesh.Read(""))
	case ownedByMesh:
		return rights.Require(acl.Mesh.Read(""))
	default:
		return rights.Require(acl.Operator.Read(""))
	}
}

// MayDelete returns nil if the token may delete the entry of that kind and name.
func MayDelete(rights *acl.Authorizer, kind, name string) error {
	switch kinds[kind].access {
	case ownedByService:
		return rights.Require(acl.Service.Write(name))
	case ownedByIntentions:
		return rights.Require(acl.Intention.Write(name))
	case ownedByOperator:
		return rights.Require(acl.Operator.Write(""))
	default:
		return rights.Require(acl.Mesh.Write(""))
	}
}

// MayWrite returns nil if the token may write e. Beyond what MayDelete asks,
// it must see each service that e sends traffic to, and own the mesh to make
// proxies run extensions.
func MayWrite(rights *acl.Authorizer, e api.ConfigEntry) error {
	if err := MayDelete(rights, e.GetKind(), e.GetName()); err != nil {
		return err
	}
	for _, service := range chain.References(e) {
		if err := rights.Require(acl.Service.Read(service)); err != nil {
			return err
		}
	}
	if defaults, ok := e.(*api.ServiceConfigEntry); ok && len(defaults.EnvoyExtensions) > 0 {
		return rights.Require(acl.Mesh.Write(""))
	}
	return nil
}
