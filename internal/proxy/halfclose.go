package proxy

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/retry"
)

// net/http ends an HTTP/1 request when its caller stops sending. But a caller
// that has half-closed still waits for the answer, and only a write tells it
// from one that has gone. So the bytes that every answer starts with go ahead.
const answerStart = "HTTP/1."

const (
	// firstProbePause is the wait for a reset after the first of those bytes. It triples for each next one.
	firstProbePause = 2 * time.Millisecond
	// halfClosedSilence is how long an answer that has begun, and so leaves nothing to probe with, may stall.
	halfClosedSilence = time.Second
)

// A callerConn is a connection that a front serves, with the handler of its requests.
type callerConn struct {
	*heldConn
	handler http.HandlerFunc

	mu     sync.Mutex // held across a write
	writes int        // since the request began
	ahead  int        // how much of answerStart the next write must leave out
	failed error      // of the last write
}

func (c *callerConn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sent := min(c.ahead, len(data))
	c.ahead -= sent
	c.writes++
	n, err := c.heldConn.Write(data[sent:])
	c.failed = err
	return sent + n, err
}

// serve handles one request, whose context ends with owner or when the caller has gone.
func (c *callerConn) serve(owner context.Context, w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor != 1 {
		c.handler(w, r)
		return
	}
	c.mu.Lock()
	c.writes = 0
	c.mu.Unlock()
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	defer context.AfterFunc(r.Context(), func() {
		defer cancel()
		defer context.AfterFunc(owner, cancel)()
		c.awaitGone(ctx)
	})()
	c.handler(w, r.WithContext(ctx))
}

// awaitGone returns once a caller that has stopped sending does not read either, or ctx ends.
func (c *callerConn) awaitGone(ctx context.Context) {
	writes, err := c.probe(ctx)
	if writes == 0 {
		for pause := firstProbePause; err == nil && retry.Sleep(ctx, pause); pause = min(3*pause, halfClosedSilence) {
			_, err = c.probe(ctx)
		}
		return
	}
	for before := 0; writes != before && retry.Sleep(ctx, halfClosedSilence); {
		before = writes
		writes, _ = c.probe(ctx)
	}
}

// probe sends one more byte ahead, if the answer has not begun and any is left.
func (c *callerConn) probe(ctx context.Context) (writes int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writes == 0 && c.ahead < len(answerStart) && ctx.Err() == nil {
		_, c.failed = c.heldConn.Write([]byte{answerStart[c.ahead]})
		c.ahead++
	}
	return c.writes, c.failed
}
