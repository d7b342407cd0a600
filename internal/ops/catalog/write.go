package catalog

import (
	"cmp"
	"context"
	"strings"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// Writer changes the catalog directly, as for services that no agent runs beside. It runs on the leader.
type Writer struct {
	Store      *state.Store
	Log        state.Log
	Datacenter string
}

// Registration is a node, with a service and checks to put on it.
type Registration struct {
	Node     model.Node
	KeepNode bool // write the node only if it is missing
	Service  *model.Service
	Checks   []*model.Check
}

// Register stores a registration, all of it or none.
func (w Writer) Register(ctx context.Context, caller ops.Caller, r Registration) error {
	if err := ops.CheckDatacenter(w.Datacenter, r.Node.Datacenter); err != nil {
		return err
	}
	r.Node.Datacenter = w.Datacenter
	if err := r.prepare(); err != nil {
		return err
	}
	view := w.Store.View()
	cmd := &state.Register{Node: &r.Node, KeepNode: r.KeepNode, Checks: r.Checks}
	var needs []acl.Permission
	if old := view.Node(r.Node.Node); old == nil || !r.KeepNode && changes(old, r.Node) {
		needs = ToWriteNode(view, &r.Node)
	} else {
		cmd.KeepNode = true // the caller has shown no right to the node, should it change meanwhile
	}
	if r.Service != nil {
		cmd.Services = []*model.Service{r.Service}
		needs = append(needs, ToWriteService(view, r.Node.Node, r.Service)...)
	}
	for _, check := range r.Checks {
		var owner *model.Service
		if r.Service != nil && r.Service.ID == check.ServiceID {
			owner = r.Service
		}
		needs = append(needs, ToWriteCheck(view, check, owner)...)
	}
	if len(needs) == 0 {
		needs = ToWriteNode(view, &r.Node)
	}
	if err := caller.Rights.Require(needs...); err != nil {
		return err
	}
	_, err := w.Log.Apply(ctx, cmd)
	return err
}

func changes(old *model.Node, next model.Node) bool {
	next.ID = cmp.Or(next.ID, old.ID)
	return !old.SameAs(&next)
}

// prepare fills in defaults, and checks the registration.
func (r *Registration) prepare() error {
	if err := r.Node.Validate(); err != nil {
		return err
	}
	if r.Node.Address == "" && !r.KeepNode {
		return model.Invalid("Must provide address if SkipNodeUpdate is not set: set Address")
	}
	if r.Service != nil {
		r.Service.Normalize()
		if err := r.Service.Validate(); err != nil {
			return err
		}
	}
	for _, check := range r.Checks {
		if check.Node != "" && !strings.EqualFold(check.Node, r.Node.Node) {
			return model.Invalid("Node '%s' for check '%s' doesn't match register request node '%s'", check.Node, check.CheckID, r.Node.Node)
		}
		check.Node = r.Node.Node
		check.Normalize()
		if err := check.Validate(); err != nil {
			return err
		}
	}
	return nil
}

// Deregister removes a service, or else a check, or else the whole node.
func (w Writer) Deregister(ctx context.Context, caller ops.Caller, datacenter string, what state.Deregister) error {
	if err := ops.CheckDatacenter(w.Datacenter, datacenter); err != nil {
		return err
	}
	if what.Node == "" {
		return model.Invalid("Must provide node: set Node")
	}
	if err := model.ValidateName("Node", what.Node); err != nil {
		return err
	}
	// Whoever may remove the whole node may remove any part of it.
	view := w.Store.View()
	if !caller.Rights.Allows(ToRemove(view, what.Node, "", "")) {
		if err := caller.Rights.Require(ToRemove(view, what.Node, what.ServiceID, what.CheckID)); err != nil {
			return err
		}
	}
	_, err := w.Log.Apply(ctx, &what)
	return err
}
