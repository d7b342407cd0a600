package listen

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/legate-mesh/legate/internal/config"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T, network, address string, sockets config.UnixSockets) (Listeners, error) {
	t.Helper()
	listeners, err := Open(t.Context(), "http", []config.Endpoint{{Network: network, Address: address}}, sockets)
	t.Cleanup(listeners.Close)
	return listeners, err
}

// serve returns the address of a running API, and a function that stops it.
func serve(t *testing.T, limits config.Limits, handler http.HandlerFunc) (address string, stop func()) {
	t.Helper()
	listeners, err := open(t, "tcp", "127.0.0.1:0", config.UnixSockets{})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := (API{Handler: handler, HTTP: listeners, Limits: limits, Logger: slog.New(slog.DiscardHandler)}).Serve(ctx); err != nil {
			t.Error(err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return listeners[0].Addr().String(), stop
}

func send(t *testing.T, address, text string) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	if _, err := io.WriteString(conn, text); err != nil {
		t.Fatal(err)
	}
	return conn
}

const request = "GET / HTTP/1.0\r\n\r\n"

func answer(t *testing.T, conn net.Conn) string {
	t.Helper()
	data, err := io.ReadAll(conn)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestBusyPortNamesItsKeyAndLeavesNothingOpen(t *testing.T) {
	t.Chdir(t.TempDir())
	address, _ := serve(t, config.Limits{}, nil)
	_, err := Open(t.Context(), "https", []config.Endpoint{{Network: "unix", Address: "s"}, {Network: "tcp", Address: address}}, config.UnixSockets{})
	if err == nil || !strings.Contains(err.Error(), "ports.https") {
		t.Errorf("error = %v", err)
	}
	if _, err := os.Stat("s"); err == nil {
		t.Error("the socket was left behind")
	}
}

func TestOnlyADeadSocketIsReplaced(t *testing.T) {
	t.Chdir(t.TempDir())
	first, err := open(t, "unix", "s", config.UnixSockets{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := open(t, "unix", "s", config.UnixSockets{}); err == nil {
		t.Error("a socket in use was taken over")
	}
	first[0].(*net.UnixListener).SetUnlinkOnClose(false)
	first.Close()
	if _, err := open(t, "unix", "s", config.UnixSockets{Mode: "0640"}); err != nil {
		t.Fatalf("over a dead socket: %v", err)
	}
	if info, err := os.Stat("s"); err != nil || info.Mode().Perm() != 0o640 {
		t.Errorf("the socket is %v, %v", info, err)
	}
	if err := os.WriteFile("file", []byte("kept"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err = open(t, "unix", "file", config.UnixSockets{})
	if data, _ := os.ReadFile("file"); err == nil || string(data) != "kept" {
		t.Errorf("over a file: error %v, and it holds %q", err, data)
	}
}

func TestStopAnswersParkedRequests(t *testing.T) {
	parked := make(chan struct{})
	address, stop := serve(t, config.Limits{}, func(w http.ResponseWriter, r *http.Request) {
		close(parked)
		<-r.Context().Done()
		http.Error(w, context.Cause(r.Context()).Error(), http.StatusInternalServerError)
	})
	conn := send(t, address, request)
	<-parked
	stop()
	if got := answer(t, conn); !strings.Contains(got, "shutting down") {
		t.Errorf("answer = %q", got)
	}
}

func TestConnectionsOfOneClientAreLimited(t *testing.T) {
	address, _ := serve(t, config.Limits{HTTPMaxConnsPerClient: 1}, func(http.ResponseWriter, *http.Request) {})
	holder := send(t, address, "GET")
	if got := answer(t, send(t, address, request)); !strings.Contains(got, " 429 ") || !strings.Contains(got, "http_max_conns_per_client") {
		t.Errorf("past the limit: %q", got)
	}
	if _, err := io.WriteString(holder, strings.TrimPrefix(request, "GET")); err != nil {
		t.Fatal(err)
	}
	answer(t, holder)
	if got := answer(t, send(t, address, request)); !strings.Contains(got, " 200 ") {
		t.Errorf("once the first has closed: %q", got)
	}
}
