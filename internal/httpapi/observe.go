package httpapi

import (
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/telemetry"
)

var (
	requestTime = telemetry.NewTimers("api.http", "Time to answer a request to this agent's API, blocking queries aside.", "method", "path")
	responses   = telemetry.NewCounters("api.responses", "Answers of this agent's API, by the class of their status.", "status")
)

// Observe returns the observer that measures requests and logs them: each at
// the debug level, and those that fail unexpectedly as errors.
func Observe(log *slog.Logger) func(*Request, Result) {
	o := &observer{log: log, failures: telemetry.NewLimiter(time.Minute)}
	for class := range o.byClass {
		o.byClass[class] = responses.With(string(rune('1'+class)) + "xx")
	}
	return o.observe
}

type observer struct {
	log      *slog.Logger
	failures *telemetry.Limiter // by route
	byClass  [5]*telemetry.Counter
	timers   sync.Map // *Route to *telemetry.Timer
}

func (o *observer) observe(r *Request, result Result) {
	ctx := r.Context()
	abandoned := ctx.Err() != nil
	// A relayed request is counted once, by the agent at which it entered.
	if !r.Linked && !abandoned {
		o.byClass[min(max(result.Status/100, 1), len(o.byClass))-1].Inc()
		if r.Index == 0 && !r.Query.Has("hash") && !opensTunnel(r.Route) {
			o.timer(r.Route).Observe(result.Took)
		}
	}
	// A transaction that rolled back is its caller's affair. The query is never logged: it may hold a token.
	method, path := r.HTTP.Method, r.HTTP.URL.Path
	if result.Err != nil && result.Status != http.StatusConflict && !abandoned && model.KindOf(result.Err) == model.KindInternal && o.failures.Allow(method+r.Route.Path) {
		o.log.Error("Request error", "method", method, "url", path, "from", r.Source(), "error", result.Err)
	}
	if o.log.Enabled(ctx, slog.LevelDebug) {
		o.log.Debug("Request finished", "method", method, "url", path, "status", result.Status, "from", r.Source(), "latency", result.Took)
	}
}

// timer labels a route as Consul does: "/v1/kv/" is "v1_kv_".
func (o *observer) timer(route *Route) *telemetry.Timer {
	timer, ok := o.timers.Load(route)
	if !ok {
		timer = requestTime.With(route.Method, strings.ReplaceAll(strings.TrimPrefix(route.Path, "/"), "/", "_"))
		o.timers.Store(route, timer)
	}
	return timer.(*telemetry.Timer)
}
