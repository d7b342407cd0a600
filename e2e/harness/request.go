package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
)

// httpClient follows no redirect and uses no proxy, so a test sees what the agent sent.
var httpClient = &http.Client{
	Transport:     &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: 10 * time.Second},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Timeout:       2 * Patience,
}

// API returns Consul's own client for the agent, with the agent's Token.
func (a *Agent) API() *api.Client {
	a.t.Helper()
	return a.APIAs(a.Token)
}

// APIAs is API with another token.
func (a *Agent) APIAs(token string) *api.Client {
	a.t.Helper()
	client, err := api.NewClient(&api.Config{Address: a.HTTPAddr(), Scheme: "http", Token: token, HttpClient: httpClient})
	Check(a.t, err)
	return client
}

// A Response is a whole HTTP answer.
type Response struct {
	Status int
	Header http.Header
	Body   string

	t       testing.TB
	request string
}

// Do sends a request with the agent's Token, and fails the test if no answer
// comes. path starts with "/v1/" and is sent as it is written. Each header is
// "Name: value"; "X-Consul-Token: " sends no token.
func (a *Agent) Do(method, path, body string, headers ...string) Response {
	a.t.Helper()
	response, err := a.Try(a.t.Context(), method, path, body, headers...)
	Check(a.t, err)
	return response
}

// Get is Do for a GET.
func (a *Agent) Get(path string, headers ...string) Response {
	a.t.Helper()
	return a.Do(http.MethodGet, path, "", headers...)
}

// Put is Do for a PUT.
func (a *Agent) Put(path, body string, headers ...string) Response {
	a.t.Helper()
	return a.Do(http.MethodPut, path, body, headers...)
}

// Try is Do that returns its error, for another goroutine or an agent that may be down.
func (a *Agent) Try(ctx context.Context, method, path, body string, headers ...string) (Response, error) {
	if a.Token != "" {
		headers = append([]string{"X-Consul-Token: " + a.Token}, headers...)
	}
	return Site{t: a.t, address: a.HTTPAddr()}.Try(ctx, method, path, body, headers...)
}

// Want requires the status, and each of the texts somewhere in the body.
func (r Response) Want(status int, texts ...string) Response {
	r.t.Helper()
	Check(r.t, r.Is(status, texts...))
	return r
}

// Is is Want that returns its complaint, for Eventually.
func (r Response) Is(status int, texts ...string) error {
	if r.Status != status {
		return fmt.Errorf("%.200s: status %d, want %d: %.2000s", r.request, r.Status, status, r.Body)
	}
	for _, text := range texts {
		if !strings.Contains(r.Body, text) {
			return fmt.Errorf("%.200s: the answer lacks %q: %.2000s", r.request, text, r.Body)
		}
	}
	return nil
}

// Index returns X-Consul-Index, which must be there.
func (r Response) Index() uint64 {
	r.t.Helper()
	index, err := strconv.ParseUint(r.Header.Get("X-Consul-Index"), 10, 64)
	if err != nil {
		r.t.Fatalf("%s: X-Consul-Index: %v", r.request, err)
	}
	return index
}

// Decode requires status 200, and returns the body as a T.
func Decode[T any](r Response) T {
	r.t.Helper()
	var value T
	if err := json.Unmarshal([]byte(r.Want(http.StatusOK).Body), &value); err != nil {
		r.t.Fatalf("%s: %v: %.2000s", r.request, err, r.Body)
	}
	return value
}

// LeaderAddr returns the RaftAddr of the server that the agent takes for the
// leader, or "". It does not wait long for an agent that is paused.
func (a *Agent) LeaderAddr() (string, error) {
	ctx, cancel := context.WithTimeout(a.t.Context(), 2*time.Second)
	defer cancel()
	response, err := a.Try(ctx, http.MethodGet, "/v1/status/leader", "")
	if err == nil {
		err = response.Is(http.StatusOK)
	}
	return strings.Trim(response.Body, "\"\n"), err
}

// Goroutines returns how many the agent runs. It needs enable_debug, which -dev sets.
func (a *Agent) Goroutines() int {
	a.t.Helper()
	var count int
	profile := a.Get("/debug/pprof/goroutine?debug=1").Want(http.StatusOK).Body
	if _, err := fmt.Sscanf(profile, "goroutine profile: total %d", &count); err != nil {
		a.t.Fatalf("reading the goroutine profile: %v", err)
	}
	return count
}
