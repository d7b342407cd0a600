package agent

import (
	"context"
	"net/http"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/diagnose"
	"github.com/legate-mesh/legate/internal/httpapi"
	"github.com/legate-mesh/legate/internal/listen"
)

// wireExplain lets explanations read this agent's own API, so each read is authorized as any other.
func (w *wiring) wireExplain(context.Context) error {
	cfg, pipe := w.Config, listen.NewPipe()
	w.httpListeners = append(w.httpListeners, pipe)
	client := &http.Client{Transport: &http.Transport{DialContext: pipe.DialContext, DisableKeepAlives: true, DisableCompression: true}}
	w.addRoutes(httpapi.ExplainRoutes(func(ctx context.Context, token, source, destination string) diagnose.Explanation {
		return diagnose.Explain(ctx, diagnose.Vantage{
			API:  &api.Config{Scheme: "http", Address: "agent", Token: token, HttpClient: client},
			Node: cfg.NodeName, Datacenter: cfg.Datacenter, DefaultAllow: cfg.IntentionsAllowByDefault(), IsEnvoy: w.envoys.Has,
		}, source, destination)
	}))
	return nil
}
