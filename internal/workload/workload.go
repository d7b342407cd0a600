// Package workload is `legate run`: it hands commands an identity, a
// registration and a sidecar for as long as they run, and takes them away again.
// Tokens and registrations are leased, so they go even if this process is killed.
package workload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/child"
)

const (
	// setupTimeout outlasts the time for which an agent holds a request through an election.
	setupTimeout = 15 * time.Second
	// cleanupTimeout may be short: what is not removed goes with its lease.
	cleanupTimeout = 5 * time.Second
)

// Options are what both forms of `legate run` need.
type Options struct {
	// Agent is how the caller reaches the agent, and Address that as it was written.
	Agent   *api.Config
	Address string
	// ShareTLS gives a command with an identity the TLS settings of Agent.
	ShareTLS bool

	Environ        []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Log            *slog.Logger
	// Signals are those that this process gets.
	Signals <-chan os.Signal
}

// A runner is one run's connection to the agent.
type runner struct {
	Options
	client *api.Client // with the caller's token
	// abort ends the run from the background, with the reason.
	abort          context.CancelCauseFunc
	warnOfOpenMesh sync.Once
}

// newRunner also returns a context that ends when the run is aborted. The caller must abort it in the end.
func newRunner(ctx context.Context, o Options) (*runner, context.Context, error) {
	r := &runner{Options: o}
	var err error
	if r.client, err = r.clientWith(o.Agent.Token); err != nil {
		return nil, nil, err
	}
	ctx, r.abort = context.WithCancelCause(ctx)
	return r, ctx, nil
}

func (r *runner) clientWith(token string) (*api.Client, error) {
	config := *r.Agent
	config.Token = token
	return api.NewClient(&config)
}

// put calls one of the routes that consul/api has no method for.
func (r *runner) put(ctx context.Context, path string, in, out any) error {
	_, err := r.client.Raw().Write(path, in, out, new(api.WriteOptions).WithContext(ctx))
	return err
}

// explainMissingRoute is for a route that any Legate agent has.
func explainMissingRoute(err error) error {
	if status := apiclient.Status(err); status == http.StatusNotFound || status == http.StatusMethodNotAllowed {
		return fmt.Errorf("the agent has no leases, so it is not Legate's: %w", err)
	}
	return err
}

// uninterrupted is for a request that makes something. Cut short, it would leave that behind unknown.
func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), setupTimeout)
}

// prepare runs step, and cancels it at a signal to stop. It returns that signal, or 0.
func (r *runner) prepare(ctx context.Context, step func(context.Context) error) (syscall.Signal, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- step(ctx) }()
	for {
		select {
		case err := <-done:
			if errors.Is(err, context.Canceled) && ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			return 0, err
		case received := <-r.Signals:
			if signal := received.(syscall.Signal); child.AsksToStop(signal) {
				cancel()
				<-done
				return signal, nil
			}
		}
	}
}

// inBackground runs work until the returned function is called, which waits for it.
func inBackground(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
