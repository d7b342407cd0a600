package e2e

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
)

var forwardAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)

// A forwarder is a running `legate port-forward` or `legate vnc`.
type forwarder struct {
	*harness.Process
	address string
}

func forwardReady(t testing.TB, p *harness.Process) forwarder {
	t.Helper()
	f := forwarder{Process: p}
	harness.Eventually(t, "the forward's address", func() error {
		if exited := p.Exited(); !strings.Contains(p.Stdout(), "\n") {
			if exited {
				t.Fatalf("the forward has exited:\n%s", p.Log())
			}
			return fmt.Errorf("it has printed %q", p.Log())
		}
		f.address = forwardAddress.FindString(p.Stdout())
		return nil
	})
	return f
}

func forwardThrough(t testing.TB, a *harness.Agent, target string, port int, flags ...string) forwarder {
	t.Helper()
	return forwardReady(t, a.Spawn(append(append([]string{"port-forward"}, flags...), target, fmt.Sprint(port))...))
}

// forwardReaches requires that one connection, with no second try, gets to the echo server with this name.
func forwardReaches(t testing.TB, address, name string) {
	t.Helper()
	if got, err := harness.CallEcho(address); err != nil || got != name {
		t.Fatalf("the call reached %q, want %q: %v", got, name, err)
	}
}

func forwardListener(t testing.TB, address string, handle func(net.Conn)) {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	harness.Check(t, err)
	harness.Serve(t, listener, handle)
}

// forwardCut requires that conn ends soon, and with an error in place of a clean end.
func forwardCut(t testing.TB, conn net.Conn) {
	t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(10 * time.Second))
	if _, err := io.Copy(io.Discard, conn); err == nil || !strings.Contains(err.Error(), "reset") {
		t.Fatalf("the connection ended with %v, want a reset", err)
	}
}

// forwardPattern is random bytes whose length is prime, so that a block which is lost, doubled or moved shows.
var forwardPattern = func() []byte {
	pattern := make([]byte, 1_000_003)
	_, _ = rand.NewChaCha8([32]byte{7}).Read(pattern)
	return pattern
}()

func forwardSend(to io.Writer, size int) error {
	for ; size > 0; size -= len(forwardPattern) {
		if _, err := to.Write(forwardPattern[:min(size, len(forwardPattern))]); err != nil {
			return err
		}
	}
	return nil
}

// forwardVerify reads to the end, and returns how much of what forwardSend sends has come.
func forwardVerify(from io.Reader) (int, error) {
	buffer := make([]byte, 256<<10)
	for total := 0; ; {
		want := forwardPattern[total%len(forwardPattern):]
		n, err := from.Read(buffer[:min(len(buffer), len(want))])
		if !bytes.Equal(buffer[:n], want[:n]) {
			return total, fmt.Errorf("the data differs after %d bytes", total)
		}
		if total += n; err == io.EOF {
			return total, nil
		} else if err != nil {
			return total, err
		}
	}
}

// forwardSink answers an upload, once it has ended, with the count of its intact bytes.
func forwardSink(conn net.Conn) {
	total, err := forwardVerify(conn)
	_, _ = fmt.Fprint(conn, total, err)
}

// forwardUpload sends size bytes to a forwardSink, half-closes, and checks the answer.
func forwardUpload(address string, size int) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(3 * time.Minute))
	if err := forwardSend(conn, size); err != nil {
		return err
	}
	_ = conn.(*net.TCPConn).CloseWrite()
	if answer, err := io.ReadAll(conn); err != nil || string(answer) != fmt.Sprint(size, nil) {
		return fmt.Errorf("sent %d bytes, and the answer is %q: %w", size, answer, err)
	}
	return nil
}

// forwardStall writes to an echo server and reads nothing, until every buffer on the way is full.
func forwardStall(t testing.TB, address string) {
	t.Helper()
	conn := harness.OpenEcho(t, address)
	for sent := 0; sent < 256<<20; sent += len(forwardPattern) {
		_ = conn.SetWriteDeadline(time.Now().Add(500 * time.Millisecond))
		if _, err := conn.Write(forwardPattern); err != nil {
			if !strings.Contains(err.Error(), "timeout") {
				t.Fatal(err)
			}
			return
		}
	}
	t.Fatal("256 MiB that nobody reads were taken")
}

func forwardsActive(t testing.TB, kind string, want int, agents ...*harness.Agent) {
	t.Helper()
	for _, a := range agents {
		harness.Eventually(t, "the count of tunnels", func() error {
			if got := aclMetric(t, a, `tunnel_active{kind="`+kind+`"}`); int(got) != want {
				return fmt.Errorf("%s has %v, want %d", a.Name, got, want)
			}
			return nil
		})
	}
}
