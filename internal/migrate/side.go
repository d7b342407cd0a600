package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
)

// side is one of the two clusters. It makes its own requests: consul/api would
// give the source the destination's credentials from the environment, and its
// types drop what only an older Consul has.
type side struct {
	name   string
	config *api.Config
}

const (
	requestTimeout = 5 * time.Minute
	maxReasonBytes = 4 << 10
)

// refusal is a cluster's answer that one request will not do. Other errors cut the import off.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

// cannot returns the reason why an object is not copied.
func cannot(format string, args ...any) error { return &refusal{text: fmt.Sprintf(format, args...)} }

func isRefusal(err error) bool { return statusOf(err) >= 0 }

// statusOf returns the HTTP status of a refusal, or -1 for any other error.
func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return -1
}

func reasonOf(err error) string { return strings.Join(strings.Fields(err.Error()), " ") }

func connect(ctx context.Context, name string, config *api.Config) (side, error) {
	s := side{name: name, config: config}
	leader, err := get[string](ctx, s, "/v1/status/leader", "")
	switch {
	case err != nil:
		return s, fmt.Errorf("asking %s for its leader: %w", name, err)
	case leader == "":
		return s, fmt.Errorf("%s has no leader: bring up a majority of its servers", name)
	}
	return s, nil
}

// get reads path. A 404 is the zero T.
func get[T any](ctx context.Context, s side, path, query string) (result T, err error) {
	err = s.do(ctx, http.MethodGet, path, query, nil, func(body io.Reader) error { return json.NewDecoder(body).Decode(&result) })
	if statusOf(err) == http.StatusNotFound {
		return result, nil
	}
	return result, err
}

// send writes value to path.
func send[T any](ctx context.Context, s side, method, path, query string, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return cannot("%v", err)
	}
	return s.do(ctx, method, path, query, body, nil)
}

func (s side) remove(ctx context.Context, path string) error {
	return s.do(ctx, http.MethodDelete, path, "", nil, nil)
}

func (s side) do(ctx context.Context, method, path, query string, body []byte, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	target := url.URL{Scheme: s.config.Scheme, Host: s.config.Address, Path: s.config.PathPrefix + path, RawQuery: query}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	if s.config.Token != "" {
		request.Header.Set("X-Consul-Token", s.config.Token)
	}
	if auth := s.config.HttpAuth; auth != nil {
		request.SetBasicAuth(auth.Username, auth.Password)
	}
	response, err := s.config.HttpClient.Transport.RoundTrip(request) // a redirect could take the token elsewhere
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return s.failure(response)
	}
	if read == nil {
		_, err = io.Copy(io.Discard, response.Body)
	} else {
		err = read(response.Body)
	}
	if err != nil {
		return fmt.Errorf("reading %s from %s: %w", path, s.name, err)
	}
	return nil
}

func (s side) failure(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxReasonBytes))
	text := fmt.Sprintf("%s answered %d: %s", s.name, response.StatusCode, body)
	for _, outage := range []string{"No cluster leader", "No known Consul servers", "the write may have been applied"} {
		if strings.Contains(text, outage) {
			return errors.New(text)
		}
	}
	if response.StatusCode > http.StatusInternalServerError { // from a proxy in between
		return errors.New(text)
	}
	return &refusal{status: response.StatusCode, text: text}
}
