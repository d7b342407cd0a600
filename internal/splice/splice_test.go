package splice

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func tcpPair(t *testing.T) (near, far Plain) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	if near.Conn, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	if far.Conn, err = listener.Accept(); err != nil {
		t.Fatal(err)
	}
	_ = near.SetDeadline(time.Now().Add(30 * time.Second))
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return near, far
}

// spliced returns the two outer ends of a splice, and a channel that is closed when it has returned.
func spliced(t *testing.T) (client, server Plain, done chan struct{}) {
	t.Helper()
	client, a := tcpPair(t)
	server, b := tcpPair(t)
	done = make(chan struct{})
	go func() {
		defer close(done)
		Both(a, b)
	}()
	return client, server, done
}

func TestSplicePassesOnAHalfClose(t *testing.T) {
	client, server, done := spliced(t)
	for _, turn := range []struct{ from, to Plain }{{client, server}, {server, client}} {
		_, _ = io.WriteString(turn.from, "all I have to say")
		_ = turn.from.CloseWrite()
		if got, err := io.ReadAll(turn.to); err != nil || string(got) != "all I have to say" {
			t.Fatalf("got %q, %v", got, err)
		}
	}
	<-done
}

func TestSplicePassesOnAResetAsAReset(t *testing.T) {
	client, server, done := spliced(t)
	client.Reset()
	if _, err := io.ReadAll(server); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the server read %v, and may take a cut upload for a whole one", err)
	}
	<-done
}
