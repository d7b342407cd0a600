// Package nodesync is the leader's side of an agent's sync: what a node's key
// may do to the catalog. It may write and remove the services and checks of its
// own node, but a service's identity takes a workload's token.
package nodesync

import (
	"cmp"
	"context"
	"slices"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// Server answers agents while it leads.
type Server struct {
	Store  *state.Store
	Log    state.Log
	Tokens ops.Tokens
}

// Inventory lists what the catalog has on node for its agent to look after.
func (s *Server) Inventory(node string) (model.Inventory, error) {
	view := s.Store.View()
	if view.Node(node) == nil {
		return model.Inventory{}, state.NodeNotListed(node)
	}
	inventory := model.Inventory{Floor: view.Floor(), Services: make(map[string]model.ListedService)}
	for _, service := range view.NodeServices(node) {
		listed := model.ListedService{Identity: service.Identity()}
		if service.EnableTagOverride {
			listed.Tags = service.Tags
		}
		inventory.Services[service.ID] = listed
	}
	delete(inventory.Services, model.ServerService)
	for _, c := range view.NodeChecks(node) {
		if c.CheckID != model.NodeAliveCheck {
			inventory.Checks = append(inventory.Checks, c.CheckID)
		}
	}
	return inventory, nil
}

// Sync applies the changes that node's agent asks for. It takes request over.
func (s *Server) Sync(ctx context.Context, node string, request model.SyncRequest) (model.SyncResponse, error) {
	var response model.SyncResponse
	if err := validate(&request); err != nil {
		return response, err
	}
	view := s.Store.View()
	if view.Node(node) == nil {
		return response, state.NodeNotListed(node)
	}
	cmd := &state.SyncNode{Node: node, Checks: request.Checks, RemoveServices: request.RemoveServices, RemoveChecks: request.RemoveChecks}
	for _, update := range request.Services {
		service := update.Service
		old := view.Service(node, service.ID)
		claims := update.Claim && (old == nil || old.Identity() != service.Identity())
		if claims {
			refusal, err := s.judge(ctx, update)
			if err != nil {
				return response, err
			}
			if refusal != nil {
				// What the catalog has under this ID no longer runs on the node.
				cmd.RemoveServices = append(cmd.RemoveServices, service.ID)
				response.Refused = append(response.Refused, *refusal)
				continue
			}
		}
		cmd.Services = append(cmd.Services, state.SyncedService{Service: service, Authorized: claims, KeepTags: update.KeepTags})
	}

	sent := slices.Clone(cmd.Services)
	if cmd.Trim(view) {
		outcome, err := s.Log.Apply(ctx, cmd)
		if err != nil {
			return response, err
		}
		view = outcome.View
	}
	for _, update := range sent {
		if stored := view.Service(node, update.Service.ID); stored == nil || stored.Identity() != update.Service.Identity() {
			response.Unclaimed = append(response.Unclaimed, update.Service.ID)
		}
	}
	return response, nil
}

// judge returns why the update's token may not claim its service, or nil if it may.
func (s *Server) judge(ctx context.Context, update model.ServiceUpdate) (*model.Refusal, error) {
	grant, err := s.Tokens.Resolve(ctx, update.Token)
	if err != nil && model.KindOf(err) != model.KindDenied {
		return nil, err
	}
	unknown := err != nil
	if !unknown {
		err = grant.Rights.Require(acl.ToClaim(update.Service.Identity())...)
	}
	if err == nil {
		return nil, nil //nolint:nilnil // no refusal and no failure
	}
	return &model.Refusal{ServiceID: update.Service.ID, Reason: err.Error(), UnknownToken: unknown}, nil
}

var errReserved = model.Denied("Permission denied: only the cluster writes the service %q and the check %q", model.ServerService, model.NodeAliveCheck)

// validate normalizes and checks a request, since a node is trusted only with its own entries.
func validate(request *model.SyncRequest) error {
	if slices.Contains(request.RemoveServices, model.ServerService) || slices.Contains(request.RemoveChecks, model.NodeAliveCheck) {
		return errReserved
	}
	for _, update := range request.Services {
		if update.Service == nil {
			return model.Invalid("a sync holds an empty service")
		}
		update.Service.Normalize()
		if update.Service.ID == model.ServerService {
			return errReserved
		}
		if err := update.Service.Validate(); err != nil {
			return err
		}
	}
	for _, c := range request.Checks {
		if c == nil {
			return model.Invalid("a sync holds an empty check")
		}
		c.Normalize()
		if c.CheckID == model.NodeAliveCheck || c.ServiceID == model.ServerService {
			return errReserved
		}
		if err := cmp.Or(c.Validate(), model.ValidateName("ServiceID", c.ServiceID)); err != nil {
			return err
		}
	}
	return nil
}
