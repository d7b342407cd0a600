package ui

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/internal/config"
)

func serve(ui config.UI, method, target string, headers ...string) *httptest.ResponseRecorder {
	cfg := &config.Config{Datacenter: "dc1", UI: ui}
	cfg.HTTP.ResponseHeaders = map[string]string{"X-Team": "mesh"}
	api := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	request, recorder := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	Before(api, cfg).ServeHTTP(recorder, request)
	return recorder
}

var usual = config.UI{Enabled: true, ContentPath: "/ui/"}

func TestPaths(t *testing.T) {
	deep, off := config.UI{Enabled: true, ContentPath: "/a/b/"}, config.UI{ContentPath: "/ui/"}
	for _, c := range []struct {
		ui             config.UI
		request        string
		status         int
		location, body string
	}{
		{usual, "GET /ui/", 200, "", "<title>Legate"},
		{usual, "GET /", 301, "./ui/", ""},
		{usual, "GET /ui", 301, "./ui/", ""},
		{usual, "GET /ui/app/settings.js", 200, "", `"Root":"./../"`},
		{usual, "GET /ui/dc1/services/web", 301, "./../../#/services/web", ""},
		{usual, "GET /ui/dc1/kv/a%2Fb%0D%0A", 301, "./../../#/kv/a/b%0D%0A", ""},
		{usual, "GET /ui/dc1", 301, "./", ""},
		{usual, "GET /ui/app", 404, "", ""},
		{usual, "GET /ui/../ui.go", 404, "", ""},
		{usual, "PUT /ui/", 405, "", ""},
		{usual, "GET /uix", 418, "", ""},
		{usual, "PUT /v1/kv/ui/", 418, "", ""},
		{deep, "GET /", 301, "./a/b/", ""},
		{deep, "GET /a/b", 301, "./b/", ""},
		{deep, "GET /a/b/app/settings.js", 200, "", `"Root":"./../../"`},
		{deep, "GET /ui/", 418, "", ""},
		{off, "GET /", 200, "", "ui_config.enabled"},
		{off, "GET /ui/", 404, "", "ui_config.enabled"},
		{off, "GET /ui/app/main.js", 404, "", "ui_config.enabled"},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		got := serve(c.ui, method, target)
		if location := got.Header().Get("Location"); got.Code != c.status || location != c.location || !strings.Contains(got.Body.String(), c.body) {
			t.Errorf("%+v, %s: %d to %q with %.80q; want %d to %q with %q", c.ui, c.request, got.Code, location, got.Body, c.status, c.location, c.body)
		}
	}
}

func TestAFileIsGuardedCompressedAndRevalidated(t *testing.T) {
	const target = "/ui/app/main.js"
	plain := serve(usual, "GET", target)
	for name, want := range map[string]string{"Content-Security-Policy": "default-src 'none'", "X-Content-Type-Options": "nosniff", "X-Team": "mesh"} {
		if got := plain.Header().Get(name); !strings.Contains(got, want) {
			t.Errorf("%s is %q, without %q", name, got, want)
		}
	}
	unpacker, err := gzip.NewReader(serve(usual, "GET", target, "Accept-Encoding", "gzip, br").Body)
	if err != nil {
		t.Fatal(err)
	}
	if unpacked, err := io.ReadAll(unpacker); err != nil || string(unpacked) != plain.Body.String() {
		t.Errorf("the compressed file differs (error: %v)", err)
	}
	if got := serve(usual, "GET", target, "If-None-Match", plain.Header().Get("ETag")); got.Code != http.StatusNotModified {
		t.Errorf("a request with the file's ETag got %d", got.Code)
	}
}

// No compiler sees the modules, and a browser gives a blank page for one bad import.
func TestEveryReferenceIsToAnEmbeddedFile(t *testing.T) {
	references := map[string]*regexp.Regexp{
		".js":   regexp.MustCompile(`(?m)(?:^import\b[^;]*?|^export ?\{[^}]*\} ?)from ?['"]([^'"]+)`),
		".html": regexp.MustCompile(`(?:src|href)="([^"]+)`),
		".css":  regexp.MustCompile(`(?:url\(|@import )['"]?([^'")]+)`),
	}
	used := map[string]bool{"": true, "index.html": true, "lib/LICENSES.txt": true}
	for name, f := range files() {
		if f.contentType == "" {
			t.Errorf("%s has no content type", name)
		}
		if pattern := references[path.Ext(name)]; pattern != nil {
			for _, match := range pattern.FindAllSubmatch(f.content, -1) {
				target := path.Join(path.Dir(name), string(match[1]))
				if used[target] = true; files()[target] == nil && target != settingsName {
					t.Errorf("%s refers to %s, which is not embedded", name, match[1])
				}
			}
		}
	}
	for name := range files() {
		if !used[name] {
			t.Errorf("nothing refers to %s", name)
		}
	}
}
