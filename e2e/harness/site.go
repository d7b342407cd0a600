package harness

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// A Site is the plain HTTP port of any program.
type Site struct {
	t       testing.TB
	address string
	headers []string
}

// NewSite returns the site at "host:port". Every request to it has these headers.
func NewSite(t testing.TB, address string, headers ...string) Site {
	return Site{t: t, address: address, headers: headers}
}

// Do sends a request. If no answer comes, the Response has status 0 and the
// reason as its body, so Is can poll a program that is not yet up.
func (s Site) Do(method, path, body string, headers ...string) Response {
	response, err := s.Try(s.t.Context(), method, path, body, headers...)
	if err != nil {
		return Response{Body: err.Error(), t: s.t, request: method + " " + path}
	}
	return response
}

// Get is Do for a GET.
func (s Site) Get(path string, headers ...string) Response {
	return s.Do(http.MethodGet, path, "", headers...)
}

// Put is Do for a PUT.
func (s Site) Put(path, body string) Response { return s.Do(http.MethodPut, path, body) }

// Try is Do that returns its error.
func (s Site) Try(ctx context.Context, method, path, body string, headers ...string) (Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.address+path, strings.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	for _, header := range slices.Concat(s.headers, headers) {
		name, value, _ := strings.Cut(header, ":")
		request.Header.Set(name, strings.TrimSpace(value))
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	answer, err := httpClient.Do(request)
	if err != nil {
		return Response{}, err
	}
	defer func() { _ = answer.Body.Close() }()
	text, err := io.ReadAll(answer.Body)
	return Response{Status: answer.StatusCode, Header: answer.Header, Body: string(text), t: s.t, request: method + " " + path}, err
}
