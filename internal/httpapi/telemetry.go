package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// TelemetryRoutes returns the routes that show the log and the metrics of the named node.
func TelemetryRoutes(node string, logs *telemetry.Logs, metrics *telemetry.Reporter, tokens ops.Tokens) []Route {
	t := telemetryAPI{needs: acl.Agent.Read(node), logs: logs, metrics: metrics, prometheus: metrics.Prometheus(), tokens: tokens}
	return []Route{
		{Method: http.MethodGet, Path: "/v1/agent/monitor", Place: OnAgent, Access: Checked, Serve: t.monitor},
		{Method: http.MethodGet, Path: "/v1/agent/metrics", Place: OnAgent, Access: Checked, Serve: t.showMetrics},
		{Method: http.MethodGet, Path: "/v1/agent/metrics/stream", Place: OnAgent, Access: Checked, Serve: t.streamMetrics},
	}
}

type telemetryAPI struct {
	needs      acl.Permission
	logs       *telemetry.Logs
	metrics    *telemetry.Reporter
	prometheus http.Handler
	tokens     ops.Tokens
}

func (t telemetryAPI) showMetrics(r *Request) error {
	if err := r.Caller.Rights.Require(t.needs); err != nil {
		return err
	}
	format, accept := r.Query.Get("format"), r.HTTP.Header.Get("Accept")
	// Prometheus is known by what it accepts, so a scrape needs no parameter.
	if format == "prometheus" || format == "" && (strings.Contains(accept, "application/openmetrics-text") || strings.Contains(accept, "version=0.0.4")) {
		t.prometheus.ServeHTTP(r.Writer, r.HTTP)
		return nil
	}
	summary, _ := t.metrics.Summary()
	return r.JSON(summary)
}

func (t telemetryAPI) streamMetrics(r *Request) error {
	return t.stream(r, jsonType, func(ctx context.Context) ([]byte, error) {
		_, rolled := t.metrics.Summary()
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-rolled:
		}
		summary, _ := t.metrics.Summary()
		line, err := json.Marshal(summary)
		return append(line, '\n'), err
	})
}

func (t telemetryAPI) monitor(r *Request) error {
	if err := r.Caller.Rights.Require(t.needs); err != nil {
		return err
	}
	name := cmp.Or(r.Query.Get("loglevel"), "info")
	level, err := telemetry.ParseLevel(name)
	if err != nil {
		return model.Invalid("Unknown log level: %w", err)
	}
	asJSON, err := r.Bool("logjson")
	if err != nil {
		return err
	}
	monitor := t.logs.Monitor(level, asJSON)
	defer monitor.Close()
	return t.stream(r, textType, monitor.Next)
}

// stream sends the headers at once, and then what next returns, until the
// caller goes or its token loses the right.
func (t telemetryAPI) stream(r *Request, contentType string, next func(context.Context) ([]byte, error)) error {
	if err := r.Caller.Rights.Require(t.needs); err != nil {
		return err
	}
	token, err := t.tokens.Follow(r.Context(), r.Caller.Token)
	if err != nil {
		return err
	}
	defer token.Release()
	ctx, stop := whileAllowed(r.Context(), token, t.needs)
	defer stop()

	r.Writer.Header().Set("Content-Type", contentType)
	r.Writer.Header().Set("X-Content-Type-Options", "nosniff")
	r.Writer.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the lines back
	r.WriteHeader(http.StatusOK)
	for control := http.NewResponseController(r.Writer); control.Flush() == nil; {
		chunk, err := next(ctx)
		if err != nil {
			break
		}
		_, _ = r.Writer.Write(chunk) // the flush reports a caller that has gone
	}
	return nil
}

// whileAllowed returns a context that ends when token no longer has permission.
func whileAllowed(ctx context.Context, token ops.TokenFeed, permission acl.Permission) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		for {
			grant, changed, err := token.Current()
			if err != nil || !grant.Rights.Allows(permission) {
				return
			}
			select {
			case <-ctx.Done():
				return
			case <-changed:
			}
		}
	}()
	return ctx, func() {
		cancel()
		<-done
	}
}
