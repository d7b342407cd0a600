// Package ca runs the mesh's certificate authority: on the leader it keeps the
// roots and signs, and on every agent it hands out leaves to those who may have them.
package ca

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/leader"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/pki"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// longestSleep keeps the upkeep on time across a suspend or a step of the clock.
const longestSleep = time.Minute

var rootExpiry = telemetry.NewGauge("mesh.active_root_ca.expiry", "Seconds until the active root expires.")

// Keeper changes the CA. It works only on the leader.
type Keeper struct {
	cluster leader.Cluster
	mesh    config.Connect
	quiet   *slog.Logger

	changing sync.Mutex // so that two changes do not fail each other's compare-and-set
}

// NewKeeper returns the Keeper of a server with these settings.
func NewKeeper(cluster leader.Cluster, mesh config.Connect) *Keeper {
	return &Keeper{cluster: cluster, mesh: mesh, quiet: telemetry.Quiet(cluster.Logger, 0)}
}

func authorityOf(view *state.View) pki.Authority {
	return pki.Authority{Public: view.Roots(), Private: view.CAPrivate()}
}

// TrackExpiry reports the active root's remaining life as a metric, until stop is called.
func (k *Keeper) TrackExpiry() (stop func()) {
	return rootExpiry.Track(func() float64 {
		if roots := k.cluster.Store.View().Roots(); roots.Err() == nil {
			return time.Until(roots.Active().NotAfter).Seconds()
		}
		return math.NaN()
	})
}

// Duty makes the first root before the leader serves, and then replaces and
// retires roots as they fall due.
func (k *Keeper) Duty() leader.Duty {
	const name = "keep the mesh's CA"
	return leader.Duty{Name: name, Establish: k.upkeep, Run: func(ctx context.Context) {
		changes := k.cluster.Store.Subscribe(state.CATopic)
		defer changes.Release()
		for {
			_, changed := changes.Current()
			if !leader.Persist(ctx, k.cluster.Logger, name, k.upkeep) {
				return
			}
			var due <-chan time.Time
			if authority := authorityOf(k.cluster.Store.View()); authority.Public.Err() == nil {
				due = time.After(min(time.Until(authority.NextUpkeep()), longestSleep))
			}
			select {
			case <-ctx.Done():
				return
			case <-changed:
			case <-due:
			}
		}
	}}
}

// upkeep brings the CA in line with this server's settings and the time.
func (k *Keeper) upkeep(ctx context.Context) error {
	return k.change(ctx, func(a pki.Authority, now time.Time) (pki.Authority, bool, error) {
		switched := a.Public.Disabled == k.mesh.Enabled
		a.Public.Disabled = !k.mesh.Enabled
		switch active := a.Public.Active(); {
		case a.Public.Disabled, active != nil && now.Before(a.NextUpkeep()):
			return a, switched, nil
		case active != nil:
			next, err := a.Upkeep(now)
			return next, true, err
		}
		next, err := a.Configure(k.mesh.CA, now)
		if err != nil {
			// The rest of the cluster must not wait for the mesh.
			k.quiet.Error("the mesh has no CA: mend connect.ca_config and restart, or run `legate connect ca set-config`", "error", err)
			return a, switched, nil
		}
		return next, true, nil
	})
}

// Configure replaces the CA's settings, and rotates the root if they call for another.
func (k *Keeper) Configure(ctx context.Context, caller ops.Caller, change model.CAChange) error {
	if err := caller.Rights.Require(acl.Operator.Write("")); err != nil {
		return err
	}
	return k.change(ctx, func(a pki.Authority, now time.Time) (pki.Authority, bool, error) {
		if a.Public.Disabled {
			return a, false, model.ErrMeshOff
		}
		next, err := a.Configure(change, now)
		return next, true, err
	})
}

func (k *Keeper) change(ctx context.Context, edit func(pki.Authority, time.Time) (next pki.Authority, changed bool, err error)) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	view := k.cluster.Store.View()
	next, changed, err := edit(authorityOf(view), time.Now())
	if err != nil || !changed {
		return err
	}
	if _, err := k.cluster.Log.Apply(ctx, &state.SetCA{Seen: view.Index(state.CATopic), Public: next.Public, Private: next.Private}); err != nil {
		return err
	}
	if before, after := view.Roots().Active(), next.Public.Active(); before != nil && before.ID != after.ID {
		k.cluster.Logger.Info("rotated the mesh's root", "root", after.ID, "expires", after.NotAfter, "cross_signed", after.CrossCert != "")
	}
	return nil
}
