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

// ToRead returns the permissions needed to read the entry of that kind and
// name. For one kind either of two will do, so it may ask what the caller has.
func ToRead(kind, name string, has func(acl.Permission) bool) []acl.Permission {
	switch kinds[kind].access {
	case public:
		return nil
	case ownedByService, ownedByGateway:
		return []acl.Permission{acl.Service.Read(name)}
	case ownedByIntentions:
		return []acl.Permission{acl.Intention.Read(name)}
	case sharedWithProxies:
		if has(acl.Service.WriteAny()) {
			return nil
		}
		return []acl.Permission{acl.Mesh.Read("")}
	case ownedByMesh:
		return []acl.Permission{acl.Mesh.Read("")}
	default:
		return []acl.Permission{acl.Operator.Read("")}
	}
}

// ToDelete returns the permission needed to delete the entry of that kind and name.
func ToDelete(kind, name string) acl.Permission {
	switch kinds[kind].access {
	case ownedByService:
		return acl.Service.Write(name)
	case ownedByIntentions:
		return acl.Intention.Write(name)
	case ownedByOperator:
		return acl.Operator.Write("")
	default:
		return acl.Mesh.Write("")
	}
}

// ToWrite returns the permissions needed to write e. Beyond ToDelete, the
// caller must see each service that e sends traffic to, and own the mesh to
// make proxies run extensions.
func ToWrite(e api.ConfigEntry) []acl.Permission {
	needed := []acl.Permission{ToDelete(e.GetKind(), e.GetName())}
	for _, service := range chain.References(e) {
		needed = append(needed, acl.Service.Read(service))
	}
	if defaults, ok := e.(*api.ServiceConfigEntry); ok && len(defaults.EnvoyExtensions) > 0 {
		needed = append(needed, acl.Mesh.Write(""))
	}
	return needed
}
