package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/bulk"
)

var errTimeout = errors.New("the request timed out")

// A hop is the next step of a request.
type hop struct {
	path string // with its escapes
	// send owns the request that it is given, and sets its URL's host.
	send func(*http.Request) (*http.Response, error)
	// Zero timeouts are none.
	timeout, idleTimeout time.Duration
}

// relay passes the request on, and its answer back.
func (x *exchange) relay(next hop) {
	if x.request.Method == http.MethodConnect {
		x.refuse(unsupported)
		return
	}
	x.startTimers(next.timeout, next.idleTimeout)
	defer context.AfterFunc(x.ctx, x.interrupt)()
	request := x.request.WithContext(x.ctx)
	if request.ContentLength != 0 {
		request.Body = upload{request.Body, x}
		x.uploading.Store(true)
		_ = http.NewResponseController(x.ResponseWriter).EnableFullDuplex()
	}
	x.relayed = true

	whole := false
	defer func() {
		if !whole {
			x.entry.Outcome = string(x.outcomeOf(nil))
		}
	}()
	(&httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { passUnchanged(r, next.path, x.entry.Destination) },
		Transport:      roundTripper(next.send),
		ModifyResponse: x.answered,
		ErrorHandler:   x.failed,
		ErrorLog:       x.proxy.httpLog,
		BufferPool:     bodyBuffers{},
	}).ServeHTTP(x, request)
	whole = true
}

// passUnchanged undoes what ReverseProxy does for a server at the edge: the
// application should get the request that its caller sent.
func passUnchanged(r *httputil.ProxyRequest, path, service string) {
	for _, name := range [...]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := r.In.Header[name]; values != nil {
			r.Out.Header[name] = values[:len(values):len(values)]
		}
	}
	// After any other upgrade, such as to h2c, a caller could send requests that nobody authorizes.
	if upgrade := r.Out.Header["Upgrade"]; upgrade != nil && !strings.EqualFold(upgrade[0], "websocket") {
		delete(r.Out.Header, "Upgrade")
		delete(r.Out.Header, "Connection")
	}
	delete(r.Out.Header, "Expect") // the first read of the body answers it
	r.Out.Host = cmp.Or(r.In.Host, service)

	to := r.Out.URL
	to.Scheme, to.User, to.RawQuery = "http", nil, r.In.URL.RawQuery
	// Opaque is sent byte for byte, unless it could be read as a host.
	if to.Opaque = path; strings.HasPrefix(path, "//") {
		to.Opaque, to.RawPath = "", path
		to.Path, _ = url.PathUnescape(path) // the server has refused a path that does not parse
	}
}

func (x *exchange) answered(answer *http.Response) error {
	x.entry.Outcome = string(answeredWith(answer.StatusCode))
	if why := outcome(answer.Header.Get(outcomeHeader)); refusals[why].status != 0 {
		x.entry.Outcome = string(why)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if answer.StatusCode == http.StatusSwitchingProtocols {
		// The connection leaves net/http, and lasts for as long as its ends want.
		x.entry.Status = answer.StatusCode
		x.stopTimers()
		return nil
	}
	x.answering, x.due = true, answer.ContentLength
	x.moved()
	return nil
}

func (x *exchange) failed(_ http.ResponseWriter, _ *http.Request, err error) {
	why := x.outcomeOf(err)
	if why == unreachable || why == reset {
		x.proxy.complain("an "+x.entry.Direction+" request failed", x.entry.Destination, err)
	}
	x.refuse(why)
}

// outcomeOf says why an exchange ended without a whole answer.
func (x *exchange) outcomeOf(err error) outcome {
	_, unsent := errors.AsType[dialError](err)
	switch cause := context.Cause(x.ctx); {
	case errors.Is(cause, errTimeout):
		return timedOut
	case errors.Is(cause, connect.ErrDenied):
		return denied
	case cause != nil, x.uploadFailed.Load():
		return cancelled
	case unsent:
		return unreachable
	default:
		return reset
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// bodyBuffers lends ReverseProxy the pooled buffers.
type bodyBuffers struct{}

func (bodyBuffers) Get() []byte       { return bulk.Borrow()[:bulk.Size] }
func (bodyBuffers) Put(buffer []byte) { bulk.Return(buffer) }
