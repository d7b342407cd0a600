package httpapi

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// readRoute returns the usual GET route: a JSON answer, read by consistency.
func readRoute[T any](path string, access Access, describe func(*Request) (ops.Read[T], error)) Route {
	return Route{Method: http.MethodGet, Path: path, Place: ByConsistency, Access: access, Read: readJSON(describe)}
}

// readJSON returns a Route.Read that encodes the result as JSON.
func readJSON[T any](describe func(*Request) (ops.Read[T], error)) func(*Request) (ops.Read[[]byte], error) {
	return func(r *Request) (ops.Read[[]byte], error) {
		read, err := describe(r)
		return asJSON(r, read), err
	}
}

func asJSON[T any](r *Request, read ops.Read[T]) ops.Read[[]byte] {
	pretty := r.Query.Has("pretty")
	return ops.Map(read, func(result T) ([]byte, error) { return encodeJSON(result, pretty) })
}

// Node returns the name of the agent at which the request entered. A Read that
// asks for it is shared only among that agent's callers.
func (r *Request) Node() string {
	r.varies += "\x00" + r.Origin.Name
	return r.Origin.Name
}

// Token returns the caller's secret, or "". A Read that asks for it is shared
// only among that token's callers.
func (r *Request) Token() string {
	r.varies += "\x00" + state.SecretDigest(r.token)
	return r.token
}

// prepareRead turns the request into a query.
func (r *Request) prepareRead() error {
	read, err := r.Route.Read(r)
	if err != nil {
		return err
	}
	r.read = ops.Query{Read: read, Key: r.readKey(read.Topic), Token: r.token, After: r.Index, Public: r.Route.Access == Public}
	if r.Cached {
		r.read.Linger = model.CacheHoldTime
	}
	return nil
}

// readKey returns a text that two requests share only if they describe the same read.
func (r *Request) readKey(topic state.Topic) string {
	key := make([]byte, 0, 256)
	add := func(parts ...string) {
		for _, part := range parts {
			key = append(append(strconv.AppendInt(key, int64(len(part)), 10), ':'), part...)
		}
	}
	add(r.HTTP.URL.Path, string(topic.Kind), topic.Name, r.varies)
	for _, name := range slices.Sorted(maps.Keys(r.Query)) {
		switch name {
		case "index", "wait", "stale", "max_stale", "consistent", "leader", "cached", "dc":
		default:
			for _, value := range r.Query[name] {
				add(name, value)
			}
		}
	}
	return string(key)
}

// errNoBody is the model.KindNotFound of a route whose 404 has an empty body.
var errNoBody = model.NotFound("not found")

func (s *Server) serveRead(ctx context.Context, r *Request) error {
	r.read.Wait = time.Until(r.Deadline)
	reply, err := s.options.Reader.Reply(ctx, &r.read)
	if err != nil {
		return err
	}
	r.Caller = ops.Caller{Token: r.token, Node: r.Origin.Name, Grant: reply.Grant}
	if reply.Behind && r.Route.Place == ByConsistency && s.askLeader(r) {
		return nil
	}
	r.SetIndex(reply.Index)
	if reply.Filtered {
		r.SetFiltered()
	}
	if r.Cached {
		r.SetCache(reply.Held)
	}
	switch {
	case errors.Is(reply.Missing, errNoBody):
		r.WriteHeader(http.StatusNotFound)
	case reply.Missing != nil:
		r.Text(http.StatusNotFound, reply.Missing.Error())
	default:
		contentType := jsonType
		if r.Route.ContentType != nil {
			contentType = r.Route.ContentType(r)
		}
		if !strings.HasPrefix(contentType, jsonType) {
			r.Writer.Header().Set("Content-Security-Policy", "sandbox")
		}
		r.answer = r.begin(http.StatusOK, contentType, reply.Body, func() []byte { return reply.Packed(compress) })
	}
	return nil
}

// askLeader has the leader answer a blocking read that timed out on an agent
// whose state is older than the caller's. It reports whether that worked.
func (s *Server) askLeader(r *Request) bool {
	if r.position, _ = s.options.Relay.Position(); r.position.Leading() || !r.position.KnownLeader() {
		return false
	}
	r.Index = 0
	for _, name := range []string{"index", "wait", "stale", "max_stale", "cached"} {
		r.Query.Del(name)
	}
	r.Query.Set("leader", "")
	return s.forward(r) == nil
}
