package bulk

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	sample = func() []byte {
		data := make([]byte, 4*Capacity)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		return data
	}()
	edges = rapid.SliceOfN(rapid.SampledFrom([]int{100, idleSize - 1, idleSize, smallWrite + 1, flowingSize, largeRead, Size, maxBatch + 1, 2 * Capacity}), 1, 8)
)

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

func TestCopyIsExactHoweverTheDataArrives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := sample[:rapid.IntRange(0, len(sample)).Draw(t, "length")]
		var got bytes.Buffer
		n, err := Copy(&got, &chunkedReader{data: sent, sizes: edges.Draw(t, "sizes")})
		if err != nil || n != int64(len(sent)) || !bytes.Equal(got.Bytes(), sent) {
			t.Fatalf("copied %d of %d bytes: %v", got.Len(), len(sent), err)
		}
	})
}

// counted counts the writes that reach a connection, and hides that it is a socket.
type counted struct {
	net.Conn
	writes atomic.Int32
}

func (c *counted) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

// secured is TLS over a Conn.
type secured struct {
	*tls.Conn
	under *Conn
}

// securePairs returns a maker of connections on loopback. wrap may put a layer under each end's Conn.
func securePairs(t *testing.T) func(wrap func(net.Conn) net.Conn) (client, server secured) {
	source := httptest.NewTLSServer(nil) // for its certificate
	source.Close()
	config := &tls.Config{Certificates: source.TLS.Certificates, InsecureSkipVerify: true, DynamicRecordSizingDisabled: true}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return func(wrap func(net.Conn) net.Conn) (client, server secured) {
		near, dialErr := net.Dial("tcp", listener.Addr().String())
		far, acceptErr := listener.Accept()
		if err := errors.Join(dialErr, acceptErr); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = near.Close(), far.Close() })
		client.under, server.under = &Conn{Conn: wrap(near)}, &Conn{Conn: wrap(far)}
		client.Conn, server.Conn = tls.Client(client.under, config), tls.Server(server.under, config)
		shaken := make(chan error)
		go func() { shaken <- server.Handshake() }()
		if err := errors.Join(client.Handshake(), <-shaken); err != nil {
			t.Fatal(err)
		}
		return client, server
	}
}

func bare(conn net.Conn) net.Conn   { return conn }
func hidden(conn net.Conn) net.Conn { return &counted{Conn: conn} }

func TestTLSOverAConnCarriesEveryByte(t *testing.T) {
	connect := securePairs(t)
	rapid.Check(t, func(t *rapid.T) {
		server, client := connect(rapid.SampledFrom([]func(net.Conn) net.Conn{bare, hidden}).Draw(t, "carrier"))
		sent, sizes := sample[:rapid.IntRange(0, len(sample)).Draw(t, "length")], edges.Draw(t, "writes")
		go func() {
			for i, rest := 0, sent; len(rest) > 0; i++ {
				n, _ := client.under.Through(client, rest[:min(len(rest), sizes[i%len(sizes)])])
				rest = rest[n:]
			}
			_ = client.CloseWrite()
		}()
		// Plain reads come first, so that the copy has to take over what they read ahead.
		var got bytes.Buffer
		_, err := io.CopyN(&got, server, int64(rapid.IntRange(0, len(sent)).Draw(t, "read plainly")))
		if err == nil {
			_, err = server.under.CopyThrough(&got, server)
		}
		if err != nil || !bytes.Equal(got.Bytes(), sent) {
			t.Fatalf("got %d of %d bytes: %v", got.Len(), len(sent), err)
		}
	})
}

func TestTheRecordsOfAWriteLeaveTogether(t *testing.T) {
	client, _ := securePairs(t)(hidden)
	writes := &client.under.Conn.(*counted).writes
	writes.Store(0)
	if _, err := client.under.Through(client, sample[:Size]); err != nil || writes.Load() != 1 {
		t.Errorf("it took %d writes: %v", writes.Load(), err)
	}
}

func TestACopyEndsWithItsConnectionsReason(t *testing.T) {
	connect := securePairs(t)
	for name, c := range map[string]struct {
		end  func(client, server secured)
		want error
	}{
		"a deadline": {func(_, server secured) { _ = server.SetReadDeadline(time.Now()) }, os.ErrDeadlineExceeded},
		"a Close":    {func(_, server secured) { _ = server.under.Close() }, net.ErrClosed},
		"a record that is cut short": {func(client, _ secured) {
			_, _ = client.under.Write([]byte{23, 3, 3, 1, 0, 7})
			_ = client.under.Close()
		}, io.ErrUnexpectedEOF},
	} {
		for _, wrap := range []func(net.Conn) net.Conn{bare, hidden} {
			client, server := connect(wrap)
			c.end(client, server)
			if _, err := server.under.CopyThrough(io.Discard, server); !errors.Is(err, c.want) {
				t.Errorf("%s gave %v", name, err)
			}
		}
	}
}

func TestAFailedBatchFailsEveryLaterWrite(t *testing.T) {
	client, _ := securePairs(t)(bare)
	_ = client.SetWriteDeadline(time.Now())
	if _, err := client.under.Through(client, sample[:Size]); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal(err)
	}
	_ = client.SetWriteDeadline(time.Time{})
	if _, err := client.under.Through(client, sample[:1]); err == nil {
		t.Error("TLS went on after records were lost")
	}
}
