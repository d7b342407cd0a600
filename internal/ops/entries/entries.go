// Package entries holds the operations on config entries and on what follows
// from them: intentions, discovery chains, gateways' lists and virtual IPs.
package entries

import (
	"context"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// Get reads one entry.
func Get(kind, name string) (ops.Read[api.ConfigEntry], error) {
	return ops.Read[api.ConfigEntry]{
		Topic: state.EntryTopic(kind, name),
		Fetch: func(view *state.View, rights *ops.Rights) (api.ConfigEntry, error) {
			if err := rights.Require(entry.ToRead(kind, name, rights.Allows)...); err != nil {
				return nil, err
			}
			e := view.Entry(kind, name)
			if e == nil {
				return nil, model.NotFound("Config entry not found for %q / %q", kind, name)
			}
			return e, nil
		},
	}, entry.CheckKind(kind)
}

// List reads the entries of a kind that the caller may see.
func List(kind string) (ops.Read[[]api.ConfigEntry], error) {
	return ops.Read[[]api.ConfigEntry]{
		Topic: state.EntriesTopic(kind),
		Fetch: func(view *state.View, rights *ops.Rights) ([]api.ConfigEntry, error) {
			return ops.Keep(view.Entries(kind), func(e api.ConfigEntry) bool {
				return rights.Keeps(entry.ToRead(kind, e.GetName(), rights.Allows)...)
			}), nil
		},
	}, entry.CheckKind(kind)
}

// GatewayServices reads the services behind a gateway that the caller may see.
func GatewayServices(gateway string) ops.Read[[]api.GatewayService] {
	return ops.Read[[]api.GatewayService]{
		Topic: state.GatewayTopic(gateway),
		Fetch: func(view *state.View, rights *ops.Rights) ([]api.GatewayService, error) {
			if err := rights.Require(acl.Service.Read(gateway)); err != nil {
				return nil, err
			}
			return ops.Keep(view.GatewayServices(gateway), func(link api.GatewayService) bool {
				return rights.Keeps(acl.Service.Read(link.Gateway.Name), acl.Service.Read(link.Service.Name))
			}), nil
		},
	}
}

// Writer changes entries. It works only on the leader.
type Writer struct {
	Store *state.Store
	Log   state.Log
}

// Set writes a prepared entry. With cas it returns false, and changes nothing,
// unless that is the entry's ModifyIndex, or zero for a new one.
func (w Writer) Set(ctx context.Context, caller ops.Caller, e api.ConfigEntry, cas *uint64) (bool, error) {
	if err := caller.Rights.Require(entry.ToWrite(e)...); err != nil {
		return false, err
	}
	return w.try(ctx, &state.SetEntry{Entry: entry.Stored{ConfigEntry: e}, CAS: cas})
}

// Delete removes an entry. With cas it returns false unless that is the entry's ModifyIndex.
func (w Writer) Delete(ctx context.Context, caller ops.Caller, kind, name string, cas *uint64) (bool, error) {
	if err := entry.CheckKind(kind); err != nil {
		return false, err
	}
	if err := caller.Rights.Require(entry.ToDelete(kind, name)); err != nil {
		return false, err
	}
	return w.try(ctx, &state.DeleteEntry{Kind: kind, Name: name, CAS: cas})
}

// try turns a lost compare-and-set into false.
func (w Writer) try(ctx context.Context, cmd state.Command) (bool, error) {
	err := w.apply(ctx, cmd)
	if model.KindOf(err) == model.KindConflict {
		return false, nil
	}
	return err == nil, err
}

func (w Writer) apply(ctx context.Context, cmd state.Command) error {
	_, err := w.Log.Apply(ctx, cmd)
	return err
}
