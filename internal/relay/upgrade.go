package relay

import (
	"context"
	"fmt"
	"io"
	"net/http"
)

// upgradeProtocol names, in an Upgrade header, a byte stream between two agents.
const upgradeProtocol = "legate"

// Upgrade opens a byte stream to the route at path on the next hop. The stream
// breaks when that hop changes. The caller must close it.
func (r *Relay) Upgrade(ctx context.Context, position Position, path string) (io.ReadWriteCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", upgradeProtocol)
	response, err := r.Send(position, r.self, request) //nolint:bodyclose // the body is the stream
	if err != nil {
		return nil, err
	}
	body := response.Body.(*closer)
	writer, ok := body.ReadCloser.(io.Writer)
	if response.StatusCode != http.StatusSwitchingProtocols || !ok {
		_ = body.Close()
		return nil, fmt.Errorf("the server answered %s on %s: upgrade the servers first", response.Status, path)
	}
	conn := body.ReadCloser
	unwatch := context.AfterFunc(position.hop, func() { _ = conn.Close() })
	return duplex{Writer: writer, ReadCloser: &closer{ReadCloser: body, after: func() { unwatch() }}}, nil
}

type duplex struct {
	io.ReadCloser
	io.Writer
}

// AcceptUpgrade answers the request that Upgrade sent, and returns the stream.
func AcceptUpgrade(w http.ResponseWriter) (io.ReadWriteCloser, error) {
	// The other side sends nothing before this answer, so the hijacked buffer is empty.
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	if _, err := io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+upgradeProtocol+"\r\n\r\n"); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}
