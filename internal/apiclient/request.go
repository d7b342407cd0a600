package apiclient

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/hashicorp/consul/api"
)

// These requests use just what config holds. A consul/api client would add
// credentials from the environment, and follow a redirect with them.

// BaseURL returns the URL under which config's API is served.
func BaseURL(config *api.Config) *url.URL {
	return &url.URL{Scheme: config.Scheme, Host: config.Address, Path: config.PathPrefix}
}

// Do sends one request. The caller must close the response's body.
func Do(ctx context.Context, config *api.Config, method, path, query string, body []byte) (*http.Response, error) {
	target := BaseURL(config)
	target.Path, target.RawQuery = target.Path+path, query
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if config.Token != "" {
		request.Header.Set("X-Consul-Token", config.Token)
	}
	if auth := config.HttpAuth; auth != nil {
		request.SetBasicAuth(auth.Username, auth.Password)
	}
	return config.HttpClient.Transport.RoundTrip(request)
}

// maxErrorBytes bounds what is kept of an error's text.
const maxErrorBytes = 64 << 10

// Failure returns the error that a response stands for, which Status understands, or nil for a 200.
func Failure(response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	return api.StatusError{Code: response.StatusCode, Body: strings.TrimSpace(string(text))}
}

// Get reads a JSON answer, and returns it with its headers.
func Get[T any](ctx context.Context, config *api.Config, path, query string) (result T, header http.Header, err error) {
	response, err := Do(ctx, config, http.MethodGet, path, query, nil)
	if err != nil {
		return result, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if err := Failure(response); err != nil {
		return result, response.Header, err
	}
	if err := json.NewDecoder(response.Body).Decode(&result); err != nil {
		return result, response.Header, fmt.Errorf("reading the answer to %s: %w", path, err)
	}
	return result, response.Header, nil
}
