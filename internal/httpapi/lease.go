package httpapi

import (
	"net/http"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
)

// The routes behind `legate run`, which are Legate's own.
const (
	tokenLeasePath   = "/v1/acl/lease/"
	serviceLeasePath = "/v1/agent/lease/"
)

func (a aclAPI) leaseRoutes() []Route {
	return []Route{
		{Method: http.MethodPut, Path: "/v1/acl/lease", Place: OnLeader, Access: Checked, Serve: a.leaseToken},
		{Method: http.MethodPut, Path: tokenLeasePath, Place: OnLeader, Access: Checked, Serve: a.renewTokenLease},
		{Method: http.MethodDelete, Path: tokenLeasePath, Place: OnLeader, Access: Checked, Serve: a.endTokenLease},
	}
}

func (a aclAPI) leaseToken(r *Request) error {
	var request model.TokenLeaseRequest
	if err := r.Decode(&request); err != nil {
		return err
	}
	r.Note("Service", request.Service)
	return r.sendToken(a.manager.Lease(r.Context(), r.Caller, request))
}

func (a aclAPI) renewTokenLease(r *Request) error {
	accessor, err := r.Name("token AccessorID")
	if err != nil {
		return err
	}
	if err := a.manager.RenewLease(r.Caller, accessor); err != nil {
		return err
	}
	return r.JSON(true)
}

func (a aclAPI) endTokenLease(r *Request) error {
	return r.removeToken(a.manager.EndLease)
}

func (h registrationHandlers) renewService(r *Request) error {
	id, err := r.Name("service ID")
	if err != nil {
		return err
	}
	return h.node.RenewLease(r.Caller.Rights, id)
}

// OwnNodeRoutes returns the route that tells a workload which node it is on.
// Unlike agent/self it needs only node:read, which a service identity has.
func OwnNodeRoutes(own func() model.Node) []Route {
	return []Route{{Method: http.MethodGet, Path: "/v1/agent/node", Place: OnAgent, Access: Checked, Serve: func(r *Request) error {
		node := own()
		if err := r.Caller.Rights.Require(acl.Node.Read(node.Node)); err != nil {
			return err
		}
		return r.JSON(node)
	}}}
}
