package proxy

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/telemetry"
	"github.com/legate-mesh/legate/internal/watch"
)

// FindSidecar returns the ID of the one proxy that is registered for a service instance on the agent.
func FindSidecar(ctx context.Context, client *api.Client, serviceID string) (string, error) {
	services, err := client.Agent().ServicesWithFilterOpts("", (&api.QueryOptions{}).WithContext(ctx))
	if err != nil {
		return "", fmt.Errorf("listing the agent's services: %w", err)
	}
	var found []string
	for id, service := range services {
		if service.Kind == api.ServiceKindConnectProxy && service.Proxy != nil && strings.EqualFold(service.Proxy.DestinationServiceID, serviceID) {
			found = append(found, id)
		}
	}
	slices.Sort(found)
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return "", fmt.Errorf("More than one sidecar proxy registered for %s: choose one of %s with -proxy-id", serviceID, strings.Join(found, ", "))
	case services[serviceID] != nil:
		return "", fmt.Errorf("No sidecar proxy registered for %s: register it again with connect { sidecar_service {} }", serviceID)
	default:
		return "", fmt.Errorf("No sidecar proxy registered for %s: this agent has no service with that ID, or the token may not read it", serviceID)
	}
}

// registrationSource turns a proxy's registration on the agent into its config.
type registrationSource struct {
	watch  apiclient.Watch[*api.AgentService]
	config *watch.Value[Config]
	err    error // why the newest registration was not taken

	following bool
}

func newRegistrationSource(client *api.Client, id string, config *watch.Value[Config], log *slog.Logger) *registrationSource {
	s := &registrationSource{config: config}
	s.watch = apiclient.Watch[*api.AgentService]{
		What:    "registration of " + id,
		Log:     log,
		Publish: s.take,
		Fetch: func(q *api.QueryOptions) (*api.AgentService, *api.QueryMeta, error) {
			// An agent that restarts while the servers are down has no central settings.
			// Taking its answer would turn an HTTP service into a TCP one.
			q.MergeCentralConfig = s.following
			registered, meta, err := client.Agent().Service(id, q)
			if apiclient.Status(err) == http.StatusNotFound {
				err = fmt.Errorf("no proxy with the ID %q is registered on this agent: %w", id, err)
			}
			return registered, meta, err
		},
	}
	return s
}

func (s *registrationSource) take(registered *api.AgentService) {
	var config Config
	if config, s.err = ConfigOf(registered); s.err == nil {
		s.config.Set(config)
	}
}

// first sets the config, or says why there is none.
func (s *registrationSource) first(ctx context.Context) error {
	if err := s.watch.First(ctx); err != nil {
		return err
	}
	return s.err
}

// follow keeps the config current. A registration that goes away changes
// nothing: schedulers deregister a task before they stop it.
func (s *registrationSource) follow(ctx context.Context) error {
	var trouble telemetry.Trouble
	s.following = true
	s.watch.Publish = func(registered *api.AgentService) {
		s.take(registered)
		if trouble.Changed(s.err) && s.err != nil {
			s.watch.Log.Error("keeping the earlier configuration", "error", s.err)
		}
	}
	return s.watch.Follow(ctx)
}
