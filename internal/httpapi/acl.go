package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/agenttoken"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/token"
)

// aclAPI serves /v1/acl. On a client, manager is nil.
type aclAPI struct {
	config  *config.Config
	manager *token.Manager
	own     *agenttoken.Store
}

var errACLsOff = model.Errorf(model.KindDisabled, "ACL support disabled")

// ACLRoutes returns the routes of the ACL system and of the agent's own tokens.
// With ACLs off, each says so.
func ACLRoutes(cfg *config.Config, manager *token.Manager, own *agenttoken.Store) []Route {
	a := aclAPI{config: cfg, manager: manager, own: own}
	routes := []Route{
		{Method: http.MethodGet, Path: "/v1/acl/replication", Place: OnAgent, Access: Public, Serve: replicationStatus},
		{Method: http.MethodPut, Path: "/v1/agent/token/", Place: OnAgent, Access: Checked, Serve: a.setAgentToken},
	}
	for _, more := range [][]Route{a.tokenRoutes(), a.policyRoutes(), a.roleRoutes(), templateRoutes(), a.loginRoutes(), a.leaseRoutes()} {
		routes = append(routes, more...)
	}
	if !cfg.ACL.Enabled {
		for i, route := range routes {
			routes[i] = Route{
				Method: route.Method, Path: route.Path, Place: OnAgent, Access: Public,
				Serve: func(*Request) error { return errACLsOff },
			}
		}
	}
	return routes
}

// replicationStatus says that nothing is replicated from another datacenter, since there is none.
func replicationStatus(r *Request) error {
	return r.JSON(struct {
		Enabled, Running                                           bool
		SourceDatacenter, ReplicationType                          string
		ReplicatedIndex, ReplicatedRoleIndex, ReplicatedTokenIndex uint64
		LastSuccess, LastError                                     time.Time
		LastErrorMessage                                           string
	}{})
}

func (a aclAPI) setAgentToken(r *Request) error {
	if err := r.Caller.Rights.Require(acl.Agent.Write(a.config.NodeName)); err != nil {
		return err
	}
	kind, err := agenttoken.ParseKind(r.Rest)
	if err != nil {
		return err
	}
	var body struct{ Token *string }
	if err := r.Decode(&body); err != nil {
		return err
	}
	if body.Token == nil {
		return model.Invalid(`Missing Token: send {"Token": "SECRET"}, or an empty secret to clear it`)
	}
	return a.own.Set(kind, *body.Token)
}

// aclTenancy holds the fields with which Consul Enterprise places an ACL object.
type aclTenancy struct {
	Namespace, Partition string
}

func (t aclTenancy) checkTenancy() error {
	for _, name := range []string{t.Namespace, t.Partition} {
		if name != "" && name != "default" {
			return model.Invalid("Namespaces and partitions are a Consul Enterprise feature: leave out Namespace and Partition")
		}
	}
	return nil
}

// decodeACL reads a body, of a type that embeds aclTenancy, for a caller with
// acl:write. Others learn nothing about what is wrong with theirs.
func decodeACL[T interface{ checkTenancy() error }](r *Request) (body T, err error) {
	if err := r.Caller.Rights.Require(acl.ACL.Write("")); err != nil {
		return body, err
	}
	if err := r.Decode(&body); err != nil {
		return body, err
	}
	return body, body.checkTenancy()
}

// objectRoutes returns the writes of one kind of object at path: PUT to make
// one, and PUT and DELETE with its ID or name, which put finds in Request.Rest.
func objectRoutes(path, idName string, put func(*Request) error, remove func(context.Context, ops.Caller, string) error) []Route {
	return []Route{
		{Method: http.MethodPut, Path: path, Place: OnLeader, Access: Checked, Serve: put},
		{Method: http.MethodPut, Path: path + "/", Place: OnLeader, Access: Checked, Serve: put},
		{Method: http.MethodDelete, Path: path + "/", Place: OnLeader, Access: Checked, Serve: func(r *Request) error {
			id, err := r.Name(idName)
			if err == nil {
				err = remove(r.Context(), r.Caller, id)
			}
			if err != nil {
				return err
			}
			return r.JSON(true)
		}},
	}
}

// readNamed returns the route that reads one object by the rest of its path.
func readNamed[T any](path, idName string, read func(string) ops.Read[T]) Route {
	return readRoute(path, Checked, func(r *Request) (ops.Read[T], error) {
		name, err := r.Name(idName)
		return read(name), err
	})
}
