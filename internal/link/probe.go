package link

import (
	"context"
	"net/http"

	"github.com/legate-mesh/legate/internal/socket"
)

// Probe opens the link's WebSocket under the URL target as a node would, and
// closes it again. If that fails, the error is a *Diagnosis.
func Probe(ctx context.Context, transport http.RoundTripper, target string) error {
	conn, response, err := socket.Dial(ctx, transport, target+Route, protocol, nil) //nolint:bodyclose // Dial has closed it
	switch address := (Address{Target: target}); {
	case err == nil:
		_ = conn.Close() // that it opened is the whole answer
		return nil
	case response != nil:
		return diagnoseResponse(address, response)
	default:
		return diagnoseRequest(address, err)
	}
}
