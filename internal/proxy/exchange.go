package proxy

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/proxy/accesslog"
)

// An exchange is one request and its answer on their way through the proxy. It
// is the ResponseWriter of the request, and counts what passes.
type exchange struct {
	http.ResponseWriter
	proxy   *Proxy
	request *http.Request
	entry   accesslog.Entry

	// ctx ends with the exchange. Its cause says why one was stopped early.
	ctx    context.Context
	cancel context.CancelCauseFunc

	total, idle *time.Timer // nil without that timeout
	idleTimeout time.Duration
	due         int64 // the length of the answer, if it has said so
	relayed     bool

	// The request's body is read by a goroutine of the transport's.
	received     atomic.Int64
	uploading    atomic.Bool
	uploadFailed atomic.Bool

	mu          sync.Mutex // keeps interrupt off a ResponseWriter whose handler has returned
	finished    bool
	answering   bool
	interrupted bool
}

// begin returns an exchange that the caller must finish.
func (p *Proxy) begin(w http.ResponseWriter, r *http.Request, direction, source, destination string) *exchange {
	x := &exchange{ResponseWriter: w, proxy: p, request: r, entry: newEntry(direction, source, destination, r.RemoteAddr)}
	x.entry.Protocol, x.entry.Method, x.entry.Authority, x.entry.Path = r.Proto, r.Method, r.Host, connect.RawPath(r)
	x.entry.UserAgent, x.entry.RequestID = r.UserAgent(), r.Header.Get("X-Request-Id")
	x.ctx, x.cancel = context.WithCancelCause(r.Context())
	dropClaimedIdentity(r.Header)
	return x
}

// finish is deferred, so it also runs when an answer breaks off and the handler panics to abort it.
func (x *exchange) finish() {
	x.mu.Lock()
	x.finished = true
	interrupted := x.interrupted
	x.mu.Unlock()
	x.stopTimers()
	x.cancel(nil)
	x.entry.Received = x.received.Load()
	x.proxy.requestEnded(&x.entry)
	if interrupted {
		panic(http.ErrAbortHandler) // a deadline has passed, so the connection is of no more use
	}
}

func (x *exchange) startTimers(total, idle time.Duration) {
	expire := func() { x.cancel(errTimeout) }
	if total > 0 {
		x.total = time.AfterFunc(total, expire)
	}
	if idle > 0 {
		x.idle, x.idleTimeout = time.AfterFunc(idle, expire), idle
	}
}

func (x *exchange) stopTimers() {
	for _, timer := range []*time.Timer{x.total, x.idle} {
		if timer != nil {
			timer.Stop()
		}
	}
}

func (x *exchange) moved() {
	if x.idle != nil {
		x.idle.Reset(x.idleTimeout)
	}
}

// interrupt frees an exchange that was stopped while it waits for a caller who has stalled.
func (x *exchange) interrupt() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.finished {
		return
	}
	control, past := http.NewResponseController(x.ResponseWriter), time.Unix(1, 0)
	if x.uploading.Load() {
		_ = control.SetReadDeadline(past)
	}
	if x.answering {
		x.interrupted = true
		_ = control.SetWriteDeadline(past)
	}
}

// Unwrap lets http.ResponseController flush and hijack.
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

func (x *exchange) WriteHeader(status int) {
	if status >= http.StatusOK {
		header := x.Header()
		if header["Content-Type"] == nil {
			header["Content-Type"] = nil // or net/http would guess one
		}
		// What is left of the body would be taken for the next request.
		if x.relayed && x.uploading.Load() {
			x.closeAfter()
		}
		x.entry.Status = status
	}
	x.ResponseWriter.WriteHeader(status)
}

// closeAfter ends an HTTP/1 connection with this answer.
func (x *exchange) closeAfter() {
	if x.request.ProtoMajor == 1 {
		x.Header().Set("Connection", "close")
	}
}

func (x *exchange) Write(data []byte) (int, error) {
	n, err := x.ResponseWriter.Write(data)
	x.entry.Sent += int64(n)
	x.moved()
	if err == nil && x.entry.Sent < x.due {
		// ReverseProxy flushes only an answer of unknown length, however slowly another comes.
		err = http.NewResponseController(x.ResponseWriter).Flush()
	}
	return n, err
}

// upload is the request's body.
type upload struct {
	io.ReadCloser
	x *exchange
}

func (u upload) Read(data []byte) (int, error) {
	n, err := u.ReadCloser.Read(data)
	u.x.received.Add(int64(n))
	u.x.moved()
	if err == io.EOF {
		u.x.uploading.Store(false)
	} else if err != nil {
		u.x.uploadFailed.Store(true)
	}
	return n, err
}
