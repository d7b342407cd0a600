package watcher

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/telemetry"
	"github.com/legate-mesh/legate/internal/watch"
)

// A Set runs the watches of an agent's configuration.
type Set struct {
	client    *api.Client
	transport *http.Transport
	log       *slog.Logger
	wanted    watch.Value[[]config.Watch]
}

// NewSet returns an empty Set whose queries go to the API that dial reaches.
func NewSet(dial func(ctx context.Context, network, address string) (net.Conn, error), log *slog.Logger) (*Set, error) {
	transport := &http.Transport{DialContext: dial, DisableCompression: true}
	client, err := api.NewClient(&api.Config{Address: "agent", Scheme: "http", HttpClient: &http.Client{Transport: transport}})
	return &Set{client: client, transport: transport, log: log}, err
}

// Replace says which watches should run. One that is unchanged carries on,
// so its handler is not run again.
func (s *Set) Replace(watches []config.Watch) { s.wanted.Set(watches) }

type running struct {
	watch config.Watch
	stop  func() // returns once the watch and its handler have ended
}

// Run runs the watches until ctx ends.
func (s *Set) Run(ctx context.Context) error {
	defer s.transport.CloseIdleConnections()
	var active []running
	for {
		wanted, changed := s.wanted.Get()
		active = s.reconcile(ctx, active, wanted)
		select {
		case <-changed:
		case <-ctx.Done():
			s.reconcile(ctx, active, nil)
			return nil
		}
	}
}

func (s *Set) reconcile(ctx context.Context, active []running, wanted []config.Watch) (next []running) {
	missing := slices.Clone(wanted)
	for _, r := range active {
		if i := slices.IndexFunc(missing, func(w config.Watch) bool { return reflect.DeepEqual(w, r.watch) }); i >= 0 {
			missing, next = slices.Delete(missing, i, i+1), append(next, r)
		} else {
			r.stop()
		}
	}
	for _, w := range missing {
		ctx, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		go func() {
			defer close(done)
			s.follow(ctx, w)
		}()
		next = append(next, running{watch: w, stop: func() {
			cancel()
			<-done
		}})
	}
	return next
}

func (s *Set) follow(ctx context.Context, w config.Watch) {
	log := s.log.With("watch", describe(w))
	quiet := telemetry.Quiet(log, time.Minute)
	query := New(s.client, w, s.log, func(result Result) {
		if output, err := handle(ctx, &w, result); err != nil && ctx.Err() == nil {
			quiet.Error("a watch's handler failed", "error", err, "output", output)
		} else {
			log.Debug("ran a watch's handler", "index", result.Index, "output", output)
		}
	})
	// First waits out the start in silence. An error that lasts is met again, and logged, by Follow.
	_ = query.First(ctx)
	// Follow gives up only on an unknown token. In a new cluster that token may yet be made.
	once := telemetry.Quiet(log, 0)
	backoff := retry.Backoff{Min: time.Second, Max: time.Minute}
	for query.Follow(ctx) != nil {
		once.Warn("a watch's token is unknown; create it, or change the watch and reload")
		if !backoff.Wait(ctx) {
			return
		}
	}
}
