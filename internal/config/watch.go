package config

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/legate-mesh/legate/internal/model"
)

// Watch is one entry of watches: a blocking query, and what to do with each result.
type Watch struct {
	Type        string   `key:"type"`
	Datacenter  string   `key:"datacenter"`
	Token       Secret   `key:"token"`
	Key         string   `key:"key"`
	Prefix      string   `key:"prefix"`
	Service     string   `key:"service"`
	ServiceID   string   `key:"service_id"`
	Tags        []string `key:"tag"`
	State       string   `key:"state"`
	Name        string   `key:"name"`
	Filter      string   `key:"filter"`
	PassingOnly bool     `key:"passingonly"`
	Stale       bool     `key:"stale"`

	HandlerType string      `key:"handler_type"` // "script" or "http"
	Args        []string    `key:"args"`
	Handler     string      `key:"handler"` // a shell command, instead of Args
	HTTP        HTTPHandler `key:"http_handler_config"`
}

// HTTPHandler is where a watch sends its results.
type HTTPHandler struct {
	Path          string              `key:"path"` // a URL
	Method        string              `key:"method"`
	Header        map[string][]string `key:"header"`
	Timeout       time.Duration       `key:"timeout"`
	TLSSkipVerify bool                `key:"tls_skip_verify"`
}

// watchParameters lists, for each type of watch, the parameters that it takes.
// Those with a star are required.
var watchParameters = map[string][]string{
	"key":           {"key*"},
	"keyprefix":     {"prefix"},
	"services":      {"filter"},
	"nodes":         {"filter"},
	"service":       {"service*", "tag", "passingonly", "filter"},
	"checks":        {"service", "state", "filter"},
	"event":         {"name"},
	"connect_roots": {},
	"connect_leaf":  {"service*"},
	"agent_service": {"service_id*"},
}

// ValidateQuery checks what the watch asks for, but not its handler.
func (w *Watch) ValidateQuery() error {
	takes, known := watchParameters[w.Type]
	if !known {
		const types = "key, keyprefix, services, nodes, service, checks, event, connect_roots, connect_leaf or agent_service"
		if w.Type == "" {
			return model.Invalid("Watch type must be specified: one of %s", types)
		}
		return model.Invalid("Unsupported watch type %q: use %s", w.Type, types)
	}
	for _, parameter := range []struct {
		name string
		set  bool
	}{
		{"key", w.Key != ""}, {"prefix", w.Prefix != ""}, {"service", w.Service != ""}, {"service_id", w.ServiceID != ""},
		{"tag", len(w.Tags) > 0}, {"state", w.State != ""}, {"name", w.Name != ""}, {"filter", w.Filter != ""}, {"passingonly", w.PassingOnly},
	} {
		required := slices.Contains(takes, parameter.name+"*")
		switch {
		case required && !parameter.set:
			return model.Invalid("Must specify a single %s to watch", parameter.name)
		case parameter.set && !required && !slices.Contains(takes, parameter.name):
			return model.Invalid("Invalid parameters: a watch of type %s takes no %s", w.Type, parameter.name)
		}
	}
	switch {
	case w.Service != "" && w.State != "":
		return model.Invalid("Cannot specify service and state")
	case !slices.Contains([]string{"", "any", "passing", "warning", "critical"}, w.State):
		return model.Invalid("state %q must be any, passing, warning or critical", w.State)
	}
	return nil
}

// validateHandler quotes neither the URL nor a header's value: both may hold a secret.
func (w *Watch) validateHandler() error {
	hasCommand := len(w.Args) > 0 || w.Handler != ""
	switch w.HandlerType {
	case "", "script":
		switch {
		case !hasCommand:
			return errors.New(`a watch needs a handler: set args, or handler_type = "http"`)
		case len(w.Args) > 0 && w.Handler != "":
			return errors.New("args and handler cannot both be set")
		case len(w.Args) > 0 && w.Args[0] == "":
			return errors.New("args[0] must name the program to run")
		}
		return nil
	case "http":
		if hasCommand {
			return errors.New(`args and handler cannot be set with handler_type = "http"`)
		}
		return w.HTTP.validate()
	}
	return fmt.Errorf("handler_type %q must be script or http", w.HandlerType)
}

func (h *HTTPHandler) validate() error {
	if u, err := url.Parse(h.Path); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("http_handler_config.path must be a URL that starts with http:// or https://")
	}
	if h.Method != "" && !httpguts.ValidHeaderFieldName(h.Method) {
		return fmt.Errorf("http_handler_config.method %q is not an HTTP method", h.Method)
	}
	for name, values := range h.Header {
		if err := validateHeader(name, strings.Join(values, ",")); err != nil {
			return fmt.Errorf("http_handler_config.header: %w", err)
		}
	}
	return nil
}

func validateHeader(name, value string) error {
	if !httpguts.ValidHeaderFieldName(name) {
		return fmt.Errorf("%q is not a header's name", name)
	}
	if !httpguts.ValidHeaderFieldValue(value) {
		return fmt.Errorf("the value of %q holds a control character", name)
	}
	return nil
}
