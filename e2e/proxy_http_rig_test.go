package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

// appSaw is what an application of serveApp answers: the request as it arrived.
type appSaw struct {
	ID, Proto, Host, Path, Body string
	Header                      http.Header
}

// serveHTTP serves HTTP/1.1 and HTTP/2 in plain text until the test ends, and returns the port.
func serveHTTP(t *testing.T, handler http.HandlerFunc) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().(*net.TCPAddr).Port
}

// mirrorApp answers with an appSaw, except under /slow, where it never answers.
func mirrorApp(id string, status int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.HasPrefix(r.URL.Path, "/slow") {
			<-r.Context().Done()
			return
		}
		w.Header().Set("Server", "app")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(appSaw{ID: id, Proto: r.Proto, Host: r.Host, Path: r.RequestURI, Body: string(body), Header: r.Header})
	}
}

// An httpCaller sends requests with their paths exactly as they are written.
type httpCaller struct {
	ctx       context.Context
	address   string
	transport *http.Transport
}

func newHTTPCaller(t *testing.T, address string) httpCaller {
	transport := &http.Transport{DisableCompression: true}
	t.Cleanup(transport.CloseIdleConnections)
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	t.Cleanup(cancel)
	return httpCaller{ctx, address, transport}
}

func (c httpCaller) open(method, path string, body io.Reader, header map[string]string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(c.ctx, method, "http://"+c.address+path, body)
	if err != nil {
		return nil, err
	}
	for name, value := range header {
		request.Header[name] = []string{value}
	}
	return c.transport.RoundTrip(request)
}

// httpResult is a whole answer. Saw is empty if a proxy gave it.
type httpResult struct {
	Status int
	Header http.Header
	Saw    appSaw
}

func (c httpCaller) send(method, path, body string, header map[string]string) (httpResult, error) {
	answer, err := c.open(method, path, strings.NewReader(body), header)
	if err != nil {
		return httpResult{}, err
	}
	defer func() { _ = answer.Body.Close() }()
	result := httpResult{Status: answer.StatusCode, Header: answer.Header}
	text, err := io.ReadAll(answer.Body)
	_ = json.Unmarshal(text, &result.Saw)
	return result, err
}

func (c httpCaller) text(path string) (string, error) {
	answer, err := c.open(http.MethodGet, path, nil, nil)
	if err != nil {
		return "", err
	}
	defer func() { _ = answer.Body.Close() }()
	text, err := io.ReadAll(answer.Body)
	return string(text), err
}

// gets is a check that a GET has that status, and unless id is empty comes from that application.
func (c httpCaller) gets(path string, status int, id string) func() error {
	return func() error {
		result, err := c.send(http.MethodGet, path, "", nil)
		if err == nil && (result.Status != status || id != "" && result.Saw.ID != id) {
			err = fmt.Errorf("GET %s: %d from %q", path, result.Status, result.Saw.ID)
		}
		return err
	}
}

func writeEntries(t *testing.T, a *harness.Agent, entries ...string) {
	t.Helper()
	for _, entry := range entries {
		command := a.Command("config", "write", "-")
		command.Stdin = entry
		harness.Run(t, command).OK()
	}
}

func declareProtocol(a *harness.Agent, service, protocol string) {
	a.Put("/v1/config", fmt.Sprintf(`{"Kind":"service-defaults","Name":%q,"Protocol":%q}`, service, protocol)).Want(http.StatusOK)
}

// webCalling starts web and api, which speaks protocol on port. It returns their sidecars.
func webCalling(a *harness.Agent, protocol string, port int, apiArgs ...string) (web, api *harness.Sidecar) {
	declareProtocol(a, "api", protocol)
	api = a.Sidecar(harness.Workload{Name: "api", Port: port, Args: apiArgs})
	return a.Sidecar(harness.Workload{Name: "web", Upstreams: []string{"api"}}), api
}
