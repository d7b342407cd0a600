package httpapi

import (
	"net/http"

	"github.com/legate-mesh/legate/internal/check"
	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/local"
	"github.com/legate-mesh/legate/internal/model"
)

// RegistrationRoutes returns the routes that change this agent's services and checks.
func RegistrationRoutes(node *local.State) []Route {
	h := registrationHandlers{node}
	put := func(path string, change func(*Request) error) Route {
		return Route{Method: http.MethodPut, Path: "/v1/agent/" + path, Place: OnAgent, Access: Checked, Serve: func(r *Request) error {
			if err := change(r); err != nil {
				return err
			}
			r.WriteHeader(http.StatusOK)
			return nil
		}}
	}
	return []Route{
		put("service/register", func(r *Request) error { return h.registerService(r, false) }),
		put("lease", func(r *Request) error { return h.registerService(r, true) }),
		put("lease/", h.renewService),
		put("service/deregister/", h.deregisterService),
		put("service/maintenance/", h.serviceMaintenance),
		put("maintenance", func(r *Request) error { return h.maintenance(r, "") }),
		put("check/register", h.registerCheck),
		put("check/deregister/", h.deregisterCheck),
		put("check/pass/", h.reportTTL(model.Passing)),
		put("check/warn/", h.reportTTL(model.Warning)),
		put("check/fail/", h.reportTTL(model.Critical)),
		put("check/update/", h.updateTTL),
	}
}

type registrationHandlers struct{ node *local.State }

func (h registrationHandlers) registerService(r *Request, leased bool) error {
	replace, err := r.Bool("replace-existing-checks")
	if err != nil {
		return err
	}
	var def model.ServiceDefinition
	if err := r.Decode(&def); err != nil {
		return err
	}
	return h.node.RegisterService(r.Context(), r.Caller.Rights, local.Registration{Definition: &def, Token: r.Caller.Token, ReplaceChecks: replace, Leased: leased})
}

func (h registrationHandlers) deregisterService(r *Request) error {
	id, err := r.Name("service ID")
	if err != nil {
		return err
	}
	return h.node.DeregisterService(r.Context(), r.Caller.Rights, id)
}

func (h registrationHandlers) serviceMaintenance(r *Request) error {
	id, err := r.Name("service ID")
	if err != nil {
		return err
	}
	return h.maintenance(r, id)
}

func (h registrationHandlers) maintenance(r *Request, serviceID string) error {
	if r.Query.Get("enable") == "" {
		return model.Invalid("Missing value for enable: add ?enable=true or ?enable=false")
	}
	enable, err := r.Bool("enable")
	if err != nil {
		return model.Invalid("Invalid value for enable: %.40q is neither true nor false", r.Query.Get("enable"))
	}
	return h.node.SetMaintenance(r.Context(), r.Caller.Rights, local.Maintenance{ServiceID: serviceID, Enable: enable, Reason: r.Query.Get("reason")})
}

func (h registrationHandlers) registerCheck(r *Request) error {
	var def model.CheckDefinition
	if err := r.Decode(&def); err != nil {
		return err
	}
	return h.node.RegisterCheck(r.Context(), r.Caller.Rights, &def)
}

func (h registrationHandlers) deregisterCheck(r *Request) error {
	id, err := r.Name("check ID")
	if err != nil {
		return err
	}
	return h.node.DeregisterCheck(r.Context(), r.Caller.Rights, id)
}

func (h registrationHandlers) reportTTL(status model.Status) func(*Request) error {
	return func(r *Request) error { return h.setTTL(r, check.Result{Status: status, Output: r.Query.Get("note")}) }
}

func (h registrationHandlers) updateTTL(r *Request) error {
	var result check.Result
	if err := r.DecodeWith(document.Decoder{IgnoreUnknown: true}, &result); err != nil {
		return err
	}
	return h.setTTL(r, result)
}

func (h registrationHandlers) setTTL(r *Request, result check.Result) error {
	id, err := r.Name("check ID")
	if err != nil {
		return err
	}
	return h.node.UpdateTTL(r.Context(), r.Caller.Rights, id, result)
}
