package link

import (
	"context"
	"net/http"

	"github.com/coder/websocket"
)

// Probe opens the link's WebSocket under the URL target as a node would, and
// closes it again. If that fails, the error is a *Diagnosis.
func Probe(ctx context.Context, transport http.RoundTripper, target string) error {
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	socket, response, err := websocket.Dial(ctx, target+Route, &websocket.DialOptions{HTTPClient: client, Subprotocols: []string{protocol}}) //nolint:bodyclose // Dial owns the body
	switch address := (Address{Target: target}); {
	case err == nil:
		return socket.CloseNow()
	case response != nil:
		return diagnoseResponse(address, response)
	default:
		return diagnoseRequest(address, err)
	}
}
