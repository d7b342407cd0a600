package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/retry"
)

const (
	// The servers end a session at twice its TTL, so a holder that gives up at one TTL has stopped by then.
	lockSessionTTL = 15 * time.Second
	// lockCallTimeout keeps a frozen agent from holding the command line for ever.
	lockCallTimeout = 10 * time.Second
)

// lockTerms say which lock to take, and how.
type lockTerms struct {
	prefix, name   string
	limit          int
	timeout        time.Duration
	monitorRetries int
}

func (t lockTerms) key() string { return path.Join(t.prefix, api.DefaultSemaphoreKey) }

func (t lockTerms) String() string {
	if t.limit > 1 {
		return fmt.Sprintf("semaphore (limit %d) at prefix: %s", t.limit, t.prefix)
	}
	return "lock at path: " + t.key()
}

// locker is what consul/api's Lock and Semaphore have in common.
type locker struct {
	acquire          func(stop <-chan struct{}) (lost <-chan struct{}, err error)
	release, destroy func() error
}

func (t lockTerms) locker(client *api.Client, session string) (locker, error) {
	if t.limit > 1 {
		s, err := client.SemaphoreOpts(&api.SemaphoreOptions{
			Prefix: t.prefix, Limit: t.limit, Session: session, MonitorRetries: t.monitorRetries, MonitorRetryTime: time.Second,
			SemaphoreTryOnce: t.timeout > 0, SemaphoreWaitTime: t.timeout,
		})
		return locker{s.Acquire, s.Release, s.Destroy}, err
	}
	l, err := client.LockOpts(&api.LockOptions{
		Key: t.key(), Session: session, MonitorRetries: t.monitorRetries, MonitorRetryTime: time.Second,
		LockTryOnce: t.timeout > 0, LockWaitTime: t.timeout,
	})
	return locker{l.Lock, l.Unlock, l.Destroy}, err
}

// A heldLock keeps its session itself. consul/api's renewal has no timeout and
// tells nobody when it fails, so behind a frozen agent the lock would pass to
// another holder unnoticed.
type heldLock struct {
	locker
	sessions *api.Session
	session  string

	holding    context.Context // ends when the lock is lost or released
	endHolding context.CancelFunc
	endCalls   context.CancelFunc // ends the locker's requests
	running    sync.WaitGroup
}

// acquireLock waits for the lock until ctx ends or the terms' timeout passes.
func acquireLock(ctx context.Context, config api.Config, terms lockTerms) (*heldLock, error) {
	plain, err := api.NewClient(&config)
	if err != nil {
		return nil, err
	}
	h := &heldLock{sessions: plain.Session()}
	entry := &api.SessionEntry{Name: terms.name, TTL: lockSessionTTL.String()}
	if terms.limit > 1 {
		entry.Behavior = api.SessionBehaviorDelete // takes the contender's own key with it
	}
	// Not cut short by a signal: a session whose ID never arrives could not be destroyed.
	creating, cancel := context.WithTimeout(context.WithoutCancel(ctx), lockCallTimeout)
	defer cancel()
	if h.session, _, err = h.sessions.Create(entry, (&api.WriteOptions{}).WithContext(creating)); err != nil {
		return nil, Failf(1, "Lock acquisition failed: failed to create session: %v", err)
	}
	h.holding, h.endHolding = context.WithCancel(context.WithoutCancel(ctx))
	h.running.Go(h.renew)

	var calls context.Context
	calls, h.endCalls = context.WithCancel(context.WithoutCancel(ctx))
	config.HttpClient = &http.Client{Transport: withContext{next: config.HttpClient.Transport, ctx: calls}}
	keepCalls := context.AfterFunc(ctx, h.endCalls)
	lost, err := h.wait(config, terms, calls.Done())
	if interrupted := !keepCalls(); interrupted || err == nil && lost == nil {
		return nil, errors.Join(Failf(1, "Shutdown triggered or timeout during lock acquisition"), h.endSession())
	}
	if err != nil {
		return nil, errors.Join(Failf(1, "Lock acquisition failed: %v", err), h.endSession())
	}
	h.running.Go(func() {
		defer h.endHolding()
		select {
		case <-lost:
		case <-h.holding.Done():
		}
	})
	return h, nil
}

func (h *heldLock) wait(config api.Config, terms lockTerms, stop <-chan struct{}) (lost <-chan struct{}, err error) {
	client, err := api.NewClient(&config)
	if err != nil {
		return nil, err
	}
	if h.locker, err = terms.locker(client, h.session); err != nil {
		return nil, err
	}
	if terms.timeout > 0 {
		// consul/api sleeps through a lock-delay in steps of 5 s, whatever its own timeout.
		defer time.AfterFunc(terms.timeout+time.Second, h.endCalls).Stop()
	}
	if lost, err = h.acquire(stop); err == nil && h.holding.Err() != nil {
		return nil, errors.New("the session could not be renewed")
	}
	return lost, err
}

func (h *heldLock) renew() {
	defer h.endHolding()
	giveUp, pause := time.Now().Add(lockSessionTTL), lockSessionTTL/3
	for retry.Sleep(h.holding, pause) && time.Now().Before(giveUp) {
		sent := time.Now()
		ctx, cancel := context.WithDeadline(h.holding, giveUp)
		entry, _, err := h.sessions.Renew(h.session, (&api.WriteOptions{}).WithContext(ctx))
		cancel()
		switch {
		case err != nil:
			pause = time.Second
		case entry == nil:
			return
		default:
			giveUp, pause = sent.Add(lockSessionTTL), lockSessionTTL/3
		}
	}
}

// Lost is closed when the lock can no longer be counted on.
func (h *heldLock) Lost() <-chan struct{} { return h.holding.Done() }

// Release gives up the lock, and removes its key unless another holder has it.
func (h *heldLock) Release() error {
	if h.holding.Err() != nil {
		return h.endSession() // it is no longer ours to release
	}
	defer time.AfterFunc(lockCallTimeout, h.endCalls).Stop()
	err := h.release()
	if err == nil {
		err = h.destroy()
	}
	if errors.Is(err, api.ErrLockInUse) || errors.Is(err, api.ErrSemaphoreInUse) {
		err = nil
	}
	return errors.Join(err, h.endSession())
}

func (h *heldLock) endSession() error {
	h.endHolding()
	h.endCalls()
	h.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), lockCallTimeout)
	defer cancel()
	_, err := h.sessions.Destroy(h.session, (&api.WriteOptions{}).WithContext(ctx))
	return err
}

// withContext gives a context to the requests of calls that take none.
type withContext struct {
	next http.RoundTripper
	ctx  context.Context
}

func (w withContext) RoundTrip(request *http.Request) (*http.Response, error) {
	return w.next.RoundTrip(request.WithContext(w.ctx))
}
