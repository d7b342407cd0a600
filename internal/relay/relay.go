package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// Dial opens a stream to the hop that a Position names.
type Dial func(ctx context.Context, next string) (net.Conn, error)

// Relay sends requests to an agent's next hop.
type Relay struct {
	*Tracker
	self      Origin
	transport *http.Transport
}

const (
	// kindHeader marks a response as an error, and gives its model.ErrorKind.
	kindHeader = "X-Legate-Error-Kind"
	// A leader that hands over still answers the writes that it was sent. After
	// a silent leader this adds to the election, and writes must work within 2 s.
	handoverGrace = 400 * time.Millisecond
	idleStreams   = 64
	idleTime      = 10 * time.Second
	maxErrorBytes = 64 << 10
)

type nextKey struct{}

// New returns the Relay of the agent self. The caller must Close it.
func New(self Origin, tracker *Tracker, dial Dial) *Relay {
	return &Relay{Tracker: tracker, self: self, transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			next, _ := ctx.Value(nextKey{}).(string)
			conn, err := dial(ctx, next)
			if err != nil {
				return nil, unsentError{err}
			}
			return conn, nil
		},
		MaxIdleConnsPerHost: idleStreams,
		IdleConnTimeout:     idleTime,
		DisableCompression:  true,
	}}
}

// unsentError is a failure before any byte of a request left.
type unsentError struct{ error }

// Self returns the agent's own Origin.
func (r *Relay) Self() Origin { return r.self }

// Close ends the idle streams.
func (r *Relay) Close() { r.transport.CloseIdleConnections() }

// Send passes request, whose URL needs only a path and a query, one hop on from
// position, on behalf of origin. An error there comes back as an error of the
// same kind. The caller must close the response's body.
func (r *Relay) Send(position Position, origin Origin, request *http.Request) (*http.Response, error) {
	if position.Next == "" {
		return nil, position.Unreachable()
	}
	grace := handoverGrace
	if request.Method == http.MethodGet {
		grace = 0
	}
	// A paused leader keeps its connections open, so give up on one that has been replaced.
	ctx, cancel := context.WithCancel(context.WithValue(request.Context(), nextKey{}, position.Next))
	unwatch := context.AfterFunc(position.hop, func() { time.AfterFunc(grace, cancel) })
	done := func() { unwatch(); cancel() }

	request = request.WithContext(ctx)
	request.URL.Scheme, request.URL.Host = "http", hostFor(position.Next)
	if origin != r.self {
		request.Header.Set(originHeader, origin.encode())
	}
	response, err := r.transport.RoundTrip(request)
	if err != nil {
		done()
		return nil, lost(position, request.Method, err)
	}
	response.Body = &closer{ReadCloser: response.Body, after: done}
	if kind, err := strconv.Atoi(response.Header.Get(kindHeader)); err == nil {
		defer func() { _ = response.Body.Close() }()
		text, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
		return nil, model.Errorf(model.ErrorKind(kind), "%s", text)
	}
	return response, nil
}

// hostFor returns a host name that keeps each hop's idle streams apart.
func hostFor(next string) string {
	return strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' || r >= 'a' && r <= 'z' {
			return r
		}
		return '-'
	}, strings.ToLower(next))
}

func lost(position Position, method string, cause error) error {
	if unsent, ok := errors.AsType[unsentError](cause); ok {
		if model.IsPassing(unsent.error) {
			return model.NotApplied("%w", unsent.error)
		}
		return model.NotApplied("%w: %w", position.Unreachable(), unsent.error)
	}
	if method == http.MethodGet {
		return model.NotApplied("%w: %w", position.Unreachable(), cause)
	}
	return model.Unavailable("rpc error making call: the link to the leader broke before its answer came (%w), so the write may have been applied: read before you send it again", cause)
}

// MarkError tells the agent that sent a request over the link that the response
// is err, so that it can hold the request or pass the error on.
func MarkError(header http.Header, err error) {
	header.Set(kindHeader, strconv.Itoa(int(model.KindOf(err))))
}

type closer struct {
	io.ReadCloser
	after func()
}

func (c *closer) Close() error {
	defer c.after()
	return c.ReadCloser.Close()
}
