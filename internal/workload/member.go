package workload

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/model"
)

// A member is all that one service instance holds in the cluster.
type member struct {
	token        *token // nil if none was made
	registration *registration
	stopSidecar  func() // nil if it has none
	withdrawn    atomic.Bool
}

// join registers a service, with its sidecar if it has one. If it fails, it leaves nothing behind.
func (r *runner) join(ctx context.Context, def model.ServiceDefinition, wantToken bool) (_ *member, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m, log := new(member), r.Log.With("id", def.ID)
	defer func() {
		if err != nil {
			m.close()
		}
	}()
	if def.Connect != nil && def.Connect.Native {
		if err := r.requireMesh(ctx, def.Name); err != nil {
			return nil, err
		}
	}
	if wantToken {
		if m.token, err = r.leaseToken(ctx, &def, log); err != nil {
			return nil, err
		}
	}
	if m.registration, err = r.register(ctx, def, log); err != nil {
		return nil, err
	}
	if !def.HasSidecar() {
		return m, nil
	}
	client := r.client
	if m.token != nil {
		if client, err = r.clientWith(m.token.secret); err != nil {
			return nil, err
		}
	}
	if m.stopSidecar, err = startSidecar(ctx, client, m.registration, slog.New(sidecarLog{r.Log.Handler(), &m.withdrawn})); err != nil {
		return nil, err
	}
	return m, nil
}

// requireMesh spares a native task from failing, and being restarted, for a cause that is known already.
func (r *runner) requireMesh(ctx context.Context, service string) error {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	if _, _, err := r.client.Agent().ConnectCARoots(new(api.QueryOptions).WithContext(ctx)); apiclient.IsMeshOff(err) {
		return fmt.Errorf("service %q is native, but %w: %w", service, connect.ErrMeshOff, err)
	}
	return nil // the next request meets any other trouble, and explains it
}

// withdraw deregisters the service, so that it gets no new callers. Its token and its sidecar go on.
func (m *member) withdraw() {
	m.withdrawn.Store(true)
	if m.registration != nil {
		m.registration.close()
	}
}

func (m *member) close() {
	m.withdraw()
	if m.stopSidecar != nil {
		m.stopSidecar()
	}
	if m.token != nil {
		m.token.close()
	}
}
