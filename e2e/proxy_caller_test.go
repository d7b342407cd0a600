package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
)

func sendRaw(t *testing.T, address, text string) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	harness.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	harness.Check(t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	_, err = io.WriteString(conn, text)
	harness.Check(t, err)
	return conn.(*net.TCPConn)
}

func TestProxyTellsAnHTTPCallerThatHalfClosesFromOneThatHasGone(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	arrived, ended := make(chan struct{}, 1), make(chan struct{}, 1)
	web, _ := webCalling(a, "http", serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/late":
			time.Sleep(1500 * time.Millisecond)
		case "/stream":
			_ = http.NewResponseController(w).Flush()
			fallthrough
		case "/never":
			arrived <- struct{}{}
			<-r.Context().Done()
			ended <- struct{}{}
		}
		_, _ = io.WriteString(w, r.URL.Path)
	}))
	writeEntries(t, a, `Kind = "service-resolver", Name = "api", RequestTimeout = "1m"`)
	get := func(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: api\r\n\r\n" }

	conn := sendRaw(t, web.Upstream["api"], get("/soon")+get("/late")+get("/soon"))
	harness.Check(t, conn.CloseWrite())
	answers := bufio.NewReader(conn)
	for _, want := range []string{"/soon", "/late", "/soon"} {
		answer, err := http.ReadResponse(answers, nil)
		harness.Check(t, err)
		body, err := io.ReadAll(answer.Body)
		if _ = answer.Body.Close(); err != nil || answer.StatusCode != http.StatusOK || string(body) != want {
			t.Fatalf("%s got %s %q: %v", want, answer.Status, body, err)
		}
	}

	await := func(what string, event <-chan struct{}) {
		select {
		case <-event:
		case <-time.After(10 * time.Second):
			t.Fatalf("%s: the application saw nothing", what)
		}
	}
	for _, path := range []string{"/never", "/stream"} {
		conn := sendRaw(t, web.Upstream["api"], get(path))
		await("asking for "+path, arrived)
		if path == "/stream" {
			_, err := bufio.NewReader(conn).ReadString('\n')
			harness.Check(t, err)
		}
		harness.Check(t, conn.Close())
		await("leaving "+path, ended)
	}
}

func TestProxyDecidesOnTheHeadersThatTheApplicationGets(t *testing.T) {
	t.Parallel()
	a := harness.Dev(t, harness.Config{})
	webCalling(a, "http", serveHTTP(t, mirrorApp("api", http.StatusOK)))
	writeEntries(t, a, `Kind = "service-intentions", Name = "api", Sources = [{ Name = "web", Permissions = [
		{ Action = "allow", HTTP { Header = [{ Name = "x-mode", Exact = "read-only" }] } }, { Action = "deny", HTTP { PathPrefix = "/" } }] }]`)
	native := newHTTPCaller(t, "api")
	native.transport = sdkService(t, a.API(), "web").HTTPClient().Transport.(*http.Transport)
	harness.Eventually(t, "a header that would be dropped to count as absent", func() error {
		for connection, want := range map[string]int{"keep-alive": http.StatusOK, "keep-alive, x-mode": http.StatusForbidden} {
			answer, err := native.open(http.MethodGet, "/", strings.NewReader(""), map[string]string{"X-Mode": "read-only", "Connection": connection})
			if err != nil {
				return err
			}
			if _ = answer.Body.Close(); answer.StatusCode != want {
				return fmt.Errorf("with Connection: %s, the answer is %s", connection, answer.Status)
			}
		}
		return nil
	})
}
