package leader

import (
	"context"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/entry"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// EntryBootstrap returns the duty that stores those of the prepared entries
// that are missing. One that the state refuses is logged and left out, since a
// leader that waited for it would serve nobody.
func (c Cluster) EntryBootstrap(entries []api.ConfigEntry) Duty {
	return Duty{Name: "store config_entries.bootstrap", Establish: func(ctx context.Context) error {
		// An entry may need one that is listed after it, so go round while that helps.
		for pending := entries; len(pending) > 0; {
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
	}}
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
