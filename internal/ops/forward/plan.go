package forward

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/tunnel"
)

// maxPlaces bounds the instances that one forward tries.
const maxPlaces = 8

// A place is where a call may go.
type place struct {
	Order
	alive bool
}

// plan returns the places for a request, best first. The order is stable, so
// that a service's name keeps leading to the same machine. A token that could
// not be let in anywhere is refused here, and learns nothing of the target.
func plan(view *state.View, rights *acl.Authorizer, request tunnel.Request) ([]place, error) {
	if request.Service != "" {
		return planService(view, rights, request.Service)
	}
	member, name := view.MemberByName(request.Node), request.Node
	if member != nil {
		name = member.Name() // rules match the stored spelling, so another letter case gets around none
	}
	order := Order{Node: name, WritesNode: true}
	need, cure := acl.Node.Write(name), "a forward to a node needs node:write on it"
	if request.IsRelay() {
		order = Order{Node: name, Instance: request.Instance, Service: request.Source, WritesService: true}
		need, cure = acl.Service.Write(request.Source), "a relay needs a token that may act as its source service"
	}
	if err := rights.Require(need); err != nil {
		return nil, fmt.Errorf("%w (%s)", err, cure)
	}
	if member == nil {
		return nil, tunnel.Refuse(tunnel.NoTarget, "no agent is named %.128q; see `legate members`, or use -wait for one that is yet to join", request.Node)
	}
	return []place{placeOn(member, order)}, nil
}

func placeOn(member *model.Member, order Order) place {
	order.NodeID = member.ID()
	return place{Order: order, alive: member.Status == model.MemberAlive}
}

func planService(view *state.View, rights *acl.Authorizer, name string) ([]place, error) {
	instances := slices.Clone(view.Instances(name))
	slices.SortFunc(instances, func(a, b model.Instance) int {
		return cmp.Or(cmp.Compare(illness(a), illness(b)), cmp.Compare(a.Node.Node, b.Node.Node), cmp.Compare(a.Service.ID, b.Service.ID))
	})
	var places []place
	var denial error
	if len(instances) == 0 && !rights.Allows(acl.Service.Read(name)) && !rights.Allows(acl.Node.WriteAny()) {
		denial = rights.Require(acl.Service.Write(name))
	}
	for _, in := range instances {
		order := Order{Node: in.Node.Node, Instance: in.Service.ID, Service: in.Service.Service}
		order.WritesNode, order.WritesService = rights.Allows(acl.Node.Write(order.Node)), rights.Allows(acl.Service.Write(order.Service))
		if !order.WritesNode && !order.WritesService {
			denial = rights.Require(acl.Service.Write(order.Service))
		} else if member := view.MemberByName(order.Node); member != nil && len(places) < maxPlaces {
			places = append(places, placeOn(member, order))
		}
	}
	switch {
	case len(places) > 0:
		return places, nil
	case denial != nil:
		return nil, fmt.Errorf("%w (a forward to a service needs that, or node:write on its node)", denial)
	case len(instances) > 0:
		return nil, tunnel.Refuse(tunnel.NoTarget, "the service %.128q is only on nodes that have no agent; register it with an agent that can reach it", name)
	}
	return nil, tunnel.Refuse(tunnel.NoTarget, "no service is named %.128q; see `legate catalog services`, or use -wait for one that is yet to be registered", name)
}

// illness puts healthy instances first. A sick one is still a target: somebody has to log in and mend it.
func illness(in model.Instance) int {
	return slices.Index([]model.Status{model.Passing, model.Warning, model.Critical}, in.Status())
}

// stillHeld returns nil if rights are still enough for the tunnel that the order opened.
func (o Order) stillHeld(rights *acl.Authorizer, needsNode bool) error {
	if !needsNode && o.Service != "" && rights.Allows(acl.Service.Write(o.Service)) {
		return nil
	}
	if !o.WritesNode {
		return rights.Require(acl.Service.Write(o.Service), acl.Node.Write(o.Node))
	}
	return rights.Require(acl.Node.Write(o.Node))
}
