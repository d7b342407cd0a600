package workload

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/model"
)

const registrationRoute = "/v1/agent/lease"

// A registration keeps a service on the agent until close, also on one that has lost it.
type registration struct {
	runner *runner
	log    *slog.Logger
	id     string
	def    atomic.Pointer[model.ServiceDefinition]
	close  func() // may be called again
}

func (r *runner) register(ctx context.Context, def model.ServiceDefinition, log *slog.Logger) (*registration, error) {
	reg := &registration{runner: r, log: log, id: def.ID}
	if err := reg.replace(ctx, def); err != nil {
		return nil, err
	}
	stop := inBackground(func(ctx context.Context) { keepLease(ctx, log, "registration", reg.renew) })
	reg.close = sync.OnceFunc(func() {
		stop()
		reg.remove()
	})
	return reg, nil
}

func (reg *registration) replace(ctx context.Context, def model.ServiceDefinition) error {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	reg.def.Store(&def)
	if err := reg.runner.put(ctx, registrationRoute, def, nil); err != nil {
		return fmt.Errorf("registering %q: %w", def.Name, explainMissingRoute(err))
	}
	return nil
}

func (reg *registration) renew(ctx context.Context) error {
	err := reg.runner.put(ctx, registrationRoute+"/"+reg.id, nil, nil)
	if apiclient.Status(err) == http.StatusNotFound {
		err = reg.runner.put(ctx, registrationRoute, reg.def.Load(), nil)
	}
	if apiclient.IsUnknownToken(err) {
		reg.runner.abort(fmt.Errorf("the token that `legate run` was given has ended: %w", err))
		return nil
	}
	return err
}

func (reg *registration) remove() {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	err := reg.runner.client.Agent().ServiceDeregisterOpts(reg.id, new(api.QueryOptions).WithContext(ctx))
	if err != nil && apiclient.Status(err) != http.StatusNotFound {
		reg.log.Warn("the registration stays until its lease runs out", "error", err)
	}
}
