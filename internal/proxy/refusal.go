package proxy

import (
	"io"
	"net/http"
	"net/url"
	"strings"
)

// outcomeHeader marks an answer that a proxy made, and not the application.
const outcomeHeader = "X-Legate-Outcome"

// refusals has what the proxy answers for each outcome, in HTTP and in gRPC. Where Envoy has words for it, they are Envoy's.
var refusals = map[outcome]struct {
	status     int
	grpcStatus string
	text       string
}{
	denied:      {http.StatusForbidden, "7", "RBAC: access denied"},
	notExposed:  {http.StatusNotFound, "12", "this path is not exposed"},
	unsupported: {http.StatusMethodNotAllowed, "12", "the proxy does not tunnel CONNECT"},
	unreachable: {http.StatusServiceUnavailable, "14", "no healthy upstream"},
	reset:       {http.StatusServiceUnavailable, "14", "upstream disconnect/reset before headers"},
	cancelled:   {http.StatusServiceUnavailable, "1", "the request was cancelled"},
	timedOut:    {http.StatusGatewayTimeout, "4", "upstream request timeout"},
}

// refuse answers in the application's place.
func (x *exchange) refuse(why outcome) {
	refusal, header := refusals[why], x.Header()
	x.entry.Outcome = string(why)
	header.Set(outcomeHeader, string(why))
	if strings.HasPrefix(x.request.Header.Get("Content-Type"), "application/grpc") {
		header.Set("Content-Type", "application/grpc")
		header.Set("Grpc-Status", refusal.grpcStatus)
		header.Set("Grpc-Message", url.PathEscape(refusal.text))
		x.WriteHeader(http.StatusOK)
		return
	}
	header.Set("Content-Type", "text/plain; charset=utf-8")
	x.WriteHeader(refusal.status)
	_, _ = io.WriteString(x, refusal.text)
}
