package apiclient

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/retry"
)

const (
	heartbeatTTL      = 30 * time.Second
	heartbeatInterval = 5 * time.Second
	// abandonedAfter is when the agent removes the registration of a process that was killed.
	abandonedAfter = 10 * time.Minute
	requestTimeout = 10 * time.Second
)

// A Registration keeps a service registered with the agent, and passing, for as
// long as this process lives. It registers again with an agent that has lost it.
type Registration struct {
	agent   *api.Agent
	service api.AgentServiceRegistration
	log     *slog.Logger

	stop      context.CancelFunc
	heartbeat sync.WaitGroup
	tokenGone bool // written by the heartbeat, read once it has ended
}

// Register registers service, which must have an ID, with a TTL check named checkName.
func Register(ctx context.Context, client *api.Client, service api.AgentServiceRegistration, checkName string, log *slog.Logger) (*Registration, error) {
	service.Check = &api.AgentServiceCheck{
		CheckID:                        service.ID + "-ttl",
		Name:                           checkName,
		TTL:                            heartbeatTTL.String(),
		Status:                         api.HealthPassing,
		DeregisterCriticalServiceAfter: abandonedAfter.String(),
	}
	r := &Registration{agent: client.Agent(), service: service, log: log}
	if err := r.register(ctx); err != nil {
		return nil, fmt.Errorf("registering %q: %w", service.ID, err)
	}
	ctx, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	r.heartbeat.Go(func() { r.keepAlive(ctx) })
	return r, nil
}

func (r *Registration) register(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return r.agent.ServiceRegisterOpts(&r.service, api.ServiceRegisterOpts{}.WithContext(ctx))
}

func (r *Registration) keepAlive(ctx context.Context) {
	failing := false
	for retry.Sleep(ctx, heartbeatInterval) {
		err := r.beat(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			r.log.Warn("cannot renew the registration", "id", r.service.ID, "error", err)
		}
		failing = err != nil
		if r.tokenGone = IsUnknownToken(err); r.tokenGone {
			return
		}
	}
}

func (r *Registration) beat(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := r.agent.UpdateTTLOpts(r.service.Check.CheckID, "", api.HealthPassing, (&api.QueryOptions{}).WithContext(limited))
	// Agents differ in how they say that they do not know the check.
	if Status(err) != 0 && !IsUnknownToken(err) {
		return r.register(ctx)
	}
	return err
}

// Close deregisters the service.
func (r *Registration) Close() error {
	r.stop()
	r.heartbeat.Wait()
	if r.tokenGone {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	if err := r.agent.ServiceDeregisterOpts(r.service.ID, (&api.QueryOptions{}).WithContext(ctx)); err != nil {
		return fmt.Errorf("deregistering %q: %w", r.service.ID, err)
	}
	return nil
}
