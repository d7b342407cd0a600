package local

import (
	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
)

// What a change takes depends on what it replaces, so these are asked of the
// very registry that it is applied to.

// toWrite returns what it takes to change the checks of a registered service, or for "" of the node.
func (c *Config) toWrite(r *registry, serviceID string) acl.Permission {
	if serviceID == "" {
		return acl.Node.Write(c.Node)
	}
	return acl.Service.Write(r.service(serviceID).Written.Service)
}

// toRegister returns what it takes to register a service with its checks.
func (c *Config) toRegister(r *registry, service *model.Service, checks []model.CheckDefinition) []acl.Permission {
	needed := acl.ToClaim(service.Identity())
	if r.service(service.ID) != nil {
		needed = append(needed, c.toWrite(r, service.ID))
	}
	for i := range checks {
		needed = append(needed, c.toPutCheck(r, &checks[i])...)
	}
	return needed
}

// toPutCheck returns what a check takes beyond the right to its own service:
// the right to the check whose ID it takes, and to read the node that it mirrors.
func (c *Config) toPutCheck(r *registry, def *model.CheckDefinition) []acl.Permission {
	var needed []acl.Permission
	if old := r.check(def.CheckID()); old != nil {
		needed = append(needed, c.toWrite(r, old.Definition.ServiceID))
	}
	if c.aliasesAnotherNode(def) {
		needed = append(needed, acl.Node.Read(def.AliasNode))
	}
	return needed
}
