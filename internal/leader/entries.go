package leader

import (
	"context"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/watch"
)

// EntryBootstrap returns the duty that stores those of the prepared entries
// that are missing, at the start of a term and whenever configured is set.
func (c Cluster) EntryBootstrap(configured *watch.Value[[]api.ConfigEntry]) Duty {
	const name = "store config_entries.bootstrap"
	var reloaded <-chan struct{}
	store := func(ctx context.Context) error {
		var entries []api.ConfigEntry
		entries, reloaded = configured.Get()
		return c.storeInAnyOrder(ctx, entries)
	}
	return Duty{Name: name, Establish: store, Run: func(ctx context.Context) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-reloaded:
				Persist(ctx, c.Logger, name, store)
			}
		}
	}}
}

// storeInAnyOrder logs and leaves out an entry that the state refuses, since a
// leader that waited for it would serve nobody.
func (c Cluster) storeInAnyOrder(ctx context.Context, pending []api.ConfigEntry) error {
	// An entry may need one that is listed after it, so go round while that helps.
	for len(pending) > 0 {
		refused, reasons, err := c.storeMissing(ctx, pending)
		if err != nil {
			return err
		}
		if len(refused) == len(pending) {
			for _, reason := range reasons {
				c.Logger.Error("an entry of config_entries.bootstrap cannot be stored", "error", reason)
			}
			break
		}
		pending = refused
	}
	return nil
}

func (c Cluster) storeMissing(ctx context.Context, entries []api.ConfigEntry) (refused []api.ConfigEntry, reasons []error, err error) {
	for _, e := range entries {
		if c.Store.View().Entry(e.GetKind(), e.GetName()) != nil {
			continue
		}
		_, err := c.Log.Apply(ctx, &state.SetEntry{Entry: entry.Stored{ConfigEntry: e}, CAS: new(uint64)})
		if model.KindOf(err) == model.KindInvalid {
			refused, reasons = append(refused, e), append(reasons, err)
		} else if err != nil {
			return nil, nil, err
		}
	}
	return refused, reasons, nil
}
