package connect

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"sync"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/pki"
	"github.com/legate-mesh/legate/internal/watch"
)

// Options are the choices of NewService. The zero value is good for most programs.
type Options struct {
	// Client reaches the agent. By default it is made from LEGATE_HTTP_ADDR,
	// LEGATE_HTTP_TOKEN, LEGATE_CACERT and their kin, or their CONSUL_* twins.
	// Its HTTP client must have no timeout, since watches wait for minutes.
	Client *api.Client
	// Logger gets refused connections and trouble with the agent. Default: slog.Default.
	Logger *slog.Logger
}

// A Service is this program's identity in the mesh. It is safe for concurrent use.
type Service struct {
	name    string
	client  *api.Client
	log     *slog.Logger
	keys    *keyring
	callers *callers
	targets *watch.Group[Target, discovery]
	paths   *paths

	ctx       context.Context // ends with the service
	cancel    context.CancelCauseFunc
	running   sync.WaitGroup
	closeIdle func() // drops the connections of a client that the service made
}

// follower is an apiclient.Watch of any type.
type follower interface {
	First(context.Context) error
	Follow(context.Context) error
}

// NewService gets the identity of the named service from the agent, and keeps it
// current until Close. It does not register the service: see [ListenOptions.Register].
//
// ctx bounds only the start. If the mesh is off, the token may not act as the
// service or the agent does not answer, the error is a [*SetupError] and nothing
// is left running.
func NewService(ctx context.Context, name string, options Options) (*Service, error) {
	if err := pki.ValidateServiceName(name); err != nil {
		return nil, err
	}
	s := &Service{name: name, client: options.Client, log: options.Logger, keys: newKeyring(), closeIdle: func() {}}
	if s.log == nil {
		s.log = slog.Default()
	}
	s.log = s.log.With("service", name)
	s.callers = newCallers(s.log)
	if s.client == nil {
		config, err := apiclient.Resolve(apiclient.Settings{}, os.Getenv)
		if err != nil {
			return nil, err
		}
		if s.client, err = api.NewClient(config); err != nil {
			return nil, err
		}
		s.closeIdle = config.Transport.CloseIdleConnections
	}
	watches := s.watches()
	for _, w := range watches {
		if err := w.First(ctx); err != nil {
			s.closeIdle()
			return nil, setupError(name, err)
		}
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.targets = watch.NewGroup(s.discover)
	s.targets.MaxIdle = maxIdleTargets
	s.paths = newPaths()
	s.running.Go(s.recheckPaths)
	for _, w := range watches {
		s.running.Go(func() { s.follow(s.ctx, w) })
	}
	return s, nil
}

func (s *Service) watches() []follower {
	agent := s.client.Agent()
	return []follower{
		&apiclient.Watch[*trust]{What: "roots", Log: s.log, Publish: s.keys.setTrust, Fetch: parsed(agent.ConnectCARoots, newTrust)},
		&apiclient.Watch[*leaf]{What: "certificate", Log: s.log, Publish: s.keys.setLeaf, Fetch: parsed(
			func(q *api.QueryOptions) (*api.LeafCert, *api.QueryMeta, error) {
				return agent.ConnectCALeaf(s.name, q)
			}, newLeaf)},
		&apiclient.Watch[policy]{What: "intentions", Log: s.log, Publish: s.callers.setPolicy, Failed: s.denyAllIfRefused,
			Fetch: func(q *api.QueryOptions) (policy, *api.QueryMeta, error) { return fetchPolicy(s.client, s.name, q) }},
	}
}

// denyAllIfRefused lasts until the intentions can be read again: meanwhile a new deny would go unseen.
func (s *Service) denyAllIfRefused(err error) {
	if apiclient.Status(err) == http.StatusForbidden && !apiclient.IsUnknownToken(err) {
		s.callers.setPolicy(policy{service: s.name, refusal: err})
	}
}

// parsed makes an answer that does not parse count as a failed request, so the last good one stays.
func parsed[Raw, T any](fetch func(*api.QueryOptions) (Raw, *api.QueryMeta, error), parse func(Raw) (T, error)) func(*api.QueryOptions) (T, *api.QueryMeta, error) {
	return func(q *api.QueryOptions) (value T, meta *api.QueryMeta, err error) {
		raw, meta, err := fetch(q)
		if err == nil {
			value, err = parse(raw)
		}
		return value, meta, err
	}
}

// follow ends the service when its token has gone. It could learn of no later
// deny, so it must not go on admitting callers.
func (s *Service) follow(ctx context.Context, w follower) {
	if err := w.Follow(ctx); err != nil {
		s.end(setupError(s.name, err))
	}
}

func (s *Service) end(reason error) {
	s.cancel(reason)
	s.callers.end(s.Err())
}

// Identity returns who the service is.
func (s *Service) Identity() Identity { return s.keys.get().leaf.id }

// Authorize returns nil if the intentions allow caller to call this service, and
// otherwise an [ErrDenied] that says what decided. It does not ask the agent.
func (s *Service) Authorize(caller Identity) error { return s.callers.authorize(caller) }

// Done is closed when the service has ended: by Close, or because its token was
// deleted or expired. Its listeners and the connections they accepted end with it.
func (s *Service) Done() <-chan struct{} { return s.ctx.Done() }

// Err returns nil until the service has ended, and then [ErrClosed] or an [ErrUnknownToken].
func (s *Service) Err() error { return context.Cause(s.ctx) }

// Close ends the service, and returns once its watches and listeners have.
// Connections that it dialled stay open, for their owners to close.
func (s *Service) Close() error {
	s.end(ErrClosed)
	s.targets.Close()
	s.running.Wait()
	s.closeIdle()
	return nil
}
