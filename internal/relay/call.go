package relay

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// CallPath is the route under which node calls travel.
const CallPath = "/v1/internal/node/"

// MaxCallBytes bounds a node call's request, and its response.
const MaxCallBytes = 16 << 20

// Call is a typed request that an agent makes of the leader under its node's
// key. Its name and the fields of its messages are part of the link's protocol.
type Call[Request, Response any] struct {
	Name string
	// Repeatable says that running it twice does no harm, so that it is also
	// sent again when its outcome is unknown.
	Repeatable bool
}

// Calls holds the leader's side of each Call. Clients leave it empty.
type Calls struct {
	relay    *Relay
	handlers map[string]func(context.Context, Origin, []byte) ([]byte, error)
}

// NewCalls returns an empty set of calls that travel over relay.
func NewCalls(relay *Relay) *Calls {
	return &Calls{relay: relay, handlers: make(map[string]func(context.Context, Origin, []byte) ([]byte, error))}
}

// Handle makes handler answer the call whenever this server leads. The handler
// must check that origin may ask. Call it before the agent starts.
func (c Call[Request, Response]) Handle(calls *Calls, handler func(context.Context, Origin, Request) (Response, error)) {
	calls.handlers[c.Name] = func(ctx context.Context, origin Origin, body []byte) ([]byte, error) {
		request, err := state.Unmarshal[Request](body)
		if err != nil {
			return nil, model.Invalid("node call %s: %w", c.Name, err)
		}
		response, err := handler(ctx, origin, request)
		if err != nil {
			return nil, err
		}
		return state.Marshal(response)
	}
}

// Do makes the call, and waits out an election or a new link. The handler's
// error comes back with its text and its kind.
func (c Call[Request, Response]) Do(ctx context.Context, calls *Calls, request Request) (response Response, err error) {
	err = calls.relay.Hold(ctx, c.Repeatable, func(Position) error {
		response, err = c.Try(ctx, calls, request)
		return err
	})
	return response, err
}

// Try is Do without the waiting: with no leader it fails at once.
func (c Call[Request, Response]) Try(ctx context.Context, calls *Calls, request Request) (response Response, err error) {
	body, err := state.Marshal(request)
	if err != nil {
		return response, fmt.Errorf("node call %s: %w", c.Name, err)
	}
	if position, _ := calls.relay.Position(); position.Leading() {
		body, err = calls.Serve(ctx, c.Name, calls.relay.self, body)
	} else {
		body, err = calls.send(ctx, position, c.Name, body)
	}
	if err != nil {
		return response, err
	}
	return state.Unmarshal[Response](body)
}

// Serve runs the call that has this name, on the leader.
func (calls *Calls) Serve(ctx context.Context, name string, origin Origin, body []byte) ([]byte, error) {
	handler := calls.handlers[name]
	if handler == nil {
		return nil, model.Refused("the leader does not know the node call %.64q: upgrade the servers first", name)
	}
	return handler(ctx, origin, body)
}

func (calls *Calls) send(ctx context.Context, position Position, name string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, CallPath+name, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := calls.relay.Send(position, calls.relay.self, request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if body, err = io.ReadAll(io.LimitReader(response.Body, MaxCallBytes)); err != nil {
		return nil, lost(position, request.Method, err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("node call %s: %s: %.200s", name, response.Status, body)
	}
	return body, nil
}
