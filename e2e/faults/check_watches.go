//go:build linux

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
)

// A subject is something to change and to watch. Its answers carry a mark that names the change.
type subject struct{ read, write, body string }

var (
	watchedKey     = subject{"/v1/kv/watched?raw", "/v1/kv/watched", "mark:%s"}
	watchedService = subject{"/v1/health/service/watched?passing", "/v1/catalog/register", "{" + outsideNode + `,"Service":{"Service":"watched","Tags":["mark:%s"]}}`}

	mark = regexp.MustCompile(`mark:[\w.-]+`)
)

// watches checks that every blocking read ends up with the last change, and
// that its index never falls. The changes stop before the faults do, and no
// read times out, so nothing but the wake-up that is owed can bring the change.
type watches struct{ watchers []*watcher }

func (c *watches) start(r *round) {
	c.watchers = nil
	for i, s := range []subject{watchedKey, watchedService} {
		r.must(http.MethodPut, s.write, fmt.Sprintf(s.body, fmt.Sprint(r.number)))
		for _, a := range r.Agents() {
			c.add(r, &watcher{agent: a, subject: s})
			c.add(r, &watcher{agent: a, subject: s, mode: "&stale"})
		}
		for _, server := range r.Servers {
			r.repeat(&r.faulting, fmt.Sprint("change-", i, "-", server.Name), 900*time.Millisecond, func(ctx context.Context, name string, _ *rand.Rand) {
				// Whether it was applied is read from the leader in the end.
				_, _ = server.Try(ctx, http.MethodPut, s.write, fmt.Sprintf(s.body, name))
			})
		}
	}
}

func (c *watches) add(r *round, w *watcher) {
	c.watchers = append(c.watchers, w)
	r.judging.running.Go(func() { w.follow(r.judging.ctx) })
}

// plant adds a watcher that has been given an index ahead of its answer, and so sleeps through a change.
func (c *watches) plant(r *round) {
	before := r.must(http.MethodGet, watchedKey.read, "")
	c.add(r, &watcher{agent: r.Clients[0], subject: watchedKey, index: before.Index() + 1e6, seen: mark.FindString(before.Body)})
	r.must(http.MethodPut, watchedKey.write, fmt.Sprintf(watchedKey.body, "planted"))
}

func (c *watches) verify(r *round) (int, error) {
	err := r.eventually(func() error {
		last := map[subject]string{}
		for _, s := range []subject{watchedKey, watchedService} {
			response, err := r.ask(r.Servers[0], http.MethodGet, s.read+"&consistent", "", "mark:")
			if err != nil {
				return err
			}
			last[s] = mark.FindString(response.Body)
		}
		for _, w := range c.watchers {
			if err := w.has(last[w.subject]); err != nil {
				return fmt.Errorf("the watch of %s%s on %s %w", w.read, w.mode, w.agent.Name, err)
			}
		}
		return nil
	})
	return len(c.watchers), err
}

// A watcher is a blocking read in a loop, as Consul's clients make one.
type watcher struct {
	subject
	agent *harness.Agent
	mode  string

	mu    sync.Mutex
	index uint64
	seen  string
	fell  error
}

func (w *watcher) follow(ctx context.Context) {
	for ctx.Err() == nil {
		response, err := w.agent.Try(ctx, http.MethodGet, fmt.Sprint(w.read, w.mode, "&wait=10m&index=", w.index), "")
		index, noIndex := strconv.ParseUint(response.Header.Get("X-Consul-Index"), 10, 64)
		if err != nil || noIndex != nil || response.Status != http.StatusOK && response.Status != http.StatusNotFound {
			sleep(ctx, 200*time.Millisecond)
			continue
		}
		w.mu.Lock()
		if index < w.index {
			w.fell = fmt.Errorf("saw its index fall from %d to %d at %s", w.index, index, time.Now().Format("15:04:05.000"))
		}
		w.index, w.seen = index, mark.FindString(response.Body)
		w.mu.Unlock()
	}
}

func (w *watcher) has(last string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fell == nil && w.seen != last {
		return fmt.Errorf("missed the last change: it has %q at index %d, and the leader has %q", w.seen, w.index, last)
	}
	return w.fell
}
