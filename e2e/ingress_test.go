package e2e

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

// ingressHost has no address of its own: only the proxy knows where it is.
const ingressHost = "ingress.localhost"

// ingressProxy is a forward proxy that, while allowed, tunnels CONNECT requests to target.
func ingressProxy(t *testing.T, target string, allowed *atomic.Bool) string {
	t.Helper()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || !allowed.Load() {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		far, err := net.Dial("tcp", target)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer func() { _ = far.Close() }()
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far); _ = near.Close() }()
		_, _ = io.Copy(far, near)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestANodeJoinsThroughAProxyAndAnIngressWithAPrefix(t *testing.T) {
	t.Parallel()
	server, files := joinServer(t, ""), t.TempDir()
	for _, args := range []string{"ca create", "cert create -server -additional-dnsname=" + ingressHost} {
		harness.Run(t, harness.Command{Dir: files, Args: strings.Fields("tls " + args)}).OK()
	}
	certificate, err := tls.LoadX509KeyPair(files+"/dc1-server-consul-0.pem", files+"/dc1-server-consul-0-key.pem")
	harness.Check(t, err)
	ingress := httptest.NewUnstartedServer(http.StripPrefix("/legate", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.HTTPAddr()})))
	ingress.TLS, ingress.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}, true
	ingress.StartTLS()
	t.Cleanup(ingress.Close)

	var allowed atomic.Bool
	_, port, _ := net.SplitHostPort(ingress.Listener.Addr().String())
	node := joinNode(t, "node", joinToken(server, "-address=https://"+ingressHost+":"+port+"/legate", "-ca-file="+files+"/consul-agent-ca.pem"))
	node.Env = []string{"HTTPS_PROXY=" + strings.Replace(ingressProxy(t, ingress.Listener.Addr().String(), &allowed), "//", "//user:hunter2@", 1)}
	node.Start().WaitLog("403 Forbidden from the proxy")
	allowed.Store(true)
	membersWaitReady(t, node)

	value := strings.Repeat("0123456789abcdef", 32<<10)
	node.Put("/v1/kv/large", value).Want(http.StatusOK)
	if got := node.Get("/v1/kv/large?raw").Want(http.StatusOK).Body; got != value {
		t.Errorf("%d bytes came back, which differ from the %d that were sent", len(got), len(value))
	}
	if strings.Contains(node.Log(), "hunter2") {
		t.Error("the proxy's password is in the log")
	}
}
