package httpapi

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/relay"
)

// Request is one call of a route.
type Request struct {
	HTTP   *http.Request
	Writer http.ResponseWriter
	Route  *Route
	Rest   string     // the path after the route's prefix, unescaped
	Query  url.Values // without the token

	// Caller is set for Route.Serve, and for observers once a Read has been answered.
	Caller ops.Caller
	Origin relay.Origin // the agent at which the request entered the cluster
	Linked bool         // the request came over the link
	ReadOptions

	server   *Server
	token    string
	position relay.Position
	reads    bool // the request changes nothing
	body     []byte
	bodyErr  error
	read     ops.Query
	varies   string // what the read depends on besides its URL
	status   int
	answer   []byte // a read's body, which ServeHTTP has yet to write
	relayed  bool
	notes    map[string]string // for the audit log; see Note
	failure  error             // what went wrong in a request that its handler answered itself
}

// Context returns a context that ends when the caller has gone.
func (r *Request) Context() context.Context { return r.HTTP.Context() }

// Name returns the rest of the path, which must not be empty. what names it in the error.
func (r *Request) Name(what string) (string, error) {
	if r.Rest == "" {
		return "", model.Invalid("Missing %s: add it to the path, after %s", what, r.Route.Path)
	}
	return r.Rest, nil
}

// Bool returns a query parameter that is true when it has no value, and false when it is absent.
func (r *Request) Bool(name string) (bool, error) {
	text := r.Query.Get(name)
	if text == "" {
		return r.Query.Has(name), nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, model.Invalid("Invalid value for ?%s: %.40q is neither true nor false", name, text)
	}
	return value, nil
}

// Uint returns a query parameter as a number, or zero if it is absent.
func (r *Request) Uint(name string) (uint64, error) {
	if !r.Query.Has(name) {
		return 0, nil
	}
	value, err := strconv.ParseUint(r.Query.Get(name), 10, 64)
	if err != nil {
		return 0, model.Invalid("Invalid %s: %.40q is not a whole number from 0 to 2^64-1", name, r.Query.Get(name))
	}
	return value, nil
}

// Duration returns a query parameter as a duration, or zero if it is absent or empty.
func (r *Request) Duration(name string) (time.Duration, error) {
	text := r.Query.Get(name)
	if text == "" {
		return 0, nil
	}
	value, err := time.ParseDuration(text)
	if err != nil {
		return 0, model.Invalid(`Invalid %s time: %.40q is not a duration with a unit, such as "10s"`, name, text)
	}
	return value, nil
}

// Body returns the request's body, within the route's Limit.
func (r *Request) Body() ([]byte, error) {
	if r.body == nil && r.bodyErr == nil && r.HTTP.ContentLength != 0 {
		r.body, r.bodyErr = r.readBody()
	}
	return r.body, r.bodyErr
}

func (r *Request) readBody() ([]byte, error) {
	limit := r.Route.Limit.orDefault()
	if r.HTTP.ContentLength > int64(limit.Bytes) {
		if !strings.EqualFold(r.HTTP.Header.Get("Expect"), "100-continue") {
			r.drain()
		}
		return nil, limit.exceeded()
	}
	if size := r.HTTP.ContentLength; size > 0 && size <= eagerBodyBytes {
		body := make([]byte, size)
		if _, err := io.ReadFull(r.HTTP.Body, body); err != nil {
			return nil, model.Invalid("Request body is cut short: %w", err)
		}
		return body, nil
	}
	var body bytes.Buffer
	if _, err := body.ReadFrom(io.LimitReader(r.HTTP.Body, int64(limit.Bytes)+1)); err != nil {
		return nil, model.Invalid("Request body is cut short: %w", err)
	}
	if body.Len() > limit.Bytes {
		r.drain()
		return nil, limit.exceeded()
	}
	return body.Bytes(), nil
}

const (
	eagerBodyBytes = 64 << 10 // allocated on a Content-Length's word alone
	drainBytes     = 8 << 20
	drainTime      = time.Second
)

// drain discards some of a body that is too large. Many clients send it all
// before they read, and would see a reset in place of the error.
func (r *Request) drain() {
	_ = http.NewResponseController(r.Writer).SetReadDeadline(time.Now().Add(drainTime))
	_, _ = io.CopyN(io.Discard, r.HTTP.Body, drainBytes)
	r.Writer.Header().Set("Connection", "close")
}

func (l Limit) exceeded() error {
	cure := "this limit is fixed"
	if l.Setting != "" {
		cure = "or raise " + l.Setting
	}
	return model.TooLarge("Request body too large, max size: %d bytes; send less, %s", l.Bytes, cure)
}

// Decode fills target from a JSON body. Keys match in any case, and an unknown one is an error.
func (r *Request) Decode(target any) error { return r.DecodeWith(document.Decoder{}, target) }

// DecodeWith is Decode with the decoder's own rules.
func (r *Request) DecodeWith(decoder document.Decoder, target any) error {
	body, err := r.Body()
	if err != nil {
		return err
	}
	if err := decoder.DecodeJSON(body, target); err != nil {
		return model.Invalid("Request decode failed: %w", err)
	}
	return nil
}
