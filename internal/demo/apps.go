package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	greeting    = "hello from api"
	callTimeout = 5 * time.Second
	maxReply    = 1 << 10
)

// apiApp is the service that is called. It knows nothing of the mesh.
func apiApp() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, greeting) })
	// A reply that never ends, so that there is an open connection to cut.
	mux.HandleFunc("GET /stream", func(w http.ResponseWriter, r *http.Request) {
		for {
			_, _ = fmt.Fprintln(w, time.Now().Format(time.TimeOnly), greeting)
			_ = http.NewResponseController(w).Flush()
			select {
			case <-time.After(time.Second):
			case <-r.Context().Done():
				return
			}
		}
	})
	return mux
}

// webApp is the caller. To it, api is a port on loopback.
func webApp(apiURL string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply, err := get(r.Context(), apiURL)
		if err != nil {
			http.Error(w, "web cannot reach api", http.StatusBadGateway)
			return
		}
		_, _ = fmt.Fprintf(w, "web got %q\n", reply)
	})
}

// open makes a request on a connection of its own.
func open(ctx context.Context, url string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
}

// get returns the text of a reply, which is the error unless the status is 200.
func get(ctx context.Context, url string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := open(ctx, url)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	text := strings.TrimSpace(string(body))
	if err == nil && response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, text)
	}
	return text, err
}
