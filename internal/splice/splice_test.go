package splice

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/bulk"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// chunkedReader returns its data in reads of the given sizes, and io.EOF together with the last.
type chunkedReader struct {
	data  []byte
	sizes []int
	reads int
}

func (r *chunkedReader) Read(p []byte) (int, error) {
	n := copy(p[:min(len(p), r.sizes[r.reads%len(r.sizes)])], r.data)
	r.reads++
	if r.data = r.data[n:]; len(r.data) == 0 {
		return n, io.EOF
	}
	return n, nil
}

func TestPumpCopiesExactlyHoweverTheDataArrives(t *testing.T) {
	data := make([]byte, 4*bulk.Size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	size := rapid.SampledFrom([]int{100, idleBufferSize - 1, idleBufferSize, bulkReadSize - 1, bulkReadSize, bulk.Size})
	rapid.Check(t, func(t *rapid.T) {
		sent := data[:rapid.IntRange(0, len(data)).Draw(t, "length")]
		var got bytes.Buffer
		readErr, writeErr := pump(&got, &chunkedReader{data: sent, sizes: rapid.SliceOfN(size, 1, 8).Draw(t, "sizes")})
		if !errors.Is(readErr, io.EOF) || writeErr != nil || !bytes.Equal(got.Bytes(), sent) {
			t.Fatalf("copied %d of %d bytes: %v, %v", got.Len(), len(sent), readErr, writeErr)
		}
	})
}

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
