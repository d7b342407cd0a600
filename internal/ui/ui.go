// Package ui serves the web interface: plain ES modules, embedded in the binary,
// that reach the cluster through its public API. Every URL that it gives out is
// relative, so it also works behind an ingress that strips a prefix.
package ui

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/model"
)

// contentPolicy allows only the agent's own files and API. With Trusted Types
// required and no policy allowed, no string can become markup or script.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

const offNotice = "Legate agent: the web UI is off. Start the agent with -ui, or set ui_config.enabled = true."

// settings is what the page knows before anyone has logged in.
type settings struct {
	Root       string // the way from the page to the parent of /v1/
	Datacenter string
	Version    string
	ACLs       bool
	// DefaultAllow decides a call to which no intention applies.
	DefaultAllow bool
}

type handler struct {
	api      http.Handler
	config   *config.Config
	base     string // the content path without its last slash
	settings *file
}

// Before returns a handler that serves "/" and the content path, and leaves all else to api.
func Before(api http.Handler, cfg *config.Config) http.Handler {
	base := strings.TrimSuffix(cfg.UI.ContentPath, "/")
	encoded, _ := json.Marshal(settings{ // strings and booleans cannot fail
		Root: climb(base), Datacenter: cfg.Datacenter, Version: model.Version,
		ACLs: cfg.ACL.Enabled, DefaultAllow: cfg.IntentionsAllowByDefault(),
	})
	return &handler{api: api, config: cfg, base: base, settings: newFile(settingsName, fmt.Appendf(nil, "export default %s;\n", encoded))}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	rest, inside := strings.CutPrefix(r.URL.Path, h.base)
	if inside = inside && (rest == "" || rest[0] == '/'); !inside && r.URL.Path != "/" {
		h.api.ServeHTTP(w, r)
		return
	}
	h.setHeaders(w.Header())
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET,HEAD")
		http.Error(w, "method not allowed: use GET", http.StatusMethodNotAllowed)
	case !h.config.UI.Enabled && inside:
		http.Error(w, offNotice, http.StatusNotFound)
	case !h.config.UI.Enabled:
		fmt.Fprintln(w, offNotice) // a 200, since load balancers probe "/"
	case !inside:
		redirect(w, "."+h.base+"/")
	case rest == "":
		redirect(w, "./"+path.Base(h.base)+"/")
	default:
		h.serveContent(w, r, rest[1:])
	}
}

func (h *handler) setHeaders(header http.Header) {
	for name, value := range h.config.HTTP.ResponseHeaders {
		header.Set(name, value)
	}
	header.Add("Content-Security-Policy", contentPolicy) // a browser enforces the operator's too
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
}

func (h *handler) serveContent(w http.ResponseWriter, r *http.Request, name string) {
	switch found := files()[name]; {
	case name == settingsName:
		h.settings.serve(w, r)
	case found != nil:
		found.serve(w, r)
	case strings.HasPrefix(name+"/", h.config.Datacenter+"/"):
		// A bookmark from Consul's UI, such as dc1/services/web.
		page := url.URL{Fragment: strings.TrimPrefix(name, h.config.Datacenter)}
		redirect(w, climb(strings.TrimPrefix(r.URL.EscapedPath(), h.base+"/"))+page.String())
	default:
		http.NotFound(w, r)
	}
}

// climb returns the relative URL that goes up once for each slash in a path.
func climb(path string) string { return "./" + strings.Repeat("../", strings.Count(path, "/")) }

// redirect keeps target relative, which http.Redirect would not.
func redirect(w http.ResponseWriter, target string) {
	w.Header().Set("Location", target)
	w.WriteHeader(http.StatusMovedPermanently)
}
