package thisnode

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/mitchellh/hashstructure"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// defaultsWait is how long a proxy waits for its central settings. After that
// it gets its registration alone, and the settings when the servers are back.
const defaultsWait = 2 * time.Second

// Describe returns a service as the agent's routes show it.
func (r *Reader) Describe(s *model.Service) *api.AgentService {
	shown := &api.AgentService{
		Kind: s.Kind, ID: s.ID, Service: s.Service, Tags: s.Tags, Meta: s.Meta,
		Address: s.Address, TaggedAddresses: s.TaggedAddresses, Port: s.Port, Ports: s.Ports, SocketPath: s.SocketPath,
		Weights: s.Weights, EnableTagOverride: s.EnableTagOverride, Locality: s.Locality, AI: s.AI, Datacenter: r.Datacenter,
	}
	if shown.Meta == nil {
		shown.Meta = map[string]string{}
	}
	if s.Kind != api.ServiceKindTypical {
		shown.Proxy = &s.Proxy
	}
	if s.Connect.Native {
		shown.Connect = &api.AgentServiceConnect{Native: true}
	}
	return shown
}

// ServiceQuery asks for one service.
type ServiceQuery struct {
	ID string
	// Hash, if set, makes the query wait until the service's ContentHash is another, or until Deadline.
	Hash     string
	Deadline time.Time
	// NeedsDefaults makes it an error if a proxy's central settings cannot be had for now.
	NeedsDefaults bool
}

// Service returns a service with its central settings merged in, and its ContentHash.
func (r *Reader) Service(ctx context.Context, caller ops.Caller, q ServiceQuery) (*api.AgentService, error) {
	token, err := r.Tokens.Follow(ctx, caller.Token)
	if err != nil {
		return nil, err
	}
	defer token.Release()
	for {
		if shown, err := r.awaitChange(ctx, caller.Token, token, q); err != nil || shown != nil {
			return shown, err
		}
	}
}

// awaitChange returns the answer to q, or else nil once anything that it is made from has changed.
func (r *Reader) awaitChange(ctx context.Context, secret string, token ops.TokenFeed, q ServiceQuery) (*api.AgentService, error) {
	grant, rulesChanged, err := token.Current()
	if err != nil {
		return nil, err
	}
	service, replaced, err := r.Local.Service(q.ID)
	if err != nil {
		return nil, err
	}
	if err := grant.Rights.Require(acl.Service.Read(service.Service)); err != nil {
		return nil, err
	}

	wait := time.Until(q.Deadline)
	var defaultsChanged <-chan struct{}
	if r.Defaults != nil && service.Kind != api.ServiceKindTypical {
		switch feed, err := r.followDefaults(ctx, secret, service); {
		case err == nil:
			defer feed.Release()
			var view *state.View
			view, defaultsChanged = feed.Current()
			service = view.WithDefaults(service)
		case model.KindOf(err) == model.KindDenied:
			return nil, err
		case q.NeedsDefaults && (model.IsPassing(err) || errors.Is(err, context.DeadlineExceeded)):
			return nil, model.Unavailable("reading the central settings of %q: %w", q.ID, err)
		default:
			wait = min(wait, defaultsWait)
		}
	}

	exposed, exposedChanged := r.Local.ExposedChecks(q.ID)
	shown := r.Describe(r.withExposedChecks(service, exposed))
	hash, err := hashstructure.Hash(shown, nil)
	if err != nil {
		return nil, fmt.Errorf("hashing service %q: %w", q.ID, err)
	}
	if shown.ContentHash = fmt.Sprintf("%x", hash); shown.ContentHash != q.Hash || !time.Now().Before(q.Deadline) {
		return shown, nil
	}
	timeout := time.NewTimer(wait)
	defer timeout.Stop()
	select {
	case <-replaced:
	case <-defaultsChanged:
	case <-exposedChanged:
	case <-rulesChanged:
	case <-timeout.C:
	case <-ctx.Done():
	}
	return nil, context.Cause(ctx)
}

// withExposedChecks tells a proxy the paths of its service's checks, and where those will come from.
func (r *Reader) withExposedChecks(proxy *model.Service, paths []api.ExposePath) *model.Service {
	if len(paths) == 0 {
		return proxy
	}
	with := *proxy
	with.Proxy.Expose.Paths = slices.Concat(proxy.Proxy.Expose.Paths, paths)
	with.Proxy.Config = map[string]any{"exposed_checks_from": r.Address}
	maps.Copy(with.Proxy.Config, proxy.Proxy.Config)
	return &with
}

func (r *Reader) followDefaults(ctx context.Context, secret string, service *model.Service) (state.Feed, error) {
	ctx, cancel := context.WithTimeout(ctx, defaultsWait)
	defer cancel()
	return r.Defaults.Follow(ctx, state.Want{Topic: state.DefaultsTopic(service), Token: secret})
}
