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

// setIntention checks and authorizes i, and returns the command that writes it.
func setIntention(caller ops.Caller, i *api.Intention) (*state.SetIntention, error) {
	source, err := entry.Source(i)
	if err != nil {
		return nil, err
	}
	return &state.SetIntention{Destination: i.DestinationName, Source: source}, caller.Rights.Require(acl.Intention.Write(i.DestinationName))
}

// CreateIntention adds an intention between two names that have none, and returns its new ID.
func (w Writer) CreateIntention(ctx context.Context, caller ops.Caller, i *api.Intention) (string, error) {
	if i.ID != "" {
		return "", model.Invalid("ID must be empty when creating a new intention")
	}
	cmd, err := setIntention(caller, i)
	if err != nil {
		return "", err
	}
	cmd.Source.LegacyID = model.NewID()
	return cmd.Source.LegacyID, w.apply(ctx, cmd)
}

// UpdateIntention replaces the intention with that ID. Its names may change too.
func (w Writer) UpdateIntention(ctx context.Context, caller ops.Caller, id string, i *api.Intention) error {
	cmd, err := setIntention(caller, i)
	if err != nil {
		return err
	}
	if cmd.Replaces, err = w.refByID(caller, id, "modify"); err != nil {
		return err
	}
	return w.apply(ctx, cmd)
}

// PutIntention writes the intention between a pair, new or not. The names in i are ignored.
func (w Writer) PutIntention(ctx context.Context, caller ops.Caller, pair Pair, i api.Intention) error {
	i.SourceName, i.DestinationName = pair.Source, pair.Destination
	if pair.Peer != "" {
		i.SourcePeer = pair.Peer
	}
	cmd, err := setIntention(caller, &i)
	if err != nil {
		return err
	}
	cmd.Overwrite = true
	return w.apply(ctx, cmd)
}

// DeleteIntentionByID removes the intention with that ID.
func (w Writer) DeleteIntentionByID(ctx context.Context, caller ops.Caller, id string) error {
	ref, err := w.refByID(caller, id, "delete")
	if err != nil {
		return err
	}
	return w.apply(ctx, &state.DeleteIntention{Ref: *ref})
}

// DeleteIntention removes the intention between a pair, if there is one.
func (w Writer) DeleteIntention(ctx context.Context, caller ops.Caller, pair Pair) error {
	if err := caller.Rights.Require(acl.Intention.Write(pair.Destination)); err != nil {
		return err
	}
	return w.apply(ctx, &state.DeleteIntention{Ref: state.IntentionRef{Destination: pair.Destination, Source: pair.Source, Peer: pair.Peer}})
}

// refByID finds an intention that the caller may change. verb says how, in an error.
func (w Writer) refByID(caller ops.Caller, id, verb string) (*state.IntentionRef, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	i := w.Store.View().IntentionByID(id)
	if i == nil {
		return nil, model.NotFound("Cannot %s non-existent intention: '%s'", verb, id)
	}
	return &state.IntentionRef{Destination: i.DestinationName, ID: id}, caller.Rights.Require(acl.Intention.Write(i.DestinationName))
}
