package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/e2e/harness"
	"github.com/legate-mesh/legate/internal/apiclient"
	"github.com/legate-mesh/legate/internal/tunnel"
)

// relayTap lies between a program and its agent. It lists an instance at a port
// where it cannot be dialled, and keeps all that comes back through a relay.
type relayTap struct {
	real, listed int

	mu   sync.Mutex
	seen bytes.Buffer
}

func (tap *relayTap) Write(p []byte) (int, error) {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	return tap.seen.Write(p)
}

func (tap *relayTap) RoundTrip(request *http.Request) (*http.Response, error) {
	request.Close = request.Header.Get("Upgrade") == ""
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if upgraded, ok := response.Body.(io.ReadWriteCloser); ok {
		response.Body = struct {
			io.Reader
			io.WriteCloser
		}{io.TeeReader(upgraded, tap), upgraded}
		return response, nil
	}
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	response.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(body), fmt.Sprint(`"Port":`, tap.real), fmt.Sprint(`"Port":`, tap.listed))))
	return response, err
}

func TestTheSDKRelaysOnlyWhileItCannotDialDirectly(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1, 2, harness.Config{HCL: memberEncrypt + memberACLs, Token: memberRoot})
	server, near, far := cluster.Servers[0], cluster.Clients[0], cluster.Clients[1]
	server.SetIntention("web", "db", api.IntentionActionAllow)
	tap := &relayTap{real: harness.Port(t), listed: harness.Port(t)}
	listener, err := sdkService(t, far.API(), "db").Listen(t.Context(), far.At(tap.real), connect.ListenOptions{Register: &connect.Registration{}})
	harness.Check(t, err)
	harness.ServeEcho(t, listener, "plain-text-greeting")
	client, err := api.NewClient(&api.Config{Address: near.HTTPAddr(), Token: sdkToken(t, server, "web").SecretID, HttpClient: &http.Client{Transport: tap}})
	harness.Check(t, err)
	web := sdkService(t, client, "web")
	dial := func() (*harness.EchoConn, error) {
		conn, err := web.Dial(t.Context(), "db")
		if err != nil {
			return nil, err
		}
		t.Cleanup(func() { _ = conn.Close() })
		return harness.Greeted(conn)
	}

	var conn *harness.EchoConn
	harness.Eventually(t, "a relayed call", func() (err error) { conn, err = dial(); return err })
	_ = conn.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
	if _, err := conn.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "timeout") {
		t.Fatalf("a read past its deadline gave %v", err)
	}
	harness.Check(t, conn.Ping())
	forwardsActive(t, "relay", 1, cluster.Agents()...)
	tap.mu.Lock()
	if seen := tap.seen.String(); len(seen) < 500 || strings.Contains(seen, conn.Name) {
		t.Errorf("the relay carried %q", seen)
	}
	tap.mu.Unlock()
	server.SetIntention("web", "db", api.IntentionActionDeny)
	forwardCut(t, conn)
	forwardsActive(t, "relay", 0, cluster.Agents()...)

	server.SetIntention("web", "db", api.IntentionActionAllow)
	forwardListener(t, far.At(tap.listed), func(in net.Conn) {
		if out, err := net.Dial("tcp", far.At(tap.real)); err == nil {
			go func() { _, _ = io.Copy(out, in); _ = out.Close() }()
			_, _ = io.Copy(in, out)
		}
	})
	harness.Eventually(t, "a direct call", func() error {
		conn, err := dial()
		if err == nil && conn.RemoteAddr().(connect.Addr).String() != far.At(tap.listed) {
			return fmt.Errorf("it went to %s", conn.RemoteAddr())
		}
		return err
	})
}

func TestARelayOpensNoWayAroundAllowForward(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1, 1, harness.Config{HCL: memberEncrypt + memberACLs, Token: memberRoot})
	server, node := cluster.Servers[0], cluster.Clients[0]
	port := harness.Port(t)
	heard := make(chan string, 8)
	forwardListener(t, node.At(port), func(conn net.Conn) {
		_, _ = io.WriteString(conn, "SSH-2.0-banner")
		text, _ := io.ReadAll(conn)
		heard <- string(text)
	})
	securePort := harness.Port(t)
	forwardListener(t, node.At(securePort), func(conn net.Conn) {
		_, _ = io.WriteString(conn, "\x16\x03\x03")
		_, _ = io.Copy(io.Discard, conn)
	})
	for name, fields := range map[string]string{
		"secure":    fmt.Sprintf(`"Port":%d,"Connect":{"Native":true}`, securePort),
		"plain":     fmt.Sprintf(`"Port":%d`, port),
		"native":    fmt.Sprintf(`"Port":%d,"Connect":{"Native":true}`, port),
		"api":       fmt.Sprintf(`"Port":%d,"Connect":{"Native":true}`, node.HTTP),
		"cluster":   fmt.Sprintf(`"Port":%d,"Connect":{"Native":true}`, node.Cluster),
		"elsewhere": fmt.Sprintf(`"Port":%d,"Address":"127.78.2.5","Connect":{"Native":true}`, port),
	} {
		node.Put("/v1/agent/service/register", fmt.Sprintf(`{"Name":%q,%s}`, name, fields)).Want(http.StatusOK)
	}
	token := sdkToken(t, server, "web")
	open := func(source, instance string) (*tunnel.Conn, error) {
		conn, err := apiclient.OpenTunnel(t.Context(), server.APIAs(token.SecretID), tunnel.Request{Source: source, Node: node.Name, Instance: instance, Patient: true})
		if err == nil {
			t.Cleanup(conn.Reset)
			_ = conn.SetDeadline(time.Now().Add(harness.Patience))
		}
		return conn, err
	}
	for _, c := range []struct {
		source, instance string
		want             tunnel.Fault
	}{
		{"db", "native", tunnel.Denied},
		{"web", "absent", tunnel.NoTarget},
		{"web", "plain", tunnel.PortBarred},
		{"web", "api", tunnel.PortBarred},
		{"web", "cluster", tunnel.PortBarred},
		{"web", "elsewhere", tunnel.AddressBarred},
	} {
		if _, err := open(c.source, c.instance); tunnel.FaultOf(err) != c.want {
			t.Errorf("as %s to %s: got %v, want %s", c.source, c.instance, err, c.want)
		}
	}

	conn, err := open("web", "native")
	harness.Check(t, err)
	_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
	if got, err := io.ReadAll(conn); len(got) > 0 || err == nil || !strings.Contains(err.Error(), "starts as TLS") {
		t.Errorf("plain text got %q, %v", got, err)
	}
	if got := <-heard; got != "" {
		t.Errorf("the port heard %q", got)
	}

	conn, err = open("web", "native")
	harness.Check(t, err)
	const helloStart = "\x16\x03\x01\x00\x04\x01"
	_, _ = io.WriteString(conn, helloStart)
	if got, err := io.ReadAll(conn); len(got) > 0 || err == nil || !strings.Contains(err.Error(), "starts as TLS") {
		t.Errorf("a port that answers in plain text gave %q, %v", got, err)
	}

	conn, err = open("web", "secure")
	harness.Check(t, err)
	_, _ = io.WriteString(conn, helloStart)
	_, err = io.ReadFull(conn, make([]byte, 3))
	harness.Check(t, err)
	server.Do(http.MethodDelete, "/v1/acl/token/"+token.AccessorID, "").Want(http.StatusOK)
	if _, err := io.ReadAll(conn); err == nil || !strings.Contains(err.Error(), "token was deleted") {
		t.Errorf("with its token gone the relay ended with %v", err)
	}
}
