package check

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/legate-mesh/legate/internal/model"
)

const maxResponseHeader = 256 << 10

// probeHTTP passes on a 2xx and warns on a 429. It connects afresh each time:
// a kept connection would hide a target that accepts no new ones.
func probeHTTP(ctx context.Context, def *model.CheckDefinition, settings Settings) (Result, error) {
	request, err := newRequest(ctx, def)
	if err != nil {
		return Result{}, err
	}
	transport := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DisableKeepAlives:      true,
		ForceAttemptHTTP2:      true,
		MaxResponseHeaderBytes: maxResponseHeader,
		TLSClientConfig:        settings.tlsConfig(def),
	}
	// This also ends a dial or a handshake, which outlives the request that began it.
	defer transport.CloseIdleConnections()
	client := http.Client{Transport: transport}
	if def.DisableRedirects {
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	response, err := client.Do(request)
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = response.Body.Close() }()

	// The status is the verdict, so a body that breaks off only shortens the output.
	body, _ := io.ReadAll(io.LimitReader(response.Body, int64(settings.OutputLimit(def))))
	result := Result{model.Critical, fmt.Sprintf("HTTP %s %s: %s Output: %s", request.Method, request.URL.Redacted(), response.Status, body)}
	switch {
	case response.StatusCode/100 == 2:
		result.Status = model.Passing
	case response.StatusCode == http.StatusTooManyRequests:
		result.Status = model.Warning
	}
	return result, nil
}

func newRequest(ctx context.Context, def *model.CheckDefinition) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, cmp.Or(def.Method, http.MethodGet), def.HTTP, strings.NewReader(def.Body))
	if err != nil {
		return nil, err
	}
	header := request.Header
	for name, values := range def.Header {
		for _, value := range values {
			header.Add(name, value)
		}
	}
	request.Host = cmp.Or(header.Get("Host"), request.Host)
	if header.Get("User-Agent") == "" {
		header.Set("User-Agent", userAgent)
	}
	if header.Get("Accept") == "" {
		header.Set("Accept", "text/plain, text/*, */*")
	}
	return request, nil
}
