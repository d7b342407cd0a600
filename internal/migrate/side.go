package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/apiclient"
)

// side is one of the two clusters.
type side struct {
	name   string
	config *api.Config
}

const requestTimeout = 5 * time.Minute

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
func get[T any](ctx context.Context, s side, path, query string) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, _, err := apiclient.Get[T](ctx, s.config, path, query)
	if apiclient.Status(err) == http.StatusNotFound {
		return result, nil
	}
	return result, s.classify(err)
}

// send writes value to path.
func send[T any](ctx context.Context, s side, method, path, query string, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return cannot("%v", err)
	}
	return s.write(ctx, method, path, query, body)
}

func (s side) remove(ctx context.Context, path string) error {
	return s.write(ctx, http.MethodDelete, path, "", nil)
}

func (s side) write(ctx context.Context, method, path, query string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := apiclient.Do(ctx, s.config, method, path, query, body)
	if err != nil {
		return s.classify(err)
	}
	defer func() { _ = response.Body.Close() }()
	if err = apiclient.Failure(response); err == nil {
		_, err = io.Copy(io.Discard, response.Body) // so that the connection is used again
	}
	return s.classify(err)
}

// classify makes err a refusal, unless it is a sign of an outage.
func (s side) classify(err error) error {
	if err == nil {
		return nil
	}
	answer, answered := errors.AsType[api.StatusError](err)
	outage := slices.ContainsFunc([]string{"No cluster leader", "No known Consul servers", "may have been applied"}, func(words string) bool {
		return strings.Contains(answer.Body, words)
	})
	if !answered || outage || answer.Code > http.StatusInternalServerError {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return &refusal{status: answer.Code, text: fmt.Sprintf("%s answered %d: %.2000s", s.name, answer.Code, answer.Body)}
}
