package apiclient

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/legate-mesh/legate/internal/bulk"
	"github.com/legate-mesh/legate/internal/socket"
	"github.com/legate-mesh/legate/internal/tunnel"
)

type countingConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestACommandsTunnelSendsAFrameInOneSystemCall(t *testing.T) {
	drained := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(drained)
		if conn, err := socket.Accept(w, r, tunnel.Protocol); err == nil {
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}))
	defer server.Close()
	config, err := Resolve(Settings{Address: server.URL}, func(string) string { return "" })
	if err != nil {
		t.Fatal(err)
	}
	var writes atomic.Int64
	dial := config.Transport.DialContext
	config.Transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return countingConn{conn, &writes}, err
	}
	carrier, _, err := dialTunnelAt(t.Context(), config, nil, tunnel.Request{})
	if err != nil {
		t.Fatal(err)
	}
	writes.Store(0)
	if _, err := carrier.Write(make([]byte, bulk.Size)); err != nil || writes.Load() != 1 {
		t.Errorf("a frame took %d writes: %v", writes.Load(), err)
	}
	_ = carrier.Close()
	<-drained
}
