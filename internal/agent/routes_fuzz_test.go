package agent

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
)

// unfuzzed are the paths on which a good request dials out, stops the agent or takes the test's rights away.
var unfuzzed = []string{
	"/v1/agent/service/register", "/v1/agent/check/register", "/v1/agent/join/", "/v1/agent/leave", "/v1/agent/force-leave/",
	"/v1/agent/reload", "/v1/agent/token/", "/v1/acl/", "/v1/link", "/v1/forward", "/v1/operator/raft/", "/debug/",
}

// expected500s are the refusals that Consul's clients know as a 500.
var expected500s = []string{
	"No path to datacenter", "invalid session", "Invalid Session TTL", "Missing node registration", "Missing check",
	"is in critical state", "duplicate intention",
}

// FuzzRoutes holds that no request makes a route panic, hang or blame the agent.
func FuzzRoutes(f *testing.F) {
	a := startSecuredAgent(f)
	for _, route := range a.routes {
		sample := accessSamples[route.Method+" "+route.Path]
		rest, query, _ := strings.Cut(strings.NewReplacer(a.ids...).Replace(sample.rest), "?")
		path := route.Path
		if strings.HasSuffix(path, "/") {
			f.Add(route.Method, path+"\x00//../\xff", query, sample.body)
			path += cmp.Or(rest, marker)
		}
		f.Add(route.Method, path, query, sample.body)
		f.Add(route.Method, path, query+"&filter=a[&index=1&wait=1ns&cas=-1&near=%00&node-meta=:", "null")
		f.Add(route.Method, path, query, `[{"KV":null,"Node":{}},null]`)
		f.Add(route.Method, path, query, `{"Kind":"mesh","Name":"\u0000","Service":null,"Checks":[null],"Config":{"":[]}}`)
	}
	f.Fuzz(func(t *testing.T, method, path, query, body string) {
		if slices.ContainsFunc(unfuzzed, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
			return
		}
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond) // for blocking reads and streams
		defer cancel()
		request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", strings.NewReader(body))
		request.Method, request.URL = method, &url.URL{Path: path, RawQuery: query}
		request.Header.Set("X-Consul-Token", "root")
		recorder := httptest.NewRecorder()
		a.handler.ServeHTTP(recorder, request)
		answer := recorder.Body.String()
		isExpected := slices.ContainsFunc(expected500s, func(words string) bool { return strings.Contains(answer, words) })
		if recorder.Code == http.StatusInternalServerError && !isExpected && ctx.Err() == nil {
			t.Errorf("%s %q?%s with %q gave 500: %s", method, path, query, body, answer)
		}
	})
}
